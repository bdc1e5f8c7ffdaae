"""The non-zero values of a basis at some rows."""

from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array

ONE_RUN = np.zeros(1, np.int64)


class Local(NamedTuple):
    """Row i holds ``values[i]`` in equal runs of indices that begin at ``start[i] + runs``."""

    start: Array
    runs: Array
    values: Array

    @classmethod
    def dense(cls, values: Array) -> "Local":
        """Return rows in which every function may be non-zero."""
        return cls(np.zeros(len(values), np.int64), ONE_RUN, np.array(values, float, order="C"))

    @property
    def offsets(self) -> Array:
        """The index of each column of ``values``, counted from ``start``."""
        return np.add.outer(self.runs, np.arange(self.values.shape[1] // len(self.runs))).ravel()

    def tensor(self, other: "Local", size: int) -> "Local":
        """Return all products with the values of another basis, which has ``size`` functions."""
        runs = np.add.outer(self.offsets * size, other.runs).ravel()
        values = np.einsum("ia,ib->iab", self.values, other.values, order="C")
        return Local(self.start * size + other.start, runs, values.reshape(len(values), -1))
