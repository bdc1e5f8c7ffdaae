"""Partial Cholesky factors of Gram matrices, whose pivots are landmarks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint

NEGLIGIBLE = 1e-12  # what is left of a row below this share of k(x, x) is rounding
_BATCH = 128
_WORST_PIVOT = 0.02  # within a batch, relative to its best: the rest wait for another draw
_TIE = 1e-6  # so that their order, and not rounding, decides between equal pivots


@dataclass
class Factor:
    """G ≈ features @ features.T, exactly so in the rows and columns of the pivots.

    Attributes
    ----------
    pivots : ndarray of shape (r,)
    features : ndarray of shape (n, r)
        Lower triangular in the rows ``pivots``.
    residual : ndarray of shape (n,)
        What is left of the diagonal of G.
    """

    pivots: Array
    features: Array
    residual: Array

    def whitener(self) -> Array:
        """Return the upper triangular W for which features = G[:, pivots] @ W."""
        if not self.features.any():
            return np.ones((1, 1))
        return linalg.lapack.dtrtri(np.tril(self.features[self.pivots]).T, overwrite_c=True)[0]


def pivoted_cholesky(gram: Array) -> Factor:
    """Factor a Gram matrix up to its numerical rank.

    Rows are scaled to a unit diagonal first, so that large ones do not hide small ones.
    """
    n = len(gram)
    size = np.sqrt(np.maximum(gram.diagonal(), 0.0))
    gain = np.divide(1, size, out=np.zeros(n), where=size > 0)
    unit = gram * gain
    unit *= gain[:, None]
    upper, order, rank, _ = linalg.lapack.dpstrf(unit.T, tol=NEGLIGIBLE, overwrite_a=True)
    if not rank:
        return _nothing(n)
    order = order - 1
    features = np.empty((n, rank))
    features[order] = np.triu(upper[:rank]).T
    features *= size[:, None]
    return Factor(order[:rank], features, np.zeros(n))


def randomly_pivoted(
    rows_of: Callable[[Array], Array], diagonal: Array, weights: Array, rank: int, seed: int
) -> Factor:
    """Factor a Gram matrix up to ``rank``, reading only the rows of the pivots.

    Pivots are drawn in proportion to what is left of their diagonal, so they go where the data is
    both dense and not yet covered. A batch is drawn at a time, for the sake of matrix products.
    """
    n, random = len(diagonal), np.random.default_rng(seed)
    rank = min(max(rank, 1), n)
    by_pivot, pivots, residual = np.empty((rank, n)), np.empty(rank, np.intp), diagonal.copy()
    done = 0
    while done < rank:
        checkpoint()
        residual[residual <= NEGLIGIBLE * diagonal] = 0.0
        chance = weights * residual
        if not chance.any():
            break
        draws = min(_BATCH, 16 + done, 8 + rank - done)
        drawn = np.unique(random.choice(n, draws, p=chance / chance.sum()))
        left = rows_of(drawn) - by_pivot[:done, drawn].T @ by_pivot[:done]
        residual[drawn] = own = left[np.arange(len(drawn)), drawn]
        if own.max() <= 0:
            continue
        tilt = 1 - _TIE * np.arange(len(drawn))
        tilted = left[:, drawn] * np.outer(tilt, tilt)
        upper, order, count, _ = linalg.lapack.dpstrf(tilted, tol=_WORST_PIVOT * own.max())
        count = min(count, rank - done)
        kept = order[:count] - 1
        new = by_pivot[done : done + count]
        np.matmul(np.linalg.inv(np.triu(upper[:count, :count]) / tilt[kept]).T, left[kept], out=new)
        pivots[done : done + count] = drawn[kept]
        residual -= np.einsum("ij,ij->j", new, new)
        residual[drawn[kept]] = 0.0
        done += count
    residual[residual <= NEGLIGIBLE * diagonal] = 0.0
    return Factor(pivots[:done], by_pivot[:done].T, residual) if done else _nothing(n)


def _nothing(n: int) -> Factor:
    """Return the factor of a zero matrix, with one feature of zeros for solvers to work on."""
    return Factor(np.zeros(1, np.intp), np.zeros((n, 1)), np.zeros(n))
