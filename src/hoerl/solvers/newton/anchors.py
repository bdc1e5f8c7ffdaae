"""The second derivative of the loss in some of the coefficients, at one fit."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.core.symmetric import add_products, mirror
from hoerl.design.base import Design
from hoerl.design.dense import DenseDesign
from hoerl.design.rows import Block
from hoerl.losses.smooth import DifferentiableLoss, Hessian
from hoerl.solvers.newton.objective import Objective

_LANES = 8  # fixed, so that sums are added in the same order on any number of threads
_HEIGHT = 768  # rows that are squared together
_ONES = -1  # in place of a feature: the column of an intercept


@dataclass
class Anchor:
    """Where to take second derivatives.

    Attributes
    ----------
    coef, level : ndarray of shape (m, K) and (K,)
        In the design's units.
    variables : ndarray
        Sorted positions among the m K coefficients.
    center : ndarray of shape (m,)
        What the features are measured from.
    damping : float
        Added to the curvature of every row.
    precision : type
        That of the products.
    """

    coef: Array
    level: Array
    variables: Array
    center: Array
    damping: float
    held_out: int | None
    precision: type = np.float64

    @classmethod
    def of(
        cls,
        objective: Objective,
        point: Array,
        variables: Array,
        damping: float,
        rough: bool = False,
    ) -> "Anchor":
        """Return the anchor at a point. A ``rough`` one takes single precision where it can."""
        coef, level = objective.raw(point[None])
        center, held_out = objective.scaling.center, objective.problem.held_out
        precision = np.float32 if rough and objective.allows_single else np.float64
        return cls(coef[0], level[0], variables, center, damping, held_out, precision)

    @property
    def outputs(self) -> Array:
        """The column of f that each intercept, and then each variable, acts on."""
        return np.append(np.arange(len(self.level)), self.variables % len(self.level))

    @property
    def features(self) -> Array:
        """The column of the design that goes with each."""
        return np.append(np.full(len(self.level), _ONES), self.variables // len(self.level))

    def hessian(self, loss: DifferentiableLoss, block: Block) -> Hessian:
        """Return the damped second derivative in f."""
        weights = block.training_weights(self.held_out)
        f = predict(block, self.coef[None], self.level[None])[0]
        hessian = loss.hessian(block.y, f, weights)
        hessian.diagonal += self.damping * weights[:, None]
        return hessian

    def gram(self, loss: DifferentiableLoss, block: Block) -> Array:
        """Return the second derivative in the K intercepts and then the variables."""
        hessian, design = self.hessian(loss, block), block.design
        size = len(self.outputs)
        if type(hessian) is not Hessian and len(block) > 16 * size:  # a thread for each term
            terms = [
                partial(self._diagonal, design, hessian),
                partial(self._coupled, design, hessian, np.zeros((size, size), self.precision)),
            ]
            gram = np.add(*thread_map(lambda term: term(), terms, len(block) * size**2))
        else:
            gram = self._coupled(design, hessian, self._diagonal(design, hessian))
        mirror(gram)
        return gram

    def _diagonal(self, design: Design, hessian: Hessian) -> Array:
        """Return the lower triangle of the term in which rows and classes stand alone."""
        features, outputs, size = self.features, self.outputs, len(self.outputs)
        if len(self.level) == 1:
            return self._products(design, features, hessian.diagonal[:, 0])
        gram: Array = np.zeros((size, size), self.precision)
        for k, weights in enumerate(hessian.diagonal.T):
            own = np.flatnonzero(outputs == k)
            part = self._products(design, features[own], weights)
            gram.reshape(-1)[own[:, None] * size + own] = part
        return gram

    def _coupled(self, design: Design, hessian: Hessian, gram: Array) -> Array:
        """Take the loss's coupling from the lower triangle of ``gram``."""
        for factor in hessian.factors(partial(self._read, design, self.features), self.outputs):
            checkpoint()
            add_products(factor, gram, -1.0)
        return gram

    def columns(self, design: Design, rows: Array | slice) -> Array:
        """Return some rows of the intercepts' columns and the variables', centred."""
        return self._read(design, self.features, rows)

    def _read(
        self, design: Design, features: Array, rows: Array | slice, roots: Array | None = None
    ) -> Array:
        rows = np.arange(*rows.indices(design.shape[0])) if isinstance(rows, slice) else rows
        first = int((features == _ONES).sum())
        features = features[first:]
        center = self.center[features]
        x: Array = np.empty((len(rows), first + len(features)), self.precision)
        if isinstance(design, DenseDesign):
            values = design.matrix
        else:
            distinct, features = np.unique(features, return_inverse=True)
            values, rows = take(design.rows(rows), distinct).dense(), np.arange(len(rows))
        roots = np.ones(len(rows)) if roots is None else roots
        _gather(values, rows, features.astype(np.uint64), center, roots, x)
        return x

    def _products(self, design: Design, features: Array, weights: Array) -> Array:
        """Return the lower triangle of the weighted Gram matrix of ones and some features."""
        size, rows = len(features), np.flatnonzero(weights > 0)
        if size == 1 or not len(rows):
            return np.diag(np.append(weights.sum(), np.zeros(size - 1))).astype(self.precision)
        if not isinstance(design, DenseDesign):
            moments = take(design, features[1:]).moments(np.zeros((len(weights), 1)), weights)
            mean = np.append(1.0, moments.mean[: size - 1] - self.center[features[1:]])
            products = np.outer(mean, moments.weight * mean)
            products[1:, 1:] += moments.scatter[: size - 1, : size - 1]
            return products.astype(self.precision, copy=False)

        def lane(own: Array) -> Array:
            total: Array = np.zeros((size, size), self.precision)
            for some in np.array_split(own, -(-len(own) // _HEIGHT)):
                checkpoint()
                add_products(self._read(design, features, some, np.sqrt(weights[some])), total)
            return total

        # A lane holds a Gram matrix of its own, which only pays on tall data.
        count = min(_LANES, 1 + len(rows) // max(16 * size, 4 * _HEIGHT))
        return reduce(iadd, thread_map(lane, np.array_split(rows, count), len(rows) * size**2))


@jit
def _gather(
    values: Array, rows: Array, columns: Array, center: Array, roots: Array, x: Array
) -> None:
    """Fill ``x`` with ones and then some centred columns, each row times its root."""
    first = x.shape[1] - len(columns)
    for i in range(len(rows)):
        source, root, target = values[rows[i]], roots[i], x[i, first:]
        for j in range(first):
            x[i, j] = root
        for j in range(len(columns)):
            target[j] = (source[columns[j]] - center[j]) * root


def take(design: Design, columns: Array) -> Design:
    """Return the design of sorted, distinct columns."""
    if not len(columns):
        return DenseDesign(np.empty((design.shape[0], 0)))
    return design if len(columns) == design.shape[1] else design.take(columns)


def predict(block: Block, coef: Array, level: Array) -> Array:
    """Return f with shape (L, n, K), laid out with the rows adjacent so that losses vectorize."""
    length, width, outputs = coef.shape
    f = np.empty((length * outputs, len(block)))
    columns = coef.transpose(1, 0, 2).reshape(width, length * outputs)
    moves = block.design.times(np.ascontiguousarray(columns)).T if coef.any() else 0.0
    np.add(moves, level.reshape(-1, 1), out=f)
    f = f.reshape(length, outputs, -1).transpose(0, 2, 1)
    if block.offset is not None:
        f += block.offset
    return f
