"""Row numbers that take no memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hoerl.core.arrays import Array


@dataclass
class Positions:
    """The array 0, 1, ..., count - 1, of which only the entries that are picked are ever made."""

    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, picked: Any) -> Array:
        if isinstance(picked, slice):
            return np.arange(*picked.indices(self.count))
        picked = np.asarray(picked)
        return np.flatnonzero(picked) if picked.dtype == bool else picked % self.count

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.arange(self.count, dtype=dtype)
