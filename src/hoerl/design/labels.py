"""Class labels of any type, and the signs that losses see in their place."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.errors import RowError, unknown
from hoerl.design.columns import check_finite
from hoerl.design.frames import level_name
from hoerl.design.sample import relative_weights


def read_labels(y: Any) -> Array:
    """Return one label for each row, with none missing."""
    if y is None:
        raise ValueError("This model requires y to be passed, but the target y is None.")
    labels = np.asarray(y.toarray() if sparse.issparse(y) else y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y has shape {labels.shape}, but a classifier takes one label per row.")
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if labels.dtype.kind == "f":
        check_finite(labels, "y")
        if (fractional := labels != labels.round()).any():
            row = int(fractional.argmax())
            raise RowError(
                f"Unknown label type: y is continuous, with {labels[row]:g}",
                row,
                ". Give classes as whole numbers or text, or use Regressor.",
            )
    missing = np.ma.getmaskarray(y).ravel() if np.ma.is_masked(y) else _missing(labels, y)
    if missing.any():
        raise RowError("y is missing", int(missing.argmax()), ". Leave out rows with no label.")
    return labels


def _missing(labels: Array, given: Any) -> Array:
    if labels.dtype.kind == "U" and isinstance(given, list | tuple):  # NumPy spells NaN out
        labels = np.array(given, dtype=object).ravel()
    if labels.dtype != object:
        return np.asarray(labels != labels)
    return np.array(
        [not isinstance(same := x == x, bool | np.bool_) or not same or x is None for x in labels]
    )


def distinct(labels: Array) -> tuple[Array, Array]:
    """Return the sorted labels, and each row's position among them."""
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError(
            "y mixes labels of different types. Use all text or all numbers."
        ) from None


def coded(labels: Array, sample_weight: Any = None) -> tuple[Array, Array]:
    """Return the sorted classes of the rows that have weight, and signs of shape (n, K).

    Two classes share one column, which is +1 for the second. More have a column each.
    """
    classes, codes = distinct(labels)
    present = np.flatnonzero(np.bincount(codes, relative_weights(sample_weight, len(labels))))
    if len(present) < 2:
        found = f"only one class, {classes[present].tolist()[0]!r}" if len(present) else "no rows"
        raise ValueError(f"y has {found}, from row 0 on. A classifier needs at least two classes.")
    columns = present[1:] if len(present) == 2 else present
    return classes[present], np.where(codes[:, None] == columns, 1.0, -1.0)


def class_weighted(class_weight: Any, labels: Array, sample_weight: Any) -> Any:
    """Return each row's weight times that of its class."""
    if class_weight is None:
        return sample_weight
    weights = relative_weights(sample_weight, len(labels))
    classes, codes = np.unique(labels, return_inverse=True)
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights)
        return weights / np.where(totals > 0, totals, 1)[codes]
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}.")
    names = classes.tolist()
    for label, factor in class_weight.items():
        if not (isinstance(factor, Real) and 0 <= float(factor) < np.inf):
            raise ValueError(f"class_weight of {label!r} must be a number >= 0, not {factor!r}.")
        # A training fold may lack a class. A misspelt key also leaves a class without a weight.
        if label not in names and any(name not in class_weight for name in names):
            raise unknown("class in class_weight", label, names)
    return weights * np.array([class_weight.get(name, 1.0) for name in names])[codes]


def numbered_strata(y: Any) -> tuple[Any, list[str] | None]:
    """Return time, event and stratum with any text for the last replaced by its sorted position.

    The texts come second. Any other y is returned as it is, with None.
    """
    cells = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if cells.shape[1:] != (3,) or cells.dtype.kind not in "OU":
        return y, None
    if not any(isinstance(label, str) for label in cells[:, 2]):
        return y, None
    if (missing := _missing(cells[:, 2], None)).any():
        raise RowError("The stratum is missing", int(missing.argmax()), ". Leave out such rows.")
    names, codes = np.unique([level_name(label) for label in cells[:, 2]], return_inverse=True)
    return np.column_stack([cells[:, :2].astype(object), codes]), names.tolist()
