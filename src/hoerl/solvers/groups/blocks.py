"""A diagonal model of each group's curvature, which makes its update a root in one variable."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.penalties.grouped import Grouped
from hoerl.solvers.hessians import GramHessian, Hessian, unit_gains

_LARGEST_DENSE, _LARGEST_SPARSE = 2500, 32  # groups whose block is formed
_FLOOR = 1e-10  # of a group's largest curvature, so that rounding does not move its flat directions
_WIDEST = 1e8  # the ratio of two curvatures in a group that is turned
_RELAXATION = 1.3  # descent needs only half of the curvature, and goes faster with less than all
_QUICKLY_TURNED = 500  # features
_DENSELY_TURNED = 100  # features, whose whole product costs less than calling a sparse one
_FEW = 12  # features, whose products do not repay a call of BLAS
_MEMORY = 40  # operations that take as long as fetching a number does
_LINE = 16  # numbers of single precision in a cache line


class Blocks:
    """A Hessian as sweeps read it, in coordinates where a diagonal stands for each group's block.

    A group is turned to its eigenvectors, which makes the model exact. Where that would mix the
    features of a sparse-group penalty, or cost more than it saves, its diagonal is raised to cover
    the correlations. A ``brief`` Hessian serves too few sweeps to repay much.

    Attributes
    ----------
    turn, back : ndarray, csr_array or None
        The orthogonal change of coordinates, within groups, and its inverse.
    places : ndarray of shape (m,)
        Where each feature comes in the order of the groups.
    curvature, unit : ndarray of shape (m,)
        The model, and the root of the true diagonal, by which the stored values are divided.
    data, rows, width
        The arguments of ``descend``, and the length of an image.
    """

    def __init__(self, hessian: Any, penalty: Grouped, brief: bool = False) -> None:
        self.hessian, self.diagonal, self.brief = hessian, hessian.diagonal.copy(), brief
        self.curvature = self.diagonal.copy()
        self.gram = isinstance(hessian, GramHessian)
        self.scattered = not self.gram and sparse.issparse(hessian.features)
        order, starts = penalty.members
        self.places = np.empty_like(order)
        self.places[order] = np.arange(len(order))
        sizes, bases = np.diff(starts), []
        for size in np.unique(sizes[sizes > 1]):
            checkpoint()
            index = order[starts[:-1][sizes == size, None] + np.arange(size)]
            bases += self._model(index, may_turn=not penalty.l1.any())
        small = self.gram and hessian.size <= _DENSELY_TURNED
        self.turn = _block_diagonal(bases, hessian.size, small) if bases else None
        self.back = None if self.turn is None else self.turn.T
        self.unit = np.sqrt(self.diagonal)
        self._store()

    def _model(self, index: Array, may_turn: bool) -> list[tuple[Array, Array]]:
        """Model groups of one size; return those that are turned, with their eigenvectors."""
        hessian, diagonal = self.hessian, self.diagonal[index]
        if index.shape[1] > (_LARGEST_SPARSE if self.scattered else _LARGEST_DENSE):
            overlap, turned = np.array([_overlap(hessian, members) for members in index]), None
        else:
            blocks, gain = _stacked(hessian, index), unit_gains(diagonal)
            overlap = _spectral_bound(blocks * gain[:, None] * gain[..., None]) / _RELAXATION
            # Eigenvectors would lose the features whose units are far below the others'.
            alike = (gain**2).max(axis=1) * diagonal.max(axis=1) < _WIDEST
            turned = alike & (overlap > self._tolerated_overlap()) if may_turn else None
        # One curvature for a whole group spares the search for its radius.
        highest = diagonal.max(axis=1, keepdims=True)
        even = highest <= 2 * diagonal.min(axis=1, keepdims=True)
        self.curvature[index] = np.where(even, highest, diagonal) * np.maximum(overlap, 1)[:, None]
        if turned is None or not turned.any():
            return []
        index, (values, vectors) = index[turned], np.linalg.eigh(blocks[turned])
        self.curvature[index] = self.diagonal[index] = np.maximum(values, _FLOOR * values[:, -1:])
        return [(index, vectors * (diagonal[turned] > 0)[..., None])]

    def _tolerated_overlap(self) -> float:
        """Return the largest eigenvalue of its correlations above which a group is turned."""
        if self.scattered:
            return 1.3  # turning columns that share few rows would fill them in
        # On wide data it is the correlation between groups that sets the pace.
        wide = not self.gram and 2 * self.hessian.size > self.hessian.features.shape[1]
        return 4.0 if wide or (self.brief and self.hessian.size > _QUICKLY_TURNED) else 0.0

    def _store(self) -> None:
        hessian, turn, gain = self.hessian, self.turn, unit_gains(self.diagonal)
        values = hessian.matrix if self.gram else hessian.features
        values = values if turn is None else turn @ values
        if self.scattered:
            shift = gain * (hessian.shift if turn is None else turn @ hessian.shift)
            scaled = values.data * np.repeat(gain, np.diff(values.indptr))
            self.data = scaled, values.indptr.astype(np.uint64), shift, False
            self.rows, self.width = values.indices.astype(np.uint32), values.shape[1] + 1
            return
        if self.gram:
            values = (values if turn is None else turn @ values.T) * gain
        self.rows, self.width = None, -(-values.shape[1] // _LINE) * _LINE
        padded = aligned((len(values), self.width), np.float32)
        values = np.ascontiguousarray(values)
        _in_halves(
            lambda some: _narrow(values[some], gain[some], padded[some]), len(gain), values.size
        )
        self.data = padded.ravel(), np.empty(0, np.uint64), np.empty(0), self.gram


def _in_halves(function: Callable[[slice], None], count: int, numbers: int) -> None:
    thread_map(function, [slice(count // 2), slice(count // 2, None)], _MEMORY * numbers)


@jit
def _multiply(features: Array, index: Array, products: Array) -> None:
    for g in range(len(index)):
        for a in range(index.shape[1]):
            for b in range(a + 1):
                total, first, second = 0.0, features[index[g, a]], features[index[g, b]]
                for i in range(len(first)):
                    total += first[i] * second[i]
                products[g, a, b] = products[g, b, a] = total


@jit
def _narrow(values: Array, gain: Array, padded: Array) -> None:
    for j in range(len(values)):
        for i in range(values.shape[1]):
            padded[j, i] = values[j, i] * gain[j]
        for i in range(values.shape[1], padded.shape[1]):
            padded[j, i] = 0.0


def aligned(shape: tuple[int, int], dtype: Any) -> Array:
    """Return an empty array that starts on a cache line."""
    buffer = np.empty(shape[0] * shape[1] + _LINE, dtype)
    first = -buffer.ctypes.data % (4 * _LINE) // buffer.itemsize
    return buffer[first : first + shape[0] * shape[1]].reshape(shape)


def _block_diagonal(bases: list[tuple[Array, Array]], size: int, dense: bool) -> Any:
    """Return the matrix whose rows are some groups' eigenvectors, and the identity elsewhere."""
    if dense:
        turn = np.eye(size)
        for index, vectors in bases:
            turn[index[:, None], index[..., None]] = vectors
        return turn
    rest = np.setdiff1d(np.arange(size), np.concatenate([index.ravel() for index, _ in bases]))
    parts: list[Any] = [(np.ones(len(rest)), rest, rest)]
    parts += [np.broadcast_arrays(V, index[:, None], index[..., None]) for index, V in bases]
    values, rows, columns = (
        np.concatenate([a.ravel() for a in p]) for p in zip(*parts, strict=True)
    )
    return sparse.csr_array((values, (rows, columns)), shape=(size, size))


