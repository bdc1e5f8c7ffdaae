"""Systems with a large factor, whose levels share no rows and are eliminated one by one.

The matrix is a diagonal of small blocks, one for each level, with a border of shared coordinates.
Solving it and choosing its smoothing take time linear in the levels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import Array
from hoerl.solvers.smoothing.systems import DensePosterior, DenseSystem


@dataclass(kw_only=True)
class LevelSystem(DenseSystem):
    """Row l of ``own`` lists the coordinates of level l, all of them penalized."""

    own: Array

    @cached_property
    def shared(self) -> Array:
        return np.setdiff1d(np.arange(len(self.gram)), self.own)

    def factored(self, diagonal: Array, lams: Array, ridge: Array) -> DensePosterior:
        own, shared = self.own, self.shared
        blocks = self.gram[own[:, :, None], own[:, None]]
        np.einsum("laa->la", blocks)[:] = diagonal[own]
        roots = np.linalg.cholesky(blocks)
        inverse_roots = np.linalg.inv(roots)
        border = inverse_roots @ self.gram[own[:, :, None], shared]
        flat = border.reshape(own.size, len(shared))
        complement = self.gram[np.ix_(shared, shared)]
        np.fill_diagonal(complement, diagonal[shared])
        factor = np.linalg.cholesky(complement - flat.T @ flat)
        # The columns of `spread` are the shared directions, each with unit posterior variance.
        spread = np.zeros((len(diagonal), len(shared)))
        if len(shared):
            spread[shared] = lapack.dtrtri(factor, lower=True)[0].T
        spread[own] = -inverse_roots.mT @ (flat @ spread[shared]).reshape(border.shape)
        pivots = np.append(np.einsum("laa->la", roots), factor.diagonal())
        return LevelPosterior.of(self, lams, ridge, pivots, spread, inverse_roots)


@dataclass
class LevelPosterior(DensePosterior):
    """The inverse is ``factor`` factor', plus R'R in each level for its R in ``inverse_roots``."""

    inverse_roots: Array

    def divide(self, right: Array) -> Array:
        own, roots = self.system.own, self.inverse_roots
        result = self.factor @ (self.factor.T @ right)
        mine = right[own]
        result[own] += (roots.mT @ (roots @ np.atleast_3d(mine))).reshape(mine.shape)
        return result

    @cached_property
    def inverse(self) -> Array:
        own, whole = self.system.own, self.factor @ self.factor.T
        whole[own[:, :, None], own[:, None]] += self.inverse_roots.mT @ self.inverse_roots
        return whole

    @property
    def variances(self) -> Array:
        variances = np.einsum("qm,qm->q", self.factor, self.factor)
        variances[self.system.own] += np.square(self.inverse_roots).sum(axis=1)
        return variances

    def overlaps(self) -> Array:
        own, shared, members = self.system.own, self.system.shared, self.system.members
        root = np.sqrt(self.ridge)
        spread, flat = self.factor * root[:, None], own.ravel()
        edge = np.square(spread @ spread[shared].T) @ members[shared]
        total = members.T @ edge + edge[flat].T @ members[flat]
        # Between levels only the shared directions tie coordinates together.
        parts = np.flatnonzero(members[flat].any(axis=0))
        pieces = (spread[flat[members[flat, part] > 0]] for part in parts)
        grams = np.array([(piece.T @ piece).ravel() for piece in pieces])
        total[np.ix_(parts, parts)] += grams @ grams.T
        scaled = self.inverse_roots * root[own][:, None]
        blocks = scaled.mT @ scaled
        within = blocks * (blocks + 2 * spread[own] @ spread[own].mT)
        return total + members[flat].T @ (within @ members[own]).reshape(len(flat), -1)
