"""The one place where a user's arrays become checked training rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.errors import RowError
from hoerl.design.columns import UNSEEN, Columns, Table, check_finite
from hoerl.design.positions import Positions
from hoerl.design.rows import NEVER_HELD_OUT, Block, MemoryRows, Rows
from hoerl.losses import Loss, Squared


@dataclass
class Sample:
    """Training rows, whose blocks hold tables, with what their columns mean.

    Attributes
    ----------
    columns : Columns
    rows : Rows
        Without those of zero weight.
    loss : Loss
        With its data-dependent defaults filled in.
    outputs : int
        The number of functions to fit.
    given_rows : int
        The rows of the user's input, with those of zero weight.
    flat : bool
        Whether y was a vector.
    classes : ndarray or None
        The labels that the signs in y stand for.
    given_folds : int
        How many folds the user's labels make, where streamed rows bring them along.
    """

    columns: Columns
    rows: Rows
    loss: Loss
    outputs: int
    given_rows: int = 0
    flat: bool = True
    classes: Array | None = None
    given_folds: int = 0

    @classmethod
    def of(
        cls, table: Table, y: Any, loss: Loss, weights: Any = None, offset: Any = None
    ) -> "Sample":
        """Check the arguments of a fit."""
        n = table.shape[0]
        block = Block.of(table, loss.response(per_row(y, "y", n)), relative_weights(weights, n))
        outputs = loss.outputs(block.y)
        block = _weighed(replace(block, offset=offsets(offset, n, outputs)))
        rows = MemoryRows(block)
        if table.observed is not None:
            rows.relearn = partial(_imputed_from, block)
        return cls(block.design.columns, rows, loss.adapted(block.y, block.weights), outputs, n)

    @classmethod
    def without_response(cls, table: Table, weights: Any = None) -> "Sample":
        """Return rows that hold little more than the table."""
        n = table.shape[0]
        weights = np.broadcast_to(1.0, n) if weights is None else relative_weights(weights, n)
        index: Any = Positions(n)
        fold = np.broadcast_to(NEVER_HELD_OUT, n)
        block = _weighed(Block(table, np.empty((n, 0)), weights, None, fold, index))
        return cls(block.design.columns, MemoryRows(block), Squared(), 0, n)


def _weighed(block: Block) -> Block:
    """Drop the rows that have no weight, and the categories that only they had."""
    if block.weights.all():
        return block
    block = block.rows(np.flatnonzero(block.weights))
    table, levels, fills = block.design, {}, block.design.columns.fills
    fills = None if fills is None else fills.copy()
    # Picking rows has copied these, so the user's own arrays stay as they are.
    coded = [values for values in (table.values, table.observed) if values is not None]
    coded += [] if fills is None else [fills[None]]
    for position, names in table.columns.levels.items():
        used = np.unique(table.column(position))
        levels[position] = [names[int(code)] for code in used]
        for codes in (values[:, position] for values in coded):
            gone = ~np.isin(codes, used) & ~np.isnan(codes)
            codes[...] = np.where(np.isnan(codes), np.nan, np.searchsorted(used, codes))
            codes[gone] = UNSEEN
    table.columns = replace(table.columns, levels=levels, fills=fills)
    return block


def _imputed_from(block: Block, train: Array) -> Rows:
    weights = block.weights * np.bincount(train, minlength=len(block))
    return MemoryRows(replace(block, design=block.design.imputed(weights)))


def per_row(values: Any, name: str, n: int) -> Array:
    """Return finite numbers, one or several for each of ``n`` rows, with shape (n, K)."""
    if values is None:
        raise ValueError(f"This model requires {name} to be passed, but the target {name} is None.")
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    array = np.asarray(values.toarray() if sparse.issparse(values) else values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real.")
    try:
        array = np.array(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}.") from None
    if array.ndim not in (1, 2) or len(array) != n or not array.size:
        raise ValueError(f"{name} has shape {array.shape}, but X has {n} rows; give one per row.")
    check_finite(array, name)
    return array.reshape(n, -1)


def checked_weights(given: Any, n: int) -> Array:
    """Return a weight of at least 0 for each row."""
    if given is None:
        return np.ones(n)
    weights = per_row(np.full(n, given) if np.isscalar(given) else given, "sample_weight", n)
    if weights.shape[1] != 1:
        raise ValueError(f"sample_weight has shape {weights.shape}; give one weight per row.")
    weights = weights.ravel()
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise RowError(
            "sample_weight is negative", row, f" ({weights[row]:g}). Use 0 to leave a row out."
        )
    return weights


def relative_weights(given: Any, n: int) -> Array:
    """Return weights scaled so that the positive ones average 1."""
    weights = checked_weights(given, n)
    if given is None:
        return weights
    if not weights.any():
        raise ValueError("Every sample weight is zero; at least one must be positive.")
    weights /= weights.max()
    return weights * (np.count_nonzero(weights) / weights.sum())


def offsets(given: Any, n: int, outputs: int) -> Array | None:
    """Return an offset with shape (n, outputs)."""
    if given is None:
        return None
    offset = per_row(given, "offset", n)
    if offset.shape[1] not in (1, outputs):
        raise ValueError(f"offset has {offset.shape[1]} columns, but the model has {outputs}.")
    return np.ascontiguousarray(np.broadcast_to(offset, (n, outputs)))
