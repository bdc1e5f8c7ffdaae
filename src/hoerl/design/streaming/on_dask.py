"""Partitions that Dask computes, on whichever scheduler is current."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from hoerl.core.errors import RowError
from hoerl.core.parallel import using
from hoerl.design.columns import Table
from hoerl.design.streaming.partitions import Part, Partitions, add_found, is_dask

_FAN_IN = 4  # summaries that one task adds


class DaskPartitions(Partitions):
    """The recipes are delayed. Summaries are added on the workers, and only their total returns."""

    def total(self, summarize: Callable[[int, Part], Any], recipes: Sequence[Any]) -> Any:
        apply = _Applier(summarize).task
        tasks = [apply(position, recipe) for position, recipe in enumerate(recipes)]
        while len(tasks) > 1:
            starts = range(0, len(tasks), _FAN_IN)
            tasks = [dask.delayed(add_found)(*tasks[k : k + _FAN_IN]) for k in starts]
        return tasks[0].compute()

    @classmethod
    def of(cls, X: Any, *others: Any) -> "DaskPartitions":
        """Pair the partitions of X with the same rows of y, weights, offset and fold labels."""
        pieces, rest = aligned(X, *others)
        is_frame = hasattr(X, "columns")
        example = X._meta_nonempty if is_frame else np.zeros((1, X.shape[1]))
        texts: list[Any] = [None] * len(pieces)
        if is_frame:
            texts = _delayed(X[X.columns[list(Table.of(example, True).columns.levels)].tolist()])
        lengths = _lengths(X) or list(map(dask.delayed(len), texts if is_frame else pieces))
        parts = zip(map(dask.delayed(len), pieces), pieces, *rest, strict=True)
        outlines = zip(lengths, texts, *rest, strict=True)
        part = dask.delayed(Part)
        return cls(example, [part(*row) for row in parts], [part(*row) for row in outlines])


class _Applier:
    """Puts a function in the graph once, so that what it holds goes to each worker once."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        with using(1):  # Dask runs a task on every core already
            return self.function(*arguments)

    @property
    def task(self) -> Callable[..., Any]:
        shared = dask.delayed([self], traverse=False)
        return partial(dask.delayed(_apply), shared)


def _apply(shared: list[_Applier], *arguments: Any) -> Any:
    return shared[0](*arguments)


def aligned(X: Any, *others: Any) -> tuple[list[Any], list[list[Any]]]:
    """Return X's delayed partitions, and the same rows of each of the ``others``."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}. Use X[:, None] or X[[name]].")
    if not np.isfinite(X.shape[1]):
        raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    pieces, lengths = _delayed(X), _lengths(X)
    rest = []
    for other in others:
        if other is None or np.isscalar(other):
            rest.append([other] * len(pieces))
            continue
        paired = is_dask(other) and len(_delayed(other)) == len(pieces)
        if not paired or (lengths and _lengths(other) not in (None, lengths)):
            lengths = lengths or _counted(X)
            other = _cut(other, lengths)
        rest.append(_delayed(other))
    return pieces, rest


def _delayed(data: Any) -> list[Any]:
    if not isinstance(data, da.Array):
        # Optimizing fully would merge Parquet files, the more of them the fewer columns are read.
        return data.simplify().to_delayed(optimize_graph=False)
    # Optimizing would hide the work that X and y have in common.
    whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return whole_rows.to_delayed(optimize_graph=False).ravel().tolist()


def _lengths(data: Any) -> list[int] | None:
    known = isinstance(data, da.Array) and np.isfinite(data.shape[0])
    return list(data.chunks[0]) if known else None


def _counted(data: Any) -> list[int]:
    return list(dask.compute(*map(dask.delayed(len), _delayed(data))))


def _cut(values: Any, lengths: list[int]) -> Any:
    """Return values as a Dask array with partitions of these lengths."""
    if not is_dask(values):
        values = da.from_array(np.asarray(values), chunks=-1)
    elif not isinstance(values, da.Array):
        example, pieces = np.asarray(values._meta), map(dask.delayed(np.asarray), _delayed(values))
        shapes = [(length, *example.shape[1:]) for length in _counted(values)]
        values = da.concatenate(list(map(partial(da.from_delayed, meta=example), pieces, shapes)))
    elif _lengths(values) is None:
        values = values.copy().compute_chunk_sizes()
    if len(values) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but another argument has {len(values)}.")
    return values.rechunk({0: tuple(lengths)})


def by_partition(function: Callable[..., Any], example: Any, X: Any, *others: Any) -> Any:
    """Return ``function`` of each partition as a lazy array, or as a tuple of them.

    ``example`` is its result for some rows.
    """
    pieces, rest = aligned(X, *others)
    apply = _Applier(partial(_of_one, function, example)).task
    results = [apply(k, *row) for k, row in enumerate(zip(pieces, *rest, strict=True))]
    lengths: Sequence[float] = _lengths(X) or [np.nan] * len(pieces)

    def joined(results: list[Any], like: Any) -> Any:
        pairs = zip(results, lengths, strict=True)
        return da.concatenate(
            [da.from_delayed(r, (n, *like.shape[1:]), like.dtype) for r, n in pairs]
        )

    if isinstance(example, tuple):
        return tuple(joined([r[k] for r in results], like) for k, like in enumerate(example))
    return joined(results, example)


def _of_one(function: Callable[..., Any], example: Any, position: int, X: Any, *others: Any) -> Any:
    if not X.shape[0]:
        return tuple(like[:0] for like in example) if isinstance(example, tuple) else example[:0]
    try:
        return function(X, *others)
    except RowError as error:  # the lengths of the other partitions may be unknown
        place = f"in row {error.row} of partition {position}, both counted from 0"
        raise ValueError(error.placed(place)) from None
