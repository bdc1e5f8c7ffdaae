"""The choice between the exact active set and first-order steps, for separable penalties."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.penalties.separable import Separable
from hoerl.solvers.active_set import ActiveSet
from hoerl.solvers.hessians import ColumnHessian, GramHessian
from hoerl.solvers.quadratic import Minimizer, Quadratic, load

_REFACTORING = 3e6  # operations that a ridge term may cost by changing the factor, at each lam
_ONE_FACTORING = 6e8  # and where there is one lam, which has no products to share
_LARGEST_EXACT = 4000  # features
_WORTH_SPLITTING = 1000  # features
_BATCH = 24  # values of lam
_PATIENCE, _TRIES = 150, 160  # products between exact solves, and how many times


class SeparableMinimizer(Minimizer):
    """Exact where a Gram matrix is at hand and its factor carries over from one lam to the next."""

    regularizer: Separable

    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        outputs, size = start.shape[1], self.hessian.size
        cost = outputs * size**3 / 3 if self.regularizer.l2.any() else 0
        cheap = cost <= (_REFACTORING if len(lams) > 2 else _ONE_FACTORING)
        path = np.empty((len(lams), *start.shape))
        for k in range(outputs):
            if cheap and isinstance(self.hessian, GramHessian):
                path[..., k] = self._active_set.solve(quadratic.linear[:, k], lams, start[:, k])
            else:
                one = replace(quadratic, linear=quadratic.linear[:, k : k + 1])
                descend = partial(self._descend, one, start[:, k], tolerance / outputs)
                # Two stretches, whatever the number of threads, so that results never differ.
                split = self._is_sparse and len(lams) > 1 and size > _WORTH_SPLITTING
                stretches = np.array_split(lams, 2) if split else [lams]
                path[..., k] = np.concatenate(thread_map(descend, stretches))
        return path

    @cached_property
    def _active_set(self) -> ActiveSet:
        return ActiveSet(self.hessian.block(np.arange(self.hessian.size)), self.regularizer)

    @property
    def _is_sparse(self) -> bool:
        return isinstance(self.hessian, ColumnHessian) and sparse.issparse(self.hessian.features)

    @cached_property
    def _first_order(self) -> Any:
        code = "coordinate:CoordinateDescent" if self._is_sparse else "conjugate:ConjugateGradients"
        return load(code)(self.hessian, self.regularizer)

    def _descend(self, quadratic: Quadratic, start: Array, tolerance: float, lams: Array) -> Array:
        path = np.empty((len(lams), len(start)))
        count = len(lams) if self._is_sparse else -(-len(lams) // _BATCH)
        for batch in np.array_split(np.arange(len(lams)), count):
            i = batch[0]
            path[batch] = path[i - 1] if i else start
            if i >= 2 and 0 < lams[i - 1] - lams[i] < 2 * (lams[i - 2] - lams[i - 1]):
                ahead = (lams[batch] - lams[i - 1]) / (lams[i - 1] - lams[i - 2])
                guess = path[i - 1] + np.outer(ahead, path[i - 1] - path[i - 2])
                path[batch] = np.where(guess * path[i - 1] > 0, guess, 0.0)
            for _ in range(_TRIES):
                path[batch], done = self._first_order.solve(
                    quadratic, lams[batch], path[batch], tolerance, _PATIENCE
                )
                batch = batch[~done]
                for i in batch:
                    path[i] = self._exact(quadratic, lams[i], path[i])
                if not len(batch) or self._all_exact:
                    break
        return path

    @property
    def _all_exact(self) -> bool:
        return isinstance(self.hessian, GramHessian) and self.hessian.size <= _LARGEST_EXACT

    def _exact(self, quadratic: Quadratic, lam: float, coef: Array) -> Array:
        """Get past the ill conditioning that stalls first-order steps."""
        linear, lams = quadratic.linear[:, 0], np.array([lam])
        if self._all_exact:
            return self._active_set.solve(linear, lams, coef)[0]
        used = np.flatnonzero((coef != 0) | self.regularizer.required)
        if len(used) <= _LARGEST_EXACT:
            exact = ActiveSet(self.hessian.block(used), self.regularizer.take(used))
            coef[used] = exact.solve(linear[used], lams, coef[used])[0]
        return coef
