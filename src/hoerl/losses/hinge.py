"""The loss of the support vector machine."""

from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.losses.kinked import KinkedLoss


@dataclass(eq=False, repr=False)
class Hinge(KinkedLoss, name="hinge"):
    """max(0, 1 - y f) for y in {-1, +1}, and one class against the rest for many classes.

    It estimates the most likely class and nothing more, so it gives no probabilities. With the
    ridge penalty it is the support vector machine with C = 1 / (n lam).
    """

    classifies = True

    def slopes(self, y: Array) -> tuple[Array, Array]:
        return np.minimum(y, 0.0), np.maximum(y, 0.0)
