"""The steps of Newton's method for a smooth loss under the group lasso."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.penalties.grouped import Grouped
from hoerl.solvers.groups.blocks import Blocks
from hoerl.solvers.groups.descent import Descent
from hoerl.solvers.hessians import Hessian
from hoerl.solvers.newton.steps import Stepper
from hoerl.solvers.quadratic import Quadratic

_SWEEPS = 50  # in operations for each number that is swept
_ATTEMPTS = 3
_LEEWAY = 2.5  # the loss asks for less than a third of the gap that it needs


class GroupSteps(Stepper):
    """All values of ``lam`` share the blocks, and the loss is left to certify each step."""

    def __init__(self, hessian: Hessian, penalty: Grouped, null: float) -> None:
        self.hessian, self.null = hessian, null
        blocks = Blocks(hessian, penalty, brief=True)
        typical = Quadratic(hessian, np.zeros((hessian.size, 1)), null)
        self.descents = [Descent(typical, penalty, blocks) for _ in range(2)]
        self.reach = typical.reach
        self.work = _SWEEPS * hessian.size * blocks.width

    def step(
        self, coef: Array, gradient: Array, lams: Array, starts: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        curved = self.hessian.times(np.concatenate([coef, starts]).T).T[..., None]
        linear, first = curved[: len(lams)] - gradient[..., None], self.descents[0]
        constants = self.null + np.abs(np.einsum("lsk,ls->l", linear, starts)) / 2
        fits = first.fits(starts[..., None], linear - curved[len(lams) :])

        def improve(lane: int) -> None:
            for i in pending[lane::2]:
                quadratic = Quadratic(self.hessian, linear[i], constants[i])
                self.descents[lane].improve(quadratic, lams[i], fits[i], tolerances[i], shares[i])

        pending, shares = np.arange(len(lams)), np.ones(len(lams))
        for _ in range(_ATTEMPTS):
            thread_map(improve, range(min(len(pending), 2)), self.work * len(pending))
            found, descent = first.restored(fits[:, 0]), first.restored(fits[:, 1])
            # The sweeps only estimate the gap, and steps that stop short would stall above tol.
            shrink, slack = first.penalty.slack(found, descent, lams, self.reach, self.null)
            gaps = (1 - shrink) ** 2 * self.null + slack
            pending = np.flatnonzero(gaps > _LEEWAY * tolerances)
            if not len(pending):
                break
            shares[pending] *= tolerances[pending] / gaps[pending] / 2
        return found[..., 0], -descent[..., 0]
