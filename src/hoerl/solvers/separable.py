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
from hoerl.solvers.quadratic import Earlier, Minimizer, Quadratic, load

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
        if self._is_exact(len(lams), start.shape[1]):
            pairs = zip(quadratic.linear.T, start.T, strict=True)
            return np.stack([self._active_set.solve(c, lams, b) for c, b in pairs], axis=2)
        return self.resume(quadratic, lams, start, tolerance, None)[0]

    def resume(
        self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float, earlier: Earlier
    ) -> tuple[Array, Array, Array]:
        outputs = start.shape[1]
        if self._is_exact(len(lams), outputs):
            return super().resume(quadratic, lams, start, tolerance, earlier)
        # Two stretches, whatever the number of threads, so that results never differ.
        split = self.alone and self._is_sparse and self.hessian.size > _WORTH_SPLITTING
        stretches = np.array_split(lams, min(2, len(lams))) if split else [lams]
        coef, descent = np.empty((2, len(lams), *start.shape))
        for k in range(outputs):
            one = replace(quadratic, linear=quadratic.linear[:, k : k + 1])
            known = earlier and (earlier[0], earlier[1][..., k])
            descend = partial(self._descend, one, start[:, k], known, tolerance / outputs)
            coef[..., k], descent[..., k] = np.concatenate(thread_map(descend, stretches), axis=1)
        return coef, *quadratic.certify(self.regularizer, coef, lams, descent)

    def _is_exact(self, values: int, outputs: int) -> bool:
        cost = outputs * self.hessian.size**3 / 3 if self.regularizer.l2.any() else 0
        allowed = _REFACTORING if values > 2 else _ONE_FACTORING
        return cost <= allowed and isinstance(self.hessian, GramHessian)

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

    def _descend(
        self, quadratic: Quadratic, start: Array, earlier: Earlier, tolerance: float, lams: Array
    ) -> Array:
        """Return the (L, m) minimizers, followed by the descents there."""
        path, descent = fits = np.empty((2, len(lams), len(start)))
        count = len(lams) if self._is_sparse else -(-len(lams) // _BATCH)
        for batch in np.array_split(np.arange(len(lams)), count):
            done = batch[0]
            path[batch] = path[done - 1] if done else start
            if done > 1:
                _foretell(lams[:done], path[:done], lams[batch], path[done:])
            elif earlier and not done:
                _foretell(*earlier, lams[batch], path)
            for _ in range(_TRIES):
                starts = path[batch]
                path[batch], descent[batch], reached = self._first_order.solve(
                    quadratic, lams[batch], starts, tolerance, self._patience(starts[0])
                )
                if not len(batch := batch[~reached]):
                    break
                for i, before in zip(batch, starts[~reached], strict=True):
                    path[i] = self._exact(quadratic, lams[i], before, path[i])
                descent[batch] = quadratic.descent(path[batch, :, None])[..., 0]
                if self._all_exact:
                    break
        return fits

    def _patience(self, coef: Array) -> int:
        """Return how many steps cost as much as the exact solve that they may spare."""
        if not (isinstance(self.hessian, ColumnHessian) and self._is_sparse):
            return _PATIENCE
        used = min(int(np.count_nonzero(coef)), _LARGEST_EXACT)
        return _PATIENCE + int(used**3 / (500 * self.hessian.features.nnz + 2e6))

    @property
    def _all_exact(self) -> bool:
        return isinstance(self.hessian, GramHessian) and self.hessian.size <= _LARGEST_EXACT

    def _exact(self, quadratic: Quadratic, lam: float, before: Array, coef: Array) -> Array:
        """Get past the ill conditioning that stalls first-order steps."""
        linear, lams = quadratic.linear[:, 0], np.array([lam])
        # Stalled steps can leave many small coefficients, which the factor would drop one by one.
        start = before if np.count_nonzero(coef) > 1.5 * np.count_nonzero(before) else coef
        if self._all_exact:
            return self._active_set.solve(linear, lams, start)[0]
        used = np.flatnonzero((coef != 0) | (start != 0) | self.regularizer.required)
        if len(used) <= _LARGEST_EXACT:
            exact = ActiveSet(self.hessian.block(used), self.regularizer.take(used))
            coef[used] = exact.solve(linear[used], lams, start[used])[0]
        return coef


def _foretell(known: Array, fits: Array, lams: Array, guesses: Array) -> None:
    """Guess from the fits at ``known`` values, where ``lams`` are among them or follow closely."""
    repeated = np.count_nonzero(lams >= known[-1])
    if repeated > len(known) or (lams[:repeated] != known[len(known) - repeated :]).any():
        return
    guesses[:repeated], rest = fits[len(known) - repeated :], lams[repeated:]
    if len(rest) and len(known) > 1 and known[-1] - rest[0] < 2 * (known[-2] - known[-1]):
        ahead = (rest - known[-1]) / (known[-1] - known[-2])
        guess = fits[-1] + np.outer(ahead, fits[-1] - fits[-2])
        guesses[repeated : len(lams)] = np.where(guess * fits[-1] > 0, guess, 0.0)
