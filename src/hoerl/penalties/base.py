"""A penalty as the user writes it, and as the arrays that solvers read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.components import Component
from hoerl.core.errors import position_of


@dataclass
class Layout:
    """What a penalty needs to know of a design's features.

    Attributes
    ----------
    source : ndarray of shape (p,)
        The input column, or the term, that each feature comes from.
    labels : sequence of str or None
        The names of those sources.
    joint : int
        How many responses keep or drop a feature together.
    by_norm : bool
        Whether each source is a function, of which a penalty sees only the norm of its features.
    """

    source: Array
    labels: Sequence[str] | None = None
    joint: int = 1
    by_norm: bool = False

    @property
    def units(self) -> Array:
        """Label the features that count as one coefficient."""
        return self.source if self.by_norm else np.arange(len(self.source))

    def per_unit(self, weights: Any) -> Array:
        """Return the penalty weight of each of the ``units``."""
        first = np.unique(self.units, return_index=True)[1] if self.by_norm else slice(None)
        return self.per_feature(weights, "weights", 1.0)[first]

    def per_feature(self, given: Any, name: str, default: float) -> Array:
        """Spread a number, a list by column or by feature, or a dict by name over the features."""
        p, sources = len(self.source), int(self.source.max(initial=-1)) + 1
        if isinstance(given, Mapping):
            labels = list(self.labels or [f"x{position}" for position in range(sources)])
            named = {position_of(str(key), labels): value for key, value in given.items()}
            given = [named.get(position, default) for position in range(sources)]
        values = np.asarray(default if given is None else given, dtype=np.float64)
        if values.ndim == 0:
            return np.full(p, values)
        if values.shape == (sources,):
            return values[self.source]
        if values.shape != (p,) or self.by_norm:
            raise ValueError(f"{name} has {values.size} values, but {self.describe()}.")
        return values

    def describe(self) -> str:
        """Say how many sources there are."""
        count = int(self.source.max(initial=-1)) + 1
        return f"the kernel has {count} terms" if self.by_norm else f"X has {count} columns"


class Regularizer(ABC):
    """A penalty on the standardized coefficients of one problem.

    Coefficients and descents (negative gradients of the loss) have shape (L, p, K): one slice for
    each of L values of ``lam``.

    Attributes
    ----------
    minimizer : str
        ``"module:class"`` under ``hoerl.solvers`` that minimizes a quadratic plus this penalty.
    """

    minimizer: ClassVar[str]
    convex: ClassVar[bool] = True  # if not, `slack` is a distance from stationarity
    swept: ClassVar[bool] = False  # if so, its minimizer gains nothing from a large Gram matrix

    @property
    @abstractmethod
    def required(self) -> Array:
        """Mark the features that may be non-zero however large ``lam`` is."""

    @property
    def unpenalized(self) -> Array:
        """Mark the features that are known to grow at no cost."""
        return self.required

    @abstractmethod
    def value(self, coef: Array, lams: Array) -> Array:
        """Return the penalty term of the objective, with shape (L,)."""

    @abstractmethod
    def entry(self, descent: Array) -> Array:
        """Return the ``lam`` below which each feature would leave zero, with shape (L, p).

        Features that enter together share one value. Required features get 0.
        """

    @abstractmethod
    def slack(
        self, coef: Array, descent: Array, lams: Array, reach: Array, null: float
    ) -> tuple[Array, Array]:
        """Return the penalty's part of the duality gap.

        That is a factor s in [0, 1] that makes s * descent dual feasible, and the Fenchel-Young
        gap of the penalty there, each with shape (L,). No factor can cancel the descent of an
        unpenalized feature: solvers bring it down to rounding, and what remains is charged as if
        the coefficient could still move by its own size plus ``reach`` (p,), the move that would
        explain the whole ``null`` loss.
        """

    @abstractmethod
    def take(self, columns: Array) -> Self:
        """Return the penalty on some features, given in increasing order.

        A feature is repeated where the coefficients of several classes are laid out as one column.
        """

    def completed(self, chosen: Array) -> Array:
        """Extend a mask of features to those that must be fitted with them."""
        return chosen

    def df(self, coef: Array) -> Array:
        """Return the degrees of freedom for each ``lam``: by default, the features in use."""
        return np.count_nonzero(coef.any(axis=2), axis=1).astype(np.float64)


@dataclass(eq=False, repr=False)
class Penalty(Component, ABC):
    """Base of the penalties."""

    family: ClassVar[str] = "penalty"

    @property
    @abstractmethod
    def kind(self) -> str:
        """Return the penalty's column in the table of solvers."""

    @abstractmethod
    def regularizer(self, layout: Layout, scale: Array) -> Regularizer:
        """Return the penalty on coefficients that have been multiplied by ``scale``."""

    @property
    def ignores_scale(self) -> bool:
        """Whether one regularizer, which keeps no state, serves every scale and so every fold."""
        return False

    def bounded_value(self, regularizer: Regularizer, coef: Array) -> Array:
        """Return the quantity that ``bound=`` limits."""
        return regularizer.value(coef, np.ones(len(coef)))


def check_weights(weights: Any) -> None:
    """Refuse penalty weights that are not finite and non-negative."""
    values = numbers_in(weights, "weights")
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("Penalty weights must be finite and at least 0.")


def numbers_in(given: Any, name: str) -> Array:
    """Return the numbers in a per-column option."""
    values = list(given.values()) if isinstance(given, Mapping) else [] if given is None else given
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number, or one per column, not {given!r}.") from None
