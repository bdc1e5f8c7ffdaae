"""A diagonal model of each group's curvature, which makes its update a root in one variable."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.grouped import Grouped
from hoerl.solvers.hessians import ColumnHessian, GramHessian, Hessian

_LARGEST_DENSE, _LARGEST_SPARSE = 2500, 32  # groups whose block is decomposed
_FLOOR = 1e-10  # of a group's largest curvature, so that rounding does not move its flat directions


class Blocks(NamedTuple):
    """Each group's block of the Hessian is at most V diag(curvature) V'.

    V holds its eigenvectors, which makes the model exact. Where they would mix the features of a
    sparse-group penalty, or cost too much, V is the identity and is not stored.

    Attributes
    ----------
    curvature : ndarray of shape (m,)
        In the order of the groups.
    bases, offsets : ndarray
        Each V' in C order, end to end, and where it starts, or -1.
    """

    curvature: Array
    bases: Array
    offsets: Array


def blocks_of(hessian: Hessian, penalty: Grouped) -> Blocks:
    """Model all groups of one size together."""
    order, starts = penalty.members
    sizes, diagonal = np.diff(starts), hessian.diagonal
    curvature, bases, offsets = diagonal[order], [np.empty(0)], np.full(len(sizes), -1)
    scattered = isinstance(hessian, ColumnHessian) and sparse.issparse(hessian.features)
    for size in np.unique(sizes[sizes > 1]):
        checkpoint()
        groups = np.flatnonzero(sizes == size)
        places = starts[groups, None] + np.arange(size)
        index = order[places]
        if size > (_LARGEST_SPARSE if scattered else _LARGEST_DENSE):
            curvature[places] *= [[_overlap(hessian, members)] for members in index]
        elif penalty.l1.any():
            gain = _gain(diagonal[index])
            correlation = _stacked(hessian, index) * gain[:, None] * gain[..., None]
            curvature[places] *= np.linalg.eigvalsh(correlation)[:, -1:]
        else:
            values, vectors = np.linalg.eigh(_stacked(hessian, index))
            curvature[places] = np.maximum(values, _FLOOR * values[:, -1:])
            vectors *= diagonal[index][..., None] > 0
            offsets[groups] = sum(map(len, bases)) + size**2 * np.arange(len(groups))
            bases.append(vectors.transpose(0, 2, 1).ravel())
    return Blocks(curvature, np.concatenate(bases), offsets)


def _gain(diagonal: Array) -> Array:
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))


def _stacked(hessian: Any, index: Array) -> Array:
    """Return the block of each row of ``index``, with shape (groups, size, size)."""
    if isinstance(hessian, GramHessian):
        return hessian.matrix[index[..., None], index[:, None]]
    features, shift = hessian.features, hessian.shift[index]
    if not sparse.issparse(features):
        products = np.array([part @ part.T for part in map(features.__getitem__, index)])
        return products - shift[..., None] * shift[:, None]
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
    gain[members, 0] = _gain(hessian.diagonal[members])
    vector = np.random.default_rng(0).random(gain.shape)
    for _ in range(20):
        vector = gain * hessian.times(gain * vector / (np.linalg.norm(vector) or 1.0))
    return max(float(np.linalg.norm(vector)), 1.0)
