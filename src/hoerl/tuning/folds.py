"""Which rows are held out together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import NEVER_HELD_OUT, Block, MemoryRows, Rows
from hoerl.design.subsample import classes
from hoerl.tuning.settings import Settings

DEFAULT_FOLDS = 10
_FOLDS_AT_ONCE = 20  # each keeps a Gram matrix


@dataclass
class Round:
    """Rows labelled with folds, and the fits to make on them. None is the fit to all rows."""

    rows: Rows
    held_out: list[int | None]
    last: bool


@dataclass(frozen=True)
class Labelled:
    """As ``cv``: the rows carry the user's labels of so many folds."""

    folds: int


def rounds(rows: Rows, settings: Settings, stratified: bool = False) -> Iterator[Round]:
    """Yield the work of cross-validation. The first fit of the first round is that to all rows.

    Folds that divide the rows among them share passes over the data. Any other split is a round of
    its own. Automatic folds may be ``stratified`` by class.
    """
    cv = settings.cv
    label: Callable[[Block], Array] = _own_labels
    if isinstance(cv, Labelled):
        total = cv.folds
    elif isinstance(rows, MemoryRows):
        plan = _plan(rows.block, settings, classes(rows.block.y) if stratified else None)
        if isinstance(plan, list) or rows.relearn is not None:  # each fold imputes for itself
            yield from _one_by_one(rows, plan)
            return
        total, rows = int(plan.max()) + 1, MemoryRows(replace(rows.block, fold=plan))
    else:
        total = _count(cv, rows.shape[0])
        label = partial(_by_rank, rows.strata, total, seed_of(settings.random_state))
    for first in range(0, total, _FOLDS_AT_ONCE):
        count = min(_FOLDS_AT_ONCE, total - first)
        fits: list[int | None] = [*([] if first else [None]), *range(count)]
        some = rows.labelled(partial(_some_folds, label, first, count), count)
        yield Round(some, fits, first + count == total)


def _own_labels(block: Block) -> Array:
    return block.fold


def _by_rank(sizes: Array, count: int, seed: int, block: Block) -> Array:
    assert block.rank is not None
    return _dealt_by_class(block.rank, sizes, count, seed)


def _some_folds(label: Callable[[Block], Array], first: int, count: int, block: Block) -> Array:
    labels = label(block) - first
    return np.where((labels >= 0) & (labels < count), labels, NEVER_HELD_OUT)


def _one_by_one(rows: MemoryRows, plan: Array | list[tuple]) -> Iterator[Round]:
    if not isinstance(plan, list):
        tests = [plan == fold for fold in range(int(plan.max()) + 1)]
        plan = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
    yield Round(rows, [None], False)
    for number, (train, test) in enumerate(plan, 1):
        labels = np.repeat([NEVER_HELD_OUT, 0], [len(train), len(test)])
        seen = rows.block if rows.relearn is None else rows.relearn(train).whole()
        both = replace(seen.rows(np.concatenate([train, test])), fold=labels)
        yield Round(MemoryRows(both, 1), [0], number == len(plan))


def _count(cv: Any, n: int) -> int:
    count = min(DEFAULT_FOLDS, n) if cv is None else int(cv)
    if not 2 <= count <= n:
        raise ValueError(
            f"Cannot make {max(count, 2) if cv is None else count} folds of {n} sample(s): "
            "there must be at least 2, and a row for each. Change cv, or fix lam."
        )
    return count


def _plan(block: Block, settings: Settings, classes: Array | None) -> Array | list[tuple]:
    """Return a fold label per row or, where there is none, (train, test) pairs of positions."""
    cv, n = settings.cv, len(block)
    if cv is None or isinstance(cv, Integral):
        return automatic_folds(n, _count(cv, n), seed_of(settings.random_state), classes)

    given = settings.given_rows or n
    if not (np.iterable(cv) and not isinstance(cv, str)):
        raise ValueError(
            f"cv must be a count, a splitter, a list of splits or a label per row, not {cv!r}."
        )
    if lists_splits(cv):
        return _from_splits(cv, block.index, given)
    labels = np.asarray(cv)
    if labels.shape != (given,):
        raise ValueError(f"cv has {labels.size} fold labels, but X has {given} rows.")
    labels = labels[block.index]
    try:
        distinct, labels = np.unique(labels, return_inverse=True)
        complete = (distinct == distinct).all()
    except TypeError:
        complete = False
    if not complete:
        raise ValueError("cv has missing fold labels, or mixes text and numbers. Label every row.")
    if not labels.any():
        raise ValueError("cv puts every row in the same fold; it needs at least two.")
    return labels


def lists_splits(cv: Any) -> bool:
    """Tell (train, test) pairs from a label for each row."""
    if not isinstance(cv, list | tuple | np.ndarray) or not len(cv):
        return False
    return np.iterable(cv[0]) and not isinstance(cv[0], str | bytes)


def _from_splits(splits: Any, index: Array, given: int) -> Array | list[tuple]:
    position = np.full(given, -1)
    position[index] = np.arange(len(index))
    try:
        pairs = [(position[train], position[test]) for train, test in splits]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"cv must hold (train, test) pairs of row numbers: {error}.") from None
    pairs = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
    pairs = [(train, test) for train, test in pairs if len(train) and len(test)]
    if not pairs:
        raise ValueError("No split of cv has weight in both its training and its test rows.")
    labels = np.full(len(index), NEVER_HELD_OUT)
    for fold, (train, test) in enumerate(pairs):
        divides = (np.bincount(np.concatenate([train, test]), minlength=len(index)) == 1).all()
        if not divides or (labels[test] != NEVER_HELD_OUT).any():
            return pairs
        labels[test] = fold
    return labels


def seed_of(random_state: Any) -> int:
    """Return one integer from any of the forms of ``random_state``."""
    if isinstance(random_state, Integral):
        return int(random_state) % 2**32
    try:
        return int(np.random.default_rng(random_state).integers(2**32))
    except TypeError:
        raise ValueError(
            f"random_state must be an integer, a NumPy generator or None, not {random_state!r}."
        ) from None


def automatic_folds(n: int, count: int, seed: int, classes: Array | None = None) -> Array:
    """Return balanced fold labels, stratified by ``classes``."""
    if classes is None:
        return deal(np.arange(n), n, count, seed)
    ranks = np.empty(n, dtype=np.intp)
    ranks[np.argsort(classes, kind="stable")] = np.arange(n)
    return _dealt_by_class(ranks, np.bincount(classes), count, seed)


def _dealt_by_class(ranks: Array, sizes: Array, count: int, seed: int) -> Array:
    """Deal each class in turn, from the rows' ranks when they are sorted by class."""
    ends = sizes.cumsum()
    member = np.searchsorted(ends, ranks, side="right")
    start = (ends - sizes)[member]
    return (start + deal(ranks - start, sizes[member], count, seed)) % count


def deal(ranks: Array, total: Array | int, count: int, seed: int) -> Array:
    """Deal each run of ``count`` rows, out of ``total``, to the folds from a random one onwards.

    A label depends on the row's rank alone, so it is the same however the rows are stored.
    """
    runs = ranks // count
    mixed = (runs.astype(np.uint64) + np.uint64((seed + 1) << 31)) * np.uint64(0x9E3779B97F4A7C15)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(multiplier)
    turn = (mixed >> np.uint64(33)).astype(np.intp) * (runs < total // count)
    return (ranks + turn) % count
