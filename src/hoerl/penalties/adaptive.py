"""The lasso, weighted by a first fit."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.penalties.base import Layout, Penalty, Regularizer, check_weights
from hoerl.penalties.elastic import Lasso

_LEAST = 1e-4  # of the largest pilot coefficient, so that every weight is finite


@dataclass(eq=False, repr=False)
class AdaptiveLasso(Penalty, name="adaptive_lasso"):
    """sum_j |b_j| / |c_j|^power, where c is a pilot fit scaled to a largest entry of 1.

    The pilot is the last fit on the lasso's automatic path, made anew in each training fold.
    Entries of c below 1e-4 count as 1e-4.

    Parameters
    ----------
    power : float, default 1
        From 0, which is the lasso, to 4.
    weights : array-like or dict, optional
        A further factor for each column, in order or by name. 0 leaves a column unpenalized.
    """

    power: float = 1.0
    _: KW_ONLY
    weights: Any = None

    def __post_init__(self) -> None:
        check_weights(self.weights)
        if not (isinstance(self.power, Real) and 0 <= float(self.power) <= 4):
            raise ValueError(f"power must be between 0 and 4, not {self.power!r}.")

    @property
    def kind(self) -> str:
        return "adaptive"

    @property
    def pilot(self) -> Lasso:
        return Lasso(weights=self.weights)

    def regularizer(self, layout: Layout, scale: Array) -> Regularizer:
        """Return the pilot's penalty, which is all that is known before it is fitted."""
        return self.pilot.regularizer(layout, scale)

    def after(self, coef: Array, layout: Layout) -> Lasso:
        """Return the lasso that follows from the pilot's standardized (p, K) coefficients."""
        given = layout.per_unit(self.weights)
        size = np.sqrt(np.bincount(layout.units, (coef**2).sum(axis=1))) * (given > 0)
        share = np.maximum(size / size.max(), _LEAST) if size.any() else np.ones(len(size))
        return Lasso(weights=given / share**self.power)
