"""The check loss of quantile regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.losses.kinked import KinkedLoss


@dataclass(eq=False, repr=False)
class Quantile(KinkedLoss, name="quantile"):
    """tau max(u, 0) + (1 - tau) max(-u, 0) with u = y - f. It estimates the quantile tau of y.

    Parameters
    ----------
    tau : float or sequence of float
        Strictly between 0 and 1: 0.9 fits the 90th percentile. A sequence gives one column of
        predictions for each, in its order. Within a row they are rearranged so that they never
        cross, which cannot increase the loss.
    """

    tau: float | Sequence[float] = 0.5

    def __post_init__(self) -> None:
        levels = np.atleast_1d(self.tau)
        numeric = levels.dtype.kind == "f" and levels.ndim == 1 and levels.size > 0
        if not numeric or not np.all((levels > 0) & (levels < 1)):
            raise ValueError(
                f"tau must be a number strictly between 0 and 1, or a list of them, not "
                f"{self.tau!r}. The 90th percentile is tau=0.9."
            )
        if len(np.unique(levels)) < len(levels):
            raise ValueError(f"tau={self.tau!r} repeats a level. Give each once.")

    @property
    def levels(self) -> Array:
        """The values of tau, one for each column of f."""
        return np.array(self.tau, dtype=float, ndmin=1)

    def response(self, y: Array) -> Array:
        self.require_one_column(y)
        return y

    def outputs(self, y: Array) -> int:
        return len(self.levels)

    def slopes(self, y: Array) -> tuple[Array, Array]:
        return self.levels - 1, self.levels

    def score(self, y: Array, f: Array) -> Array:
        return self.value(y, self.mean(f)) / len(self.levels)

    def mean(self, f: Array) -> Array:
        if len(self.levels) == 1:
            return f
        return np.sort(f, axis=-1)[..., self.levels.argsort().argsort()]
