"""What the exact Hessian says of finished fits: left-out predictions, and degrees of freedom.

Leaving out row i moves its f by about (I - H_i C_i)⁻¹ H_i g_i, one Newton step from the fit to all
rows. g_i and C_i are the derivatives of the row's loss, and H_i = x_i' (Hessian)⁻¹ x_i over the
coefficients that are free to move. H_i costs a Gram matrix at each ``lam``, so on large data it is
computed at some *nodes* and interpolated between them.
"""

from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.design.rows import Block
from hoerl.losses.smooth import DifferentiableLoss
from hoerl.penalties.separable import Separable
from hoerl.solvers.newton.anchors import Anchor
from hoerl.solvers.newton.objective import Objective
from hoerl.solvers.newton.passes import grams
from hoerl.solvers.newton.steps import cholesky, inverted
from hoerl.solvers.problem import Solution

LARGEST_EXACT = 12_000  # coefficients in one Hessian

_EXACT_WORK = 5e9  # operations on Gram matrices, within which every lam is a node
_LEAST_NODES = 12


@dataclass
class Curvature:
    """The exact Hessian of the summed objective at one fit.

    Attributes
    ----------
    anchor : Anchor
    root : ndarray
        R for which R'R is the inverse, in the K intercepts and then the anchor's variables.
    df : float
        The trace of the hat matrix, without the intercepts.
    """

    anchor: Anchor
    root: Array
    df: float

    @classmethod
    def of(cls, objective: Objective, anchor: Anchor, gram: Array, ridge: Array) -> "Curvature":
        """Factorize an anchor's Gram matrix plus a ``ridge`` on its variables."""
        count = len(anchor.level)
        first, root = 0 if objective.has_intercept else count, np.zeros(gram.shape)
        if objective.loss.shift_invariant:  # no gradient pulls along the flat direction
            gram[:count, :count] += gram[:count, :count].trace() / count**2
        if first < len(gram):
            added = np.append(np.zeros(count), ridge)[first:]
            root[first:, first:] = inverted(cholesky(gram[first:, first:], added))
        lost = ridge @ np.einsum("ij,ij->j", root, root)[count:]
        return cls(anchor, root, len(ridge) - float(lost))

    def responses(self, loss: DifferentiableLoss, block: Block) -> Array:
        """Return (I - H C)⁻¹ H for each row, with shape (n, K, K)."""
        count, outputs = len(self.anchor.level), self.anchor.outputs
        reach = np.empty((len(block), count, count))
        for rows in row_blocks(len(block), count * len(outputs)):
            checkpoint()
            x = self.anchor.columns(block.design, rows)
            owns = [outputs == k for k in range(count)] if count > 1 else [slice(None)]
            whitened = np.array([x[:, own] @ self.root[:, own].T for own in owns])
            reach[rows] = np.einsum("kns,lns->nkl", whitened, whitened)
        hat = reach @ self.anchor.hessian(loss, block).by_row()
        if count == 1:
            return reach / np.maximum(1 - hat, 1e-8)
        return np.linalg.solve(np.eye(count) * (1 + 1e-8) - hat, reach)


class Influence:
    """The curvatures along a path with a separable penalty."""

    def __init__(self, null: Objective, solution: Solution) -> None:
        problem, self.solution = null.problem, solution
        self.loss = cast(DifferentiableLoss, problem.loss)
        objective = null.on(solution.columns)
        moving, l2 = _moving(objective, solution)
        self.counts = counts = moving.sum(axis=1)
        if counts.max() > LARGEST_EXACT:
            raise ValueError(
                f"This tuning needs a Hessian of {counts.max():,} coefficients, and the limit is "
                f"{LARGEST_EXACT:,}. Use tuning='cv'."
            )
        work = np.mean(counts**2.0 * (problem.rows.shape[0] + counts)) + 1
        nodes = int(min(max(_EXACT_WORK / work, _LEAST_NODES), len(counts)))
        # Leverage grows with the coefficients in use, and as a ridge term lets go of them.
        self.place = np.log1p(np.maximum.accumulate(counts)) + np.linspace(0, 1, len(counts))
        spaced = np.linspace(0, len(counts) - 1, nodes).round().astype(np.intp)
        self.nodes = np.unique(spaced)
        coef = solution.at(self.nodes).coef_on(np.arange(problem.features))
        variables = (
            solution.columns[:, None] * problem.outputs + np.arange(problem.outputs)
        ).ravel()
        center = problem.scaling.center
        anchors = [
            Anchor(own, solution.intercept[i], variables[moving[i]], center, 0, problem.held_out)
            for i, own in zip(self.nodes, coef, strict=True)
        ]
        ridges = [objective.weight * solution.lam[i] * l2[moving[i]] for i in self.nodes]
        parts = zip(anchors, grams(problem.rows, self.loss, anchors), ridges, strict=True)
        self.curvatures = thread_map(lambda part: Curvature.of(objective, *part), parts, work)

    def df(self) -> Array:
        """Return the trace of the hat matrix at each ``lam``."""
        kept = [(one.df + 1e-12) / (len(one.anchor.variables) + 1e-12) for one in self.curvatures]
        logs = np.interp(self.place, self.place[self.nodes], np.log(np.maximum(kept, 1e-12)))
        return self.counts * np.exp(logs)

    def left_out(self, block: Block) -> Array:
        """Return each row's f had it been left out, with shape (L, n, K)."""
        f = self.solution.predict(block)
        gradient = self.loss.totals(block.y, f, block.weights).gradient
        responses = map(partial(Curvature.responses, loss=self.loss, block=block), self.curvatures)
        later = next(responses)
        f[0] += np.einsum("nkl,nl->nk", later, gradient[0])
        for first, last, response in zip(self.nodes, self.nodes[1:], responses, strict=False):
            earlier, later, own = later, response, slice(first + 1, last + 1)
            share = (self.place[own] - self.place[first]) / (self.place[last] - self.place[first])
            f[own] += _between(earlier, later, share[:, None, None], gradient[own])
        return f


def _moving(objective: Objective, solution: Solution) -> tuple[Array, Array]:
    """Mark the (L, m K) coefficients that are free to move; return their ridge in raw units too."""
    if not len(solution.columns):
        return np.zeros((len(solution.lam), 0), dtype=bool), np.zeros(0)
    penalty = objective.regularizer
    assert isinstance(penalty, Separable)
    scale = np.repeat(objective.scaling.scale, objective.problem.outputs)
    coef = solution.coef.reshape(len(solution.lam), -1) * scale
    bounded = np.isclose(coef, penalty.lower, atol=0) | np.isclose(coef, penalty.upper, atol=0)
    return (coef != 0) & ~bounded, penalty.l2 * scale**2


def _between(earlier: Array, later: Array, share: Array, gradient: Array) -> Array:
    """Apply a blend of two responses: geometric in their size, and linear in their shape."""
    ends = np.array([earlier, later])
    sizes = np.maximum(np.einsum("enkk->en", ends), 1e-300)[..., None]
    moves = np.einsum("enkl,bnl->ebnk", ends / sizes[..., None], gradient)
    size = np.exp(np.log(sizes[0]) * (1 - share) + np.log(sizes[1]) * share)
    return size * (moves[0] * (1 - share) + moves[1] * share)
