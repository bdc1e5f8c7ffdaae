"""The exact search on columns so nearly collinear that their Gram matrix cannot tell them apart.

It works by orthogonal projections of the rows' triangular factor, and is far slower than the
search on the Gram matrix, whose models it starts from.
"""

import time

import numpy as np
from scipy.linalg import lapack

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.design.rows import Block
from hoerl.solvers.gram_rows import GramRows, independent
from hoerl.solvers.problem import Problem
from hoerl.solvers.subsets.stepwise import Leaders
from hoerl.solvers.triangle import triangle

_BLURRED = 1e-9  # a share of a column's variance of which the Gram matrix has under seven digits
_EXACT = 1e-9  # the share of its standard deviation that is left of a truly collinear column
_CALL = 3e4  # the arithmetic that would take as long as one node's Python


def nearly_collinear(problem: Problem, gram: GramRows, gain: Array, columns: Array) -> bool:
    """Say whether some ``columns`` that the Gram matrix shows as dependent differ in the rows."""
    if len(columns) < 2:
        return False
    matrix, gain = gram.block(columns, columns), gain[columns]
    kept, factor = independent(matrix, _BLURRED)
    if len(kept) in (0, np.count_nonzero(gain)):
        return False
    rest = np.setdiff1d(np.flatnonzero(gain), kept)
    # On wide data every column depends on the others, so twins are tested apart.
    twins = np.abs(matrix[:, rest]) > 1 - _BLURRED
    twins[rest, np.arange(len(rest))] = False
    paired = np.flatnonzero(twins.any(axis=0))
    twin, tested = twins[:, paired].argmax(axis=0), np.append(rest, rest[paired])
    relations = np.zeros((len(columns), len(tested)))
    relations[kept, : len(rest)] = lapack.dpotrs(factor, matrix[np.ix_(kept, rest)])[0]
    relations[twin, len(rest) + np.arange(len(paired))] = matrix[twin, rest[paired]]
    relations[tested, np.arange(len(tested))] = -1
    relations *= gain[:, None] / np.linalg.norm(relations, axis=0)
    level, held_out = problem.scaling.center[columns] @ relations, problem.held_out

    def squares(block: Block) -> Array:
        design = block.design if len(columns) == gram.p else block.design.take(columns)
        return block.training_weights(held_out) @ (design.times(relations) - level) ** 2

    left = problem.rows.sum_in_pieces(squares, len(tested)) / problem.spread.weight
    return bool(left.max() > _EXACT**2)


def root_of(problem: Problem, gain: Array, columns: Array) -> Array:
    """Return a factor of the standardized [X, y], with zeros for all but some ``columns``."""
    factor = triangle(problem, columns)
    root = np.zeros((len(factor), problem.features + 1))
    root[:, np.append(columns, -1)] = factor * np.append(gain[columns], 1)
    return root


class OrthogonalSearch:
    """Branch and bound on ``root``, a factor of the standardized features and the response."""

    def __init__(self, root: Array, starts: Array, leaders: Leaders) -> None:
        self.root, self.starts, self.widths, self.leaders = root, starts, np.diff(starts), leaders
        self.slack = 1e-13 * root[:, -1] @ root[:, -1]

    def fit(self, member: Array) -> tuple[Array, int, float]:
        """Return the shortest coefficients that fit a model, with its rank and error."""
        used, response = np.append(np.repeat(member, self.widths), False), self.root[:, -1]
        coef = np.zeros(len(used))
        coef[used], _, rank, _ = np.linalg.lstsq(self.root[:, used], response, _EXACT)
        residual = response - self.root @ coef
        return coef[:-1], int(rank), float(residual @ residual)

    def run(self, sizes: Array, deadline: float, budget: float) -> None:
        """Improve the leaders of some sizes while the ``budget`` lasts, and bound them anew."""
        leaders, forced = self.leaders, self.leaders.member[0]
        self.deadline, self.budget = deadline, budget
        # Sizes that are not wanted cannot be beaten.
        leaders.error[:] = -np.inf
        leaders.error[sizes] = [self.fit(member)[2] for member in leaders.member[sizes]]
        free = np.flatnonzero(~forced)
        units = free[np.argsort(leaders.member[:, free].sum(axis=0), kind="stable")]
        columns = [np.arange(self.starts[unit], self.starts[unit + 1]) for unit in units]
        fixed = np.flatnonzero(np.repeat(forced, self.widths))
        rest = _beyond(self.root[:, fixed], self.root[:, np.concatenate([*columns, [-1]])])
        self.units, self.ends = units, np.append(0, self.widths[units].cumsum())
        unsearched = self._visit(rest, len(units), forced, 1)
        trivial = np.isin(np.arange(len(leaders.error)), (0, len(units)))
        leaders.bound[:] = np.minimum(leaders.error, np.where(trivial, np.inf, unsearched))

    def _visit(self, matrix: Array, count: int, member: Array, size: int) -> float:
        """Add each of the first ``count`` units, the last first, and then those before it.

        Return a bound on the models that were left unsearched.
        """
        checkpoint()
        errors, factor = self.leaders.error, np.asarray(np.linalg.qr(matrix, mode="r"))
        self.budget -= _CALL + matrix.size * len(factor) / 4
        nested = np.append(np.cumsum(factor[::-1, -1] ** 2)[::-1], 0.0)
        for position in reversed(range(count)):
            start, end = self.ends[position : position + 2]
            bound = float(nested[min(end, len(factor))])
            if not (bound < errors[size : size + position + 1] - self.slack).any():
                break
            self.budget -= _CALL
            if self.budget <= 0 or time.monotonic() >= self.deadline:
                return bound
            needed = start if size + 1 < len(errors) else 0
            rest = _beyond(factor[:, start:end], np.hstack([factor[:, :needed], factor[:, -1:]]))
            grown, error = member.copy(), float(rest[:, -1] @ rest[:, -1])
            grown[self.units[position]] = True
            # Projections one at a time can keep a direction that the whole model cannot resolve.
            beaten = errors[size] - self.slack
            if error < beaten and (error := self.fit(grown)[2]) < beaten:
                errors[size], self.leaders.member[size] = error, grown
            if needed and self._visit(rest, position, grown, size + 1) < np.inf:
                return bound
        return np.inf


def _beyond(columns: Array, others: Array) -> Array:
    """Return the residuals of ``others`` on some columns."""
    basis, singular, _ = np.linalg.svd(columns, full_matrices=False)
    basis = basis[:, singular > _EXACT]
    return others - basis @ (basis.T @ others)
