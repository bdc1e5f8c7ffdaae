"""The pass over the rows that gives a thousand gradients and Hessians by a few products."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.design.rows import Block
from hoerl.losses.smooth import SmoothLoss
from hoerl.solvers.newton.passes import fold_weights

_IN_CACHE = 32_000  # values of f, of which a loss holds several arrays
_FEWEST = 16  # columns of f that one product gives, however many the rows
_PANEL = 256  # products of pairs of columns that are held at once
_WORTH_PAIRS = 12  # Hessians that repay forming the product of every pair of columns


@dataclass
class Sums:
    """Called on a block, it returns sums over each point's training rows.

    They are the weight, the loss, its dispersion and its (P, K, 1 + p) gradient, followed by the
    distinct entries of the Hessians, in the order of `places`.

    Attributes
    ----------
    coef : ndarray of shape (P, K, 1 + p)
        Of a column of ones, and then of X - ``center``.
    owner : ndarray of shape (P,)
        Each point's position among ``folds``, the labels of the rows to leave out.
    curved : ndarray of shape (P,)
        Marks the points whose Hessians are wanted.
    """

    loss: SmoothLoss
    center: Array
    folds: Array
    coef: Array
    owner: Array
    curved: Array

    @property
    def width(self) -> int:
        """How many numbers are held for each row."""
        outputs, width = self.coef.shape[1:]
        hessians = int(self.curved.sum()) * len(_pairs(outputs)[0])
        pairs = min(width**2 // 2, _PANEL) * (hessians >= _WORTH_PAIRS)
        return max(2 * width, 4 * _FEWEST, hessians + pairs)

    def __call__(self, block: Block) -> tuple[Array, ...]:
        (count, outputs, width), n = self.coef.shape, len(block)
        columns = np.ones((width, n))
        np.subtract(block.design.dense().T, self.center[:, None], out=columns[1:])
        weights = np.broadcast_to(fold_weights(block, self.folds), (len(self.folds), n))
        value, dispersion, gradient = np.empty(count), np.empty(count), np.empty_like(self.coef)
        first, second = _pairs(outputs)
        curvatures, done = np.empty((int(self.curved.sum()), len(first), n)), 0
        stride = max(_IN_CACHE // (n * outputs), _FEWEST // outputs + 1)
        with np.errstate(over="ignore", invalid="ignore"):  # a wild trial is rejected by its value
            for start in range(0, count, stride):
                checkpoint()
                some = slice(start, start + stride)
                f = self.coef[some].reshape(-1, width) @ columns
                f, own = f.reshape(-1, outputs, n).swapaxes(1, 2), weights[self.owner[some]]
                if block.offset is not None:
                    f += block.offset
                value[some], slopes, spread = self.loss.totals(block.y, f, own)
                dispersion[some] = np.inf if spread is None else spread
                slopes = slopes.swapaxes(1, 2).reshape(-1, n)
                np.matmul(slopes, columns.T, out=gradient[some].reshape(-1, width))
                if (curved := self.curved[some]).any():
                    f, own = (f, own) if curved.all() else (f[curved], own[curved])
                    blocks = self.loss.hessian(block.y, f, own).entries(first, second)
                    curvatures[done : done + len(f)], done = blocks.swapaxes(1, 2), done + len(f)
            hessians = _squares(columns, curvatures.reshape(-1, n))
        return weights.sum(axis=1)[self.owner], value, dispersion, gradient, hessians


def _squares(columns: Array, weights: Array) -> Array:
    """Return the distinct weighted products of the columns, for weights that each keep a sign."""
    first, second = _pairs(len(columns))
    squares = np.empty((len(weights), len(first)))
    if len(weights) >= _WORTH_PAIRS:
        pairs, done, held = np.empty((min(len(first), _PANEL), columns.shape[1])), 0, 0
        for count, column in enumerate(columns, 1):
            np.multiply(columns[:count], column, out=pairs[held : held + count])
            held += count
            if count == len(columns) or held + count >= len(pairs):
                np.matmul(weights, pairs[:held].T, out=squares[:, done : done + held])
                done, held = done + held, 0
        return squares
    for square, own in zip(squares, weights, strict=True):
        root = columns * np.sqrt(np.abs(own))
        square[:] = (root @ root.T)[first, second] * np.sign(own.sum())
    return squares


@cache
def _pairs(count: int) -> tuple[Array, Array]:
    return np.tril_indices(count)


@cache
def places(width: int, outputs: int) -> Array:
    """Return where each entry of a flat point's Hessian lies among the distinct ones."""

    def place(labels: Array) -> Array:
        high, low = np.maximum.outer(labels, labels), np.minimum.outer(labels, labels)
        return high * (high + 1) // 2 + low

    columns, classes = np.divmod(np.arange(width * outputs), outputs)
    return place(classes) * len(_pairs(width)[0]) + place(columns)
