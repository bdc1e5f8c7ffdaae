"""Newton's method at a few neighbouring values of ``lam`` at once, on one model.

A Hessian costs as much as dozens of gradients, so it is kept while it serves, and Anderson mixing
makes up for its errors: the step is taken from the combination of recent trials in which the
model's errors cancel best. A trial that raises the objective is retried plainly, then shortened,
and then the model is rebuilt with damping, which ends in damped Newton steps when nothing else works.
"""

from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import EPS, Array
from hoerl.solvers.newton.models import Model
from hoerl.solvers.newton.objective import Evaluation, Objective, flat

LEAST_DAMPING = 1e-10

_MEMORY = 6
_MOST_ROUNDS = 400
_PATIENCE = 40  # rounds that neither lower the objective nor the gap
_NEARLY_ENTERS = 0.85
_SMALL = 2e5  # entries of a design on which extra digits cost nothing


@dataclass
class Wish:
    """What a new model should be like."""

    point: Array
    variables: Array
    damping: float


def candidates(objective: Objective, points: Array, gradient: Array, lams: Array) -> Array:
    """Return the coefficients that are in use at some points, or may be after a step."""
    size = flat(points).shape[1]
    if size <= 32 or not lams.all():
        return np.arange(size)
    regularizer = objective.regularizer
    chosen = flat(points).any(axis=(0, 2)) | regularizer.required
    urge = np.where(chosen, 0, (objective.entry(gradient) / lams[:, None]).max(axis=0))
    room = min(int((urge > _NEARLY_ENTERS).sum()) + 8, 200 + int(chosen.sum()))
    chosen[np.argsort(-urge)[:room]] = True
    chosen = regularizer.completed(chosen)
    return np.arange(size) if chosen.mean() > 0.85 else np.flatnonzero(chosen)


def gram_price(objective: Objective, size: int) -> float:
    """Return the cost of a model of ``size`` variables, in evaluations of one point."""
    n, outputs = objective.problem.rows.shape[0], objective.problem.outputs
    if objective.problem.rows.is_sparse:
        return 4.0
    return (n * size * (size + 100) + 3e7) / (
        n * outputs * (4 * len(objective.columns) + 300) + 5e6
    )


