"""Some of the training rows, gathered into memory by one pass."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.design.columns import Table
from hoerl.design.rows import Block, Listed, Rows


def gathered(rows: Rows, choose: Callable[[Block], Block]) -> Block:
    """Return what ``choose`` keeps of each block of tables, as one block."""
    return joined(rows.sum(lambda block: Listed([choose(block)])).items)


def joined(blocks: list[Block]) -> Block:
    """Stack blocks of tables."""
    if len(blocks) == 1:
        return blocks[0]
    tables = [block.design.values for block in blocks]
    values = sparse.vstack(tables, "csc") if sparse.issparse(tables[0]) else np.vstack(tables)
    stacked = {
        name: np.concatenate([getattr(block, name) for block in blocks])
        for name in ("y", "weights", "offset", "fold", "index", "rank")
        if getattr(blocks[0], name) is not None
    }
    return replace(blocks[0], design=Table(values, blocks[0].design.columns), **stacked)


def subsample(rows: Rows, size: int, seed: int, least_per_class: int = 0) -> Block:
    """Return about ``size`` random rows: the same ones however the data is cut into blocks.

    With ``least_per_class``, rare classes keep about that many rows, at lower weights.
    """
    share = size / rows.shape[0]
    shares = None
    if least_per_class and share < 1:
        counts = rows.sum(lambda b: np.bincount(classes(b.y), minlength=max(2, b.y.shape[1])))
        shares = np.clip(least_per_class / np.maximum(counts, 1), share, 1.0)

    def choose(block: Block) -> Block:
        if share >= 1:
            return block
        chance = np.full(len(block), share) if shares is None else shares[classes(block.y)]
        kept = np.flatnonzero(uniforms(block.index, seed) < chance)
        return replace(block.rows(kept), weights=block.weights[kept] / chance[kept])

    block = gathered(rows, choose)
    return replace(block, weights=block.weights / block.weights.mean())


def classes(y: Array) -> Array:
    """Return the class of each row, from a column of signs or from a column per class."""
    return y.argmax(axis=1) if y.shape[1] > 1 else (y[:, 0] > 0).astype(np.intp)


def uniforms(index: Array, seed: int) -> Array:
    """Return a number in [0, 1) that depends only on each index and the seed (SplitMix64)."""
    state = (index.astype(np.uint64) + np.uint64((seed + 1) % 2**23 << 40)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return (state >> np.uint64(11)) / 2.0**53
