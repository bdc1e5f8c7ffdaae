"""The choice between the exact active set and coordinate descent, for separable penalties."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.penalties.separable import Separable
from hoerl.solvers.active_set import ActiveSet
from hoerl.solvers.hessians import GramHessian
from hoerl.solvers.quadratic import Minimizer, Quadratic

if TYPE_CHECKING:
    from hoerl.solvers.coordinate import CoordinateDescent

_REFACTORING = 6e8  # operations that a ridge term may cost by changing the factor at each lam
_LARGEST_EXACT = 4000  # features
_WORTH_SPLITTING = 1000  # features
_PATIENCE, _LAST_RESORT = 12, 2000  # rounds of coordinate descent


class SeparableMinimizer(Minimizer):
    """Exact where a Gram matrix is at hand and its factor carries over from one lam to the next."""

    regularizer: Separable

    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        outputs = start.shape[1]
        refactorings = len(lams) * outputs if self.regularizer.l2.any() else 0
        cheap = refactorings * self.hessian.size**3 / 3 <= _REFACTORING
        path = np.empty((len(lams), *start.shape))
        for k in range(outputs):
            if cheap and isinstance(self.hessian, GramHessian):
                path[..., k] = self._active_set.solve(quadratic.linear[:, k], lams, start[:, k])
            else:
                one = replace(quadratic, linear=quadratic.linear[:, k : k + 1])
                descend = partial(self._descend, one, start[:, k], tolerance / outputs)
                # Two stretches, whatever the number of threads, so that results never differ.
                large = len(lams) > 1 and self.hessian.size > _WORTH_SPLITTING
                stretches = np.array_split(lams, 2) if large else [lams]
                path[..., k] = np.concatenate(thread_map(descend, stretches))
        return path

    @cached_property
    def _active_set(self) -> ActiveSet:
        return ActiveSet(self.hessian.block(np.arange(self.hessian.size)), self.regularizer)

    @cached_property
    def _coordinate_descent(self) -> "CoordinateDescent":
        from hoerl.solvers.coordinate import CoordinateDescent

        return CoordinateDescent(self.hessian, self.regularizer)

    def _descend(self, quadratic: Quadratic, coef: Array, tolerance: float, lams: Array) -> Array:
        path = np.empty((len(lams), len(coef)))
        for i, lam in enumerate(lams):
            if i >= 2 and 0 < lams[i - 1] - lam < 2 * (lams[i - 2] - lams[i - 1]):
                ahead = (lam - lams[i - 1]) / (lams[i - 1] - lams[i - 2])
                guess = coef + ahead * (coef - path[i - 2])
                coef = np.where(guess * coef > 0, guess, 0.0)
            for _ in range(_LAST_RESORT // _PATIENCE):
                coef, done = self._coordinate_descent.solve(
                    quadratic, lam, coef, tolerance, _PATIENCE
                )
                if done:
                    break
                coef = self._exact_on_support(quadratic, lam, coef)
            path[i] = coef
        return path

    def _exact_on_support(self, quadratic: Quadratic, lam: float, coef: Array) -> Array:
        """Get past the ill conditioning that stalls first-order steps."""
        used = np.flatnonzero((coef != 0) | self.regularizer.required)
        if len(used) <= _LARGEST_EXACT:
            exact = ActiveSet(self.hessian.block(used), self.regularizer.take(used))
            coef[used] = exact.solve(quadratic.linear[used, 0], np.array([lam]), coef[used])[0]
        return coef