class Descent:
    """The state of one problem's batch. Whoever drives it evaluates ``trial`` and grants ``wish``.

    Attributes
    ----------
    trial : ndarray
        The next points of the values that are still open.
    wish : Wish or None
        Set when the next pass should also bring a new model.
    best, gap
        The result so far, for every value.
    """

    def __init__(
        self, model: Model, lams: Array, guess: Array, gradient: Array, tol: float, damping: float
    ) -> None:
        self.model, self.objective, self.lams, self.tol = model, model.objective, lams, tol
        length, problem = len(lams), self.objective.problem
        small = problem.held_out is None and problem.rows.shape[0] * guess[0].size <= _SMALL
        # A ridge gap is the square of the error in the gradient, so look at that error too.
        self.settled = max(tol ** (3 if small else 1.5), 1e-26)
        self.open = np.arange(length)
        self.best = Evaluation(guess.copy(), gradient.copy(), *np.full((2, length), np.inf))
        self.value, self.gap, self.error = np.full((3, length), np.inf)
        self.failures, self.depth, self.idle = np.zeros((3, length), dtype=np.intp)
        self.history = np.zeros((length, 3, _MEMORY, guess[0].size))  # points, gradients, errors
        self.rounds = self.evaluations = self.age = self.models = 0
        self.damping, self.wish = damping, None
        self.share = np.ones(length)  # of the step that the trial takes
        self._step(guess, gradient)

    def receive(self, trial: Evaluation, model: Model | None) -> None:
        """Take in the evaluation of ``trial``, and prepare the next one."""
        self.rounds, self.age = self.rounds + 1, self.age + 1
        self.evaluations += len(self.open)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            rate, still_open = self._judge(trial)
        self.open, rate, self.wish = self.open[still_open], rate[still_open], None
        if model is not None:
            self.model, self.age, self.models = model, 0, self.models + 1
            self.depth[:] = 0
        if len(self.open):
            self._step(*self._mixed())
            self._consider_model(rate)

    def _judge(self, trial: Evaluation) -> tuple[Array, Array]:
        """Keep the trials that helped. Return how fast each gap fell, and which stay open."""
        objective, index, lams = self.objective, self.open, self.lams[self.open]
        penalty = objective.penalty(trial.points, lams)
        value, gap = trial.loss + penalty, objective.gap(trial, lams, penalty)
        moving = trial.points != 0
        moving[:, 0] = True
        errors = ((trial.gradient - self.expected) * objective.units * moving).reshape(
            len(lams), -1
        )
        error = np.einsum("ld,ld->l", errors, errors)

        noise = 200 * EPS * (np.abs(value) + objective.null)
        usable = np.isfinite(value) & np.isfinite(error)
        kept = usable & (value <= self.value[index] + noise)
        kept = np.where(self.gap[index] <= self.tol, kept & (gap <= self.tol), kept)
        kept |= usable & (gap <= self.tol) & (self.gap[index] > self.tol)
        gained = kept & ((value < self.value[index] - noise) | (gap < 0.9 * self.gap[index]))
        rate = np.where(kept, np.sqrt(error / self.error[index]), 1.0)
        calm = ~kept | (error <= self.settled) | ((rate > 0.7) & (self.gap[index] <= self.tol))

        won = index[kept]
        self.best.assign(won, trial.at(kept))
        self.value[won], self.gap[won], self.error[won] = value[kept], gap[kept], error[kept]
        self.idle[index] = np.where(gained, 0, self.idle[index] + 1)
        # A mixed trial that fails is retried plainly, at its full length.
        setback = self.failures[index] + (self.depth[index] <= 1)
        self.failures[index] = np.where(kept, 0, setback)
        self._remember(index, kept & (self.share[index] == 1), trial, errors)
        done = (self.gap[index] <= self.tol) & calm
        return rate, ~done & (self.idle[index] < _PATIENCE) & (self.rounds < _MOST_ROUNDS)

    def _remember(self, index: Array, whole: Array, trial: Evaluation, errors: Array) -> None:
        self.depth[index] = np.where(whole, np.minimum(self.depth[index] + 1, _MEMORY), 0)
        self.history[index, :, 1:] = self.history[index, :, :-1]
        for kind, latest in enumerate((trial.points, trial.gradient, errors)):
            self.history[index[whole], kind, 0] = latest[whole].reshape(-1, errors.shape[1])

    def _mixed(self) -> tuple[Array, Array]:
        """Return the points to step from, and their gradients."""
        index, depth = self.open, self.depth[self.open]
        points, gradient = self.best.points[index], self.best.gradient[index]
        if (most := depth.max()) < 2:
            return points, gradient
        history = self.history[index, :, :most]
        changes = history[:, :, 1:] - history[:, :, :1]
        changes *= (np.arange(1, most) < depth[:, None])[:, None, :, None]
        errors = changes[:, 2]
        system = errors @ errors.transpose(0, 2, 1)
        system += np.eye(most - 1) * (1e-10 * system + 1e-300)
        shares = np.linalg.solve(system, -errors @ history[:, 2, 0, :, None])
        moves = (shares.transpose(0, 2, 1)[:, None] @ changes[:, :2]).reshape(
            -1, 2, *points[0].shape
        )
        return points + moves[:, 0], gradient + moves[:, 1]

    def _step(self, points: Array, gradient: Array) -> None:
        index, starts = self.open, self.best.points[self.open]
        least = min(0.01 * self.tol, 1e-10)
        tolerances = self.objective.null * np.clip(0.03 * self.gap[index], least, 1e-3)
        found, self.expected = self.model.step(
            points, gradient, self.lams[index], starts, tolerances
        )
        self.share[index] = share = 0.25 ** self.failures[index]
        self.trial = found + (1 - share)[:, None, None] * (starts - found)

    def _consider_model(self, rate: Array) -> None:
        """Wish for a new model if this one fails, lacks a variable or is too slow to be cheaper."""
        objective, index, lams = self.objective, self.open, self.lams[self.open]
        best, covered = self.best.at(index), self.model.covered
        # After one new model has not been enough, serve the values one at a time.
        served = 0 if self.models else len(index) // 2
        failing = self.failures[index[served]] > (0 if self.age else 1)
        lacking = (
            not covered.all()
            and (objective.entry(best.gradient) > lams[:, None])[:, ~covered].any()
        )
        rate = (
            np.clip(rate[served], 1e-3, 0.99)
            if self.rounds > 1
            else self.error[index[served]] ** 0.25
        )
        ahead = np.log(self.tol / max(self.gap[index[served]], self.tol)) / np.log(
            np.clip(rate, 1e-3, 0.99)
        )
        slow = (ahead - 2) * len(index) > gram_price(objective, int(covered.sum()))
        slow = slow and (self.age > 1 or len(index) == 1)
        if not (failing or lacking or slow):
            return
        if self.failures[index[served]] > 1:
            self.damping = min(max(30 * self.damping, 1e-3), 1e8)
        elif not failing:
            self.damping = max(self.damping / 10, LEAST_DAMPING)
        both = np.concatenate([best.points, self.trial])
        variables = candidates(objective, both, best.gradient, lams)
        point = best.points[served] if self.failures[index[served]] else self.trial[served]
        left = min(max(best.loss[served] - objective.saturated, 0) / objective.null, 1)
        self.wish = Wish(point, variables, self.damping * objective.curvature * max(left, 1e-30))