def _spectral_bound(blocks: Array) -> Array:
    """Return a little more than the largest eigenvalue of each block."""
    squared = blocks @ blocks
    return np.linalg.norm(squared @ squared, axis=(1, 2)) ** 0.25


def _stacked(hessian: Any, index: Array) -> Array:
    """Return the block of each row of ``index``, with shape (groups, size, size)."""
    if isinstance(hessian, GramHessian):
        return hessian.matrix[index[..., None], index[:, None]]
    features, shift = hessian.features, hessian.shift[index]
    if not sparse.issparse(features):
        if index.shape[1] > _FEW:
            return np.array([part @ part.T for part in map(features.__getitem__, index)])
        products = np.empty((*index.shape, index.shape[1]))
        _in_halves(
            lambda some: _multiply(features, index[some], products[some]),
            len(index),
            index.size * features.shape[1],
        )
        return products
    # Giving each group rows of its own leaves one block-diagonal product.
    (groups, size), part = index.shape, features[index.ravel()].tocoo()
    rows = np.unique(part.row.astype(np.int64) // size * part.shape[1] + part.col, False, True)[1]
    apart = sparse.csr_array((part.data, (part.row, rows)), shape=(index.size, part.nnz + 1))
    entries, products = (apart @ apart.T).tocoo(), np.zeros((index.size, size))
    products[entries.row, entries.col % size] = entries.data
    return products.reshape(groups, size, size) - shift[..., None] * shift[:, None]


def _overlap(hessian: Hessian, members: Array) -> float:
    """Estimate the largest eigenvalue of a group's correlations. Descent needs only half of it."""
    gain = np.zeros((hessian.size, 1))
    gain[members, 0] = unit_gains(hessian.diagonal[members])
    vector = np.random.default_rng(0).random(gain.shape)
    for _ in range(20):
        vector = gain * hessian.times(gain * vector / (np.linalg.norm(vector) or 1.0))
    return max(float(np.linalg.norm(vector)), 1.0)
