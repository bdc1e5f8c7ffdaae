"""What densities need of the rows: sums of features, which one pass gives for every group."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.design.density.features import Features
from hoerl.design.density.reading import Reader
from hoerl.design.rows import Block, Rows
from hoerl.spaces.density.layout import Layout
from hoerl.tuning.density import Evidence, Mean
from hoerl.tuning.folds import rounds
from hoerl.tuning.settings import Settings

_VARIANCE_WORK = 2**31  # products spent on the variance of the features, which need not be exact


def gather(
    rows: Rows, wanted: Sequence[tuple[Layout, Features]], settings: Settings
) -> list[Evidence]:
    """Return the evidence for some features of each of some groups."""
    readers = [(layout.reader, features) for layout, features in wanted]
    plan: list[tuple[Rows, list[int | None]]] = [(rows, [None])]
    if settings.asked_tuning == "cv":
        plan = [(one.rows, one.held_out) for one in rounds(rows, settings)]
    folds: list[list[tuple[Mean, Mean]]] = [[] for _ in wanted]
    totals: list[Array] = []
    for some, held_out in plan:
        summarize = partial(_sums, readers, some.folds, not settings.fixed)
        found = some.sum_in_pieces(summarize, 16 * some.shape[1])
        totals = totals or found
        for sums, own in zip(found, folds, strict=True):
            tests = [sums[2 + fold] for fold in held_out if fold is not None]
            own += [(Mean.of(sums[1] - test), Mean.of(test)) for test in tests]
    return [
        _evidence(layout, features, sums, own, not settings.fixed)
        for (layout, features), sums, own in zip(wanted, totals, folds, strict=True)
    ]


def _sums(
    readers: list[tuple[Reader, Features]], folds: int, level: bool, block: Block
) -> list[Array]:
    return [_group_sums(*reader, folds, level, block) for reader in readers]


def _group_sums(reader: Reader, features: Features, folds: int, level: bool, block: Block) -> Array:
    """Sum the features and log du/dx over all rows, the levelled rows, and those in each fold."""
    spread, kept = list(reader.spread(block.design)), reader.kept(block.design)
    levelled = block.weights * kept if level else block.weights

    def summed(rows: Array | slice, weights: Array) -> Array:
        w = weights[rows]
        return np.mean([np.r_[features.sums(u[rows], w), w @ logs[rows]] for u, logs in spread], 0)

    sums = [summed(slice(None), block.weights)]
    sums.append(summed(slice(None), levelled) if level and (kept < 1).any() else sums[0])
    sums += [summed(np.flatnonzero(block.fold == fold), levelled) for fold in range(folds)]
    return np.array(sums)


def _evidence(
    layout: Layout, features: Features, sums: Array, folds: list[tuple[Mean, Mean]], level: bool
) -> Evidence:
    levelled, n = Mean.of(sums[1]), layout.rows.shape[0]
    sample, count = layout.sample, max(_VARIANCE_WORK // features.size**2, 2000)
    chosen = np.arange(len(sample))
    if count < len(sample):
        chosen = np.sort(np.random.default_rng(0).choice(chosen, count, replace=False))
    weights, kept = sample.weights[chosen], layout.kept[chosen] if level else np.ones(len(chosen))
    # A levelled heap stands for fewer rows, not for lighter ones.
    roots = weights * np.sqrt(kept) / (weights @ kept) * np.sqrt(len(chosen) / max(n - 1, 1))
    variance = np.zeros((features.size, features.size))
    for rows in row_blocks(len(chosen), features.size):
        centred = features.matrix(sample.design.values[chosen[rows]]) - levelled.features
        centred *= roots[rows, None]
        variance += centred.T @ centred
    worth = max(1 / float(roots @ roots) / layout.copies, 1.0)
    return Evidence(Mean.of(sums[0]), levelled, folds, variance, worth, layout.copies)
