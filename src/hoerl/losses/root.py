"""The square root of the mean squared residual."""

from dataclasses import dataclass

from hoerl.core.arrays import Array
from hoerl.losses.base import Loss


@dataclass(eq=False, repr=False)
class Sqrt(Loss, name="sqrt"):
    """sqrt(mean (y - f)²) as the whole loss term. It estimates the mean of y.

    Its fits are those of least squares at another ``lam``, but a good ``lam`` no longer depends on
    the noise, so ``tuning="pivotal"`` can give it by formula. A row's value is what it adds under
    the root.
    """

    kind = "root"

    def response(self, y: Array) -> Array:
        self.require_one_column(y)
        return y

    def value(self, y: Array, f: Array) -> Array:
        return (y - f)[..., 0] ** 2
