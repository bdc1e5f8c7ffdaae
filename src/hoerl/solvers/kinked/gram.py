"""Ridge on many columns, as the kernel machine of their linear kernel."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.penalties.separable import Separable
from hoerl.solvers.kinked.dual import DualFit
from hoerl.solvers.kinked.task import Answer, Method, Task


class LinearKernel(Method):
    """Minimize a kinked loss plus ``lam * sum(l2 b²) / 2``, for ``lam > 0``, on the rows' Gram."""

    name = "dual"

    def __init__(self, task: Task, coef: Array, dual: Array) -> None:
        assert isinstance(task.penalty, Separable)
        self.task, l2 = task, task.penalty.l2
        self.compliance = np.append(1 / np.where(l2 > 0, l2, np.inf), 0.0)
        self.free = np.append(np.flatnonzero(l2 == 0), -1)
        gram = task.features.outer(np.sqrt(self.compliance))
        self.fit = DualFit(gram, task.kinks, task.features.take(self.free[:-1]).dense(), task.tol)

    def minimize(self, lam: float, columns: Array) -> Answer:
        weights, free_coef, *_ = self.fit.solve(lam)
        coef = self.compliance * self.task.features.transpose_times(weights)
        coef[self.free] = free_coef
        return coef, self.task.kinks.target - self.task.features.times(coef), lam * weights
