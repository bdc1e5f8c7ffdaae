"""Features on a grid of points, which is the product of one list of nodes for each column."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint
from hoerl.design.density.features import Features, along_each

_MOST_ENTRIES = 2**25
_MOST_PAIRS = 2**25  # entries in the tensor of all products of two functions of each column


class Grid:
    """Any features, as a matrix with a row for each point. Arrays on the grid are flat."""

    def __init__(self, features: Features, nodes: Sequence[Array]) -> None:
        self.features, self.nodes = features, nodes
        self.shape = tuple(len(own) for own in nodes)

    @property
    def most_points(self) -> int:
        """The size of a grid like this one that can still be fitted on."""
        return min(_MOST_ENTRIES // self.features.size, 2 ** (14 + 2 * len(self.shape)))

    @property
    def most_evaluations(self) -> int:
        """The size of a grid like this one on which a function can still be evaluated."""
        return 4 * self.most_points

    def evaluate(self, coef: Array) -> Array:
        """Return a function on the grid, keeping nothing."""
        pieces = row_blocks(math.prod(self.shape), 16)
        return np.concatenate([self.features.function(self._points(rows), coef) for rows in pieces])

    def times(self, coef: Array) -> Array:
        """Return a function on the grid, quickly from the second time on."""
        return self._matrix @ coef

    def sums(self, weights: Array) -> Array:
        """Return the weighted sum of each feature."""
        return weights @ self._matrix

    def gram(self, weights: Array) -> Array:
        """Return the weighted sums of products of features."""
        gram = np.zeros((self.features.size, self.features.size))
        for rows in self._matter(weights):
            scaled = self._matrix[rows] * np.sqrt(weights[rows])[:, None]
            gram += scaled.T @ scaled
        return gram

    def weighted_forms(self, weights: Array, matrix: Array) -> Array:
        """Return weight times x' matrix x for the features x of each point."""
        forms = np.zeros(len(weights))
        for rows in self._matter(weights):
            some = self._matrix[rows]
            forms[rows] = np.einsum("ij,ij->i", some @ matrix, some)
        return weights * forms

    def _matter(self, weights: Array) -> list[Array]:
        """Return blocks of the points whose weight is more than rounding."""
        index = np.flatnonzero(weights > 1e-16 * weights.max())
        return [index[rows] for rows in row_blocks(len(index), self.features.size)]

    def _points(self, rows: slice) -> Array:
        checkpoint()
        index = np.unravel_index(np.arange(rows.start, rows.stop), self.shape)
        return np.column_stack([own[i] for own, i in zip(self.nodes, index, strict=True)])

    @cached_property
    def _matrix(self) -> Array:
        matrix = np.empty((math.prod(self.shape), self.features.size))
        for rows in row_blocks(*matrix.shape):
            matrix[rows] = self.features.matrix(self._points(rows))
        return matrix


class SeparableGrid(Grid):
    """Products of functions of one column each, whose sums are taken one column at a time.

    A Gram matrix then costs about the points times the pairs of functions of one column.
    """

    most_evaluations = 2**23

    @property
    def most_points(self) -> int:
        return 2 ** (15 + 2 * len(self.shape))

    def __init__(self, features: Features, nodes: Sequence[Array]) -> None:
        super().__init__(features, nodes)
        values = [[np.ones((count, 1))] for count in self.shape]
        firsts = []
        for position, margin in enumerate(features.margins):
            (column,) = margin.reads
            firsts.append(sum(block.shape[1] for block in values[column]))
            points = np.repeat(nodes[column][:, None], len(nodes), axis=1)
            values[column].append(features.margin_values(position, points))
        # Which function of each column is a factor of each feature; 0 is the constant.
        where, self.gains, first = np.zeros((len(nodes), features.size), np.intp), [1.0], 1
        for term in features.terms:
            for member, index in zip(term.margins, term.index, strict=True):
                constant = (features.functions[member] == 1).all(axis=0)
                own = np.where(constant[index], 0, firsts[member] + index)
                where[features.margins[member].reads[0], first : first + term.size] = own
            self.gains += [term.gain] * term.size
            first += term.size
        used, self.where = zip(*(np.unique(own, return_inverse=True) for own in where), strict=True)
        self.values = [np.hstack(own)[:, index] for own, index in zip(values, used, strict=True)]
        self.counts = [len(index) for index in used]
        self.flat, self.gain = np.ravel_multi_index(self.where, self.counts), np.array(self.gains)

    def evaluate(self, coef: Array) -> Array:
        core = np.bincount(self.flat, self.gain * coef, math.prod(self.counts))
        return along_each(core, [values.T for values in self.values]).ravel()

    times = evaluate

    def sums(self, weights: Array) -> Array:
        return self.gain * along_each(weights, self.values).take(self.flat)

    def gram(self, weights: Array) -> Array:
        products, flat = self._pairs
        return self._scaled(along_each(weights, products).take(flat))

    def weighted_forms(self, weights: Array, matrix: Array) -> Array:
        products, flat = self._pairs
        size = math.prod(own.shape[1] for own in products)
        core = np.bincount(flat.ravel(), self._scaled(matrix).ravel(), size)
        return weights * along_each(core, [own.T for own in products]).ravel()

    def _scaled(self, matrix: Array) -> Array:
        return matrix if (self.gain == 1).all() else matrix * self.gain * self.gain[:, None]

    @cached_property
    def _pairs(self) -> tuple[list[Array], Array]:
        """Each column's products of two functions, and where each pair of features has its own."""
        products, flat = [], np.zeros((self.features.size, self.features.size), np.intp)
        for values, where, count in zip(self.values, self.where, self.counts, strict=True):
            i, j = np.triu_indices(count)
            number = np.empty((count, count), np.intp)
            number[i, j] = number[j, i] = np.arange(len(i))
            products.append(values[:, i] * values[:, j])
            flat = flat * len(i) + number[where][:, where]
        return products, flat


def grid_of(features: Features, nodes: Sequence[Array]) -> Grid:
    """Return the quicker kind of grid for some features."""
    if len(nodes) > 1 and features.separable:
        grid = SeparableGrid(features, nodes)
        if math.prod(count * (count + 1) // 2 for count in grid.counts) <= _MOST_PAIRS:
            return grid
    return Grid(features, nodes)
