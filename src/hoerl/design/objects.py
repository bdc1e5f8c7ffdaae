"""Input that is a sequence of any objects, for a similarity function to compare."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hoerl.design.columns import Columns, Table


@dataclass
class Objects(Columns, tag="columns.objects"):
    """One column that holds each row as it was given."""

    def encode(self, X: Any) -> Table:
        if hasattr(X, "columns"):
            X = np.asarray(X)
            X = X[:, 0] if X.shape[1] == 1 else X
        sized = hasattr(X, "__len__") and not hasattr(X, "toarray")
        if isinstance(X, str | bytes | dict | set) or not sized or not len(X):
            raise ValueError("With a similarity function, X is a list with one object per row.")
        return Table(np.fromiter(X, dtype=object, count=len(X))[:, None], self)
