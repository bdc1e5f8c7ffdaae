"""Ridge, the lasso and the elastic net."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.penalties.base import Layout, Penalty, Regularizer, check_weights, numbers_in


@dataclass(eq=False, repr=False)
class Elastic(Penalty):
    """A weighted blend of absolute values and squares, within optional bounds."""

    _: KW_ONLY
    weights: Any = None
    lower: Any = None
    upper: Any = None

    def __post_init__(self) -> None:
        check_weights(self.weights)
        for name in ("lower", "upper"):
            if np.isnan(numbers_in(getattr(self, name), name)).any():
                raise ValueError(f"{name} contains NaN; use inf or -inf for no bound.")

    @property
    def l1_share(self) -> float:
        return 0.0

    @property
    def ignores_scale(self) -> bool:
        return self.lower is None and self.upper is None

    @property
    def kind(self) -> str:
        unbounded = self.lower is None and self.upper is None
        return "ridge" if unbounded and self.l1_share == 0 else "lasso"

    def regularizer(self, layout: Layout, scale: Array) -> Regularizer:
        from hoerl.penalties.separable import Separable

        weights = layout.per_feature(self.weights, "weights", 1.0)
        l1, l2 = weights * self.l1_share, weights * (1 - self.l1_share)
        if layout.by_norm or (layout.joint > 1 and self.l1_share > 0):
            from hoerl.penalties.grouped import Grouped

            if self.lower is not None or self.upper is not None:
                raise ValueError(
                    "lower and upper do not apply to a kernel, whose terms are functions."
                    if layout.by_norm
                    else f"lower and upper do not apply to {self.label} with several responses, "
                    "which are selected together. Fit one model per response, or use ridge."
                )
            strength = layout.per_unit(self.weights) * self.l1_share
            return Grouped(layout.units, strength, np.zeros(len(l2)), l2)
        if self.lower is None and self.upper is None:
            return Separable.unbounded(l1, l2)
        lower = layout.per_feature(self.lower, "lower", -np.inf)
        upper = layout.per_feature(self.upper, "upper", np.inf)
        empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
        if empty.any():
            j = int(np.argmax(empty))
            raise ValueError(f"Feature {j} cannot lie between {lower[j]:g} and {upper[j]:g}.")
        ceiling = _scaled_bound(upper, scale)
        return Separable(l1, l2, np.minimum(-_scaled_bound(-lower, scale), ceiling), ceiling)


def _scaled_bound(upper: Array, scale: Array) -> Array:
    """Scale an upper bound so that rounding on the way back cannot cross it."""
    scaled = upper * scale
    return np.where(scaled / scale > upper, np.nextafter(scaled, -np.inf), scaled)


@dataclass(eq=False, repr=False)
class Ridge(Elastic, name="ridge"):
    """‖b‖² / 2, or half the squared norm of the function in a kernel's space.

    Parameters
    ----------
    weights : array-like or dict, optional
        A factor for each column, in order or by name. 0 leaves a column unpenalized.
    lower, upper : float, array-like or dict, optional
        Bounds on the coefficients, in the units of the data.
    """

    def bounded_value(self, regularizer: Regularizer, coef: Array) -> Array:
        return 2 * super().bounded_value(regularizer, coef)


@dataclass(eq=False, repr=False)
class Lasso(Elastic, name="lasso"):
    """sum |b_j|, which sets coefficients to exactly zero.

    Parameters
    ----------
    weights : array-like or dict, optional
        A factor for each column, in order or by name. 0 leaves a column unpenalized.
    lower, upper : float, array-like or dict, optional
        Bounds on the coefficients, in the units of the data.
    """

    @property
    def l1_share(self) -> float:
        return 1.0


@dataclass(eq=False, repr=False)
class ElasticNet(Elastic, name="elastic_net"):
    """l1_ratio ‖b‖₁ + (1 - l1_ratio) ‖b‖² / 2, which selects correlated columns together.

    Parameters
    ----------
    l1_ratio : float, default 0.5
        1 is the lasso and 0 is ridge.
    weights : array-like or dict, optional
        A factor for each column, in order or by name. 0 leaves a column unpenalized.
    lower, upper : float, array-like or dict, optional
        Bounds on the coefficients, in the units of the data.
    """

    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.l1_ratio, Real) and 0 <= float(self.l1_ratio) <= 1):
            raise ValueError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio!r}.")

    @property
    def l1_share(self) -> float:
        return float(self.l1_ratio)
