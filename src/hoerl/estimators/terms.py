"""Reading a model that is a sum of terms."""

from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from hoerl.core import parallel
from hoerl.core.arrays import Array
from hoerl.estimators.lazy import by_partition

if TYPE_CHECKING:
    from hoerl.spaces.splines.fit import Effect, Profile, SplineFit


class ReadsTerms:
    """Methods for models with spline, periodic, factor or functional terms.

    Everything is on the scale of f. With several outputs, arrays have a last axis for them.
    """

    fit_: Any
    n_jobs: int | None
    _table: Any

    def predict_terms(self, X: Any) -> "dict[str, Effect]":
        """Return the ``effect`` of each term at each row, and its standard error ``std``, by name.

        Terms are centred on the training data, and add up to f less ``intercept_``.
        """
        from hoerl.spaces.splines.fit import Effect

        terms, read = self._sum_of_terms("predict_terms").basis.terms, self._read_terms(X)
        return {
            term.label: Effect(read[t], read[len(terms) + t] if len(read) > len(terms) else None)
            for t, term in enumerate(terms)
        }

    @by_partition
    def _read_terms(self, X: Any) -> tuple[Array, ...]:
        """Return the effects, then any standard errors."""
        with parallel.using(self.n_jobs):
            effects, stds = zip(*self.fit_.effects(self._table(X)).values(), strict=True)
        return tuple(_squeezed(values) for values in effects + stds if values is not None)

    @by_partition
    def predict_derivative(
        self, X: Any, column: str | int, order: int = 1, return_std: bool = False
    ) -> Any:
        """Return a derivative of f in one column, per unit of that column (days, for dates).

        Parameters
        ----------
        X : array-like or data frame of shape (n, columns)
        column : str or int
        order : int, default 1
        return_std : bool, default False
            Also return the posterior standard error.
        """
        fit = self._sum_of_terms("predict_derivative")
        with parallel.using(self.n_jobs):
            slope, std = map(_squeezed, fit.derivative(self._table(X), column, order, return_std))
        return (slope, std) if return_std else slope

    def term_profile(self, term: str | int, points: int = 100) -> "Profile":
        """Return a term on a grid over its training range: ``axes``, ``effect`` and ``std``.

        A functional term gives beta(t) on its grid, and a varying coefficient x f(t) gives f.

        Parameters
        ----------
        term : str or int
            One of ``term_names_``, or its position.
        points : int, default 100
            Along each spline.
        """
        profile = self._sum_of_terms("term_profile").profile(term, points)
        if profile is None:
            raise ValueError(
                f"The term {term!r} is not a function of one or two splines, factors or curves. "
                "Use predict_terms on rows of your own."
            )
        return profile._replace(effect=_squeezed(profile.effect), std=_squeezed(profile.std))

    def _sum_of_terms(self, method: str) -> "SplineFit":
        check_is_fitted(self)
        if not hasattr(self.fit_, "effects"):
            raise ValueError(
                f"{method} needs a kernel with a spline, periodic, factor or functional term."
            )
        return self.fit_


def _squeezed(values: Array | None) -> Any:
    return values[..., 0] if values is not None and values.shape[-1] == 1 else values
