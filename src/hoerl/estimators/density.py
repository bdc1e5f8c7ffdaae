"""Density estimation by penalized likelihood."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from hoerl.core import parallel
from hoerl.core.arrays import Array
from hoerl.design.columns import Table
from hoerl.design.sample import relative_weights
from hoerl.design.streaming.partitions import is_dask
from hoerl.estimators import lazy
from hoerl.estimators.base import Estimator
from hoerl.losses import Loss
from hoerl.penalties import Ridge
from hoerl.spaces.choice import resolve_kernel
from hoerl.spaces.density.domains import as_numbers
from hoerl.spaces.density.drawing import Cumulative, draw
from hoerl.spaces.density.fit import DensityFit
from hoerl.spaces.density.procedure import fit_density


class DensityEstimator(DensityMixin, Estimator):
    """Minimize -sum_i w_i f(x_i) / sum_i w_i + ∫ exp(f) + lam ‖f‖² / 2, and tune ``lam``.

    The density is exp(f). Constants are not penalized, so its mass is 1 (Silverman's loss).

    Parameters
    ----------
    kernel : str or Kernel, optional
        The space that f lies in. By default, a spline for each column (a factor for a categorical
        one) with their interactions. A sum makes its terms independent. At most three columns may
        be tied together. Columns that the kernel does not name are no part of the density.
    domain : list of [low, high], or dict of those by column, optional
        The density is 0 outside it. None leaves a column or one end open: the fit then reaches a
        little beyond the data, and a decaying tail follows.
    lam : "auto", float or sequence of float, default "auto"
        A number fixes it and a sequence is the grid to tune over. With "auto", each main effect
        and interaction gets its own smoothing.
    tuning : {"auto", "loo", "cv"}, default "auto"
        "auto" is "loo", an approximate leave-one-out likelihood, unless ``cv`` is set.
    cv : int, splitter, list of (train, test), or a fold label per row, optional
    rule : {"min", "1se"}, default "min"
        The best ``lam``, or the largest within one standard error of it.
    warp : bool, default True
        Fit a skewed or long-tailed column on the scale asinh((x - center) / scale), where one
        ``lam`` suits both bulk and tail. The density is still that of x.
    tol : float, default 1e-6
        The largest acceptable ``gap_``.
    n_jobs : int, optional
        Threads. By default, the cores that the process may use.
    random_state : int, Generator or None, default 0
        Seeds the folds and the landmarks of general kernels.
    progress : bool or "auto", default "auto"
        "auto" shows a bar after two seconds, on a terminal or in a notebook.

    Attributes
    ----------
    density_columns_ : list of str
        The columns that the density is of, in the order of X.
    domain_, extent_ : ndarray of shape (columns, 2)
        Where the mass is 1, which may be infinite, and the finite range that is worth drawing.
    warps_ : dict
        For each warped column, a row of center and scale for each cluster of its values.
    lam_, df_, objective_ : float
    term_weights_ : dict
        Each part of f is penalized by ``lam_`` over its weight.
    bandwidths_ : list of float
        Those of the general kernels, in standard deviations.
    gap_ : float
        The squared Newton decrement, which measures the distance to the optimal objective.
    solver_ : str
    path_ : Path
    """

    fit_: DensityFit  # type: ignore[assignment]
    kernel: Any
    domain: Any
    warp: bool

    def __init__(
        self,
        kernel: Any = None,
        *,
        domain: Any = None,
        lam: Any = "auto",
        tuning: str = "auto",
        cv: Any = None,
        rule: str = "min",
        warp: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Any = 0,
        progress: bool | str = "auto",
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Minimize the objective, tuning whatever was left to tune.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, columns)
        y : None
            Passed to a splitter in ``cv``, and otherwise unused.
        sample_weight : array-like of shape (n,), optional
            Relative weights: 2 repeats a row and 0 drops it.
        """
        if self.warp not in (True, False):
            raise ValueError(f"warp must be True or False, not {self.warp!r}.")
        with self._fitting():
            kernel = resolve_kernel(self.kernel)
            sample = self._sample(self._reading(None), X, None, sample_weight)
            settings = self._settings(X, y, sample, penalty=Ridge(), kernel=kernel)
            fit = fit_density(sample.rows, sample.columns, settings, self.domain, bool(self.warp))
            self._adopt(fit, settings.tol)  # type: ignore[arg-type]
        return self

    @lazy.by_partition
    def score_samples(self, X: Any) -> Array:
        """Return the log density at each row: minus infinity only outside a given domain."""
        table = self._table(X)
        with parallel.using(self.n_jobs):
            return self.fit_.log_density(table)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the total log-likelihood of some rows, as scikit-learn's `KernelDensity` does.

        Weights are relative: those that are not 0 are scaled to average 1.
        """
        if is_dask(X):
            return lazy.log_likelihood(self, X, sample_weight)
        logs = self.score_samples(X)
        weights = relative_weights(sample_weight, len(logs))
        return float(logs[weights > 0] @ weights[weights > 0])

    @lazy.by_partition
    def pdf(self, X: Any) -> Array:
        """Return the density at each row. A model of one column also takes a number or a vector."""
        if not self._are_numbers(X):
            return np.exp(self.score_samples(X))

        def density(x: Array) -> Array:
            rows = np.broadcast_to(x[:, None], (len(x), self.columns_.count))
            return np.exp(self.fit_.log_density(Table(rows, self.columns_)))

        return _elementwise(density, X, "x", -np.inf, np.inf)

    @lazy.by_partition
    def cdf(self, X: Any) -> Array:
        """Return the mass up to each number, or up to each row, for a density of one column."""
        cumulative = self._cumulative("cdf")
        if self._are_numbers(X):
            return _elementwise(cumulative.cdf, X, "x", -np.inf, np.inf)
        return cumulative.cdf(self._table(X).column(cumulative.axis.column))

    def ppf(self, q: Any) -> Array:
        """Return the quantile at each level ``q`` in [0, 1], for a density of one column."""
        return _elementwise(self._cumulative("ppf").ppf, q, "q", 0, 1)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Return random rows of ``density_columns_``; as objects, if any of them is categorical."""
        check_is_fitted(self)
        if not isinstance(n_samples, Integral) or n_samples < 0:
            raise ValueError(f"n_samples must be a count, not {n_samples!r}.")
        rng, drawn = np.random.default_rng(random_state), {}
        with parallel.using(self.n_jobs):
            for group in self.fit_.groups:
                points = draw(group, int(n_samples), rng)
                drawn |= {axis.column: x for axis, x in zip(group.axes, points.T, strict=True)}
        return np.column_stack([self._labelled(column, drawn[column]) for column in sorted(drawn)])

    def marginal(
        self, columns: str | int | Sequence[str | int], points: int = 200
    ) -> tuple[list[Array], Array]:
        """Return the density of one or two columns, with the others integrated out.

        Returns
        -------
        grids : list of ndarray
            For each column, ``points`` even steps across its ``extent_``, or its levels.
        density : ndarray
            With one axis for each grid.
        """
        check_is_fitted(self)
        asked = [columns] if isinstance(columns, str | Integral) else list(columns)  # type: ignore[arg-type]
        axes = {axis.column: axis for axis in self.fit_.axes}
        where = [self.columns_.position(column) for column in asked]  # type: ignore[arg-type]
        if len(set(where) & axes.keys()) != len(where) or len(where) not in (1, 2):
            raise ValueError(f"Name one or two of {self.density_columns_}, not {columns!r}.")
        if not isinstance(points, Integral) or not 2 <= points <= 2000:
            raise ValueError(f"points must be a count from 2 to 2,000, not {points!r}.")
        grids = {}
        for axis in (axes[column] for column in where):
            even = np.linspace(axis.extent[0], axis.extent[1], points)
            grids[axis.column] = even if axis.levels is None else axis.levels
        return [self._labelled(*item) for item in grids.items()], self.fit_.marginal(grids)

    def _outputs(self, loss: Loss, f: Array) -> dict[str, Array]:
        return {"score_samples": f[:, 0]}

    def _labelled(self, column: int, values: Array) -> Array:
        levels = self.columns_.levels.get(column)
        return values if levels is None else np.array(levels, dtype=object)[values.astype(np.intp)]

    def _are_numbers(self, X: Any) -> bool:
        """Say whether X is values of the only column, and not rows."""
        check_is_fitted(self)
        lone = len(self.fit_.axes) == 1 and not self.columns_.levels
        return (
            lone and not isinstance(X, Table) and len(getattr(X, "shape", None) or np.shape(X)) < 2
        )

    def _cumulative(self, method: str) -> Cumulative:
        check_is_fitted(self)
        axes = self.fit_.axes
        if len(axes) > 1 or axes[0].levels is not None:
            raise ValueError(
                f"{method} needs a density of one continuous column, not of "
                f"{', '.join(self.density_columns_)}. Fit that column alone, or use sample."
            )
        return Cumulative(self.fit_.groups[0])


def _elementwise(
    function: Callable[[Array], Array], given: Any, name: str, low: float, high: float
) -> Array:
    values = as_numbers(given)
    for bad in values[~((values >= low) & (values <= high))][:1]:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {bad:g}.")
    return function(values.ravel()).reshape(values.shape)[()] if values.size else values
