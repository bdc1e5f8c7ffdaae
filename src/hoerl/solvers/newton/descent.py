"""Newton's method at a few neighbouring values of ``lam`` at once, on one model.

A Hessian costs as much as dozens of gradients, so it is kept while it serves, and Anderson mixing
makes up for its errors: the step is taken from the combination of recent trials in which the
model's errors cancel best. A trial that raises the objective is retried plainly, then shortened,
and then the model is rebuilt with damping, so the last resort is damped Newton steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.solvers.newton import ledger
from hoerl.solvers.newton.ledger import (
    DEPTH,
    FAILURES,
    GAP,
    IDLE,
    LEAST_DAMPING,
    LOSS,
    OPEN,
    RATE,
    VALUE,
)
from hoerl.solvers.newton.models import Model
from hoerl.solvers.newton.objective import Evaluation, Objective, flat
from hoerl.solvers.problem import Solution

_MOST_ROUNDS = 400
_ROUGH_ROUNDS = 18
_MARGIN = 0.1  # of lam: a coefficient whose pull is this close to it may enter after a step


@dataclass
class Wish:
    """What a new model should be like.

    Attributes
    ----------
    awaits : int or None
        The position of the value whose untried step ``point`` is. If that fails, the wish lapses.
    """

    point: Array
    variables: Array
    damping: float
    awaits: int | None


def candidates(objective: Objective, points: Array, gradient: Array, lams: Array) -> Array:
    """Return the coefficients that are in use at some points, or may be after a step."""
    size = flat(points).shape[1]
    if size <= 32 or not lams.all():
        return np.arange(size)
    regularizer = objective.regularizer
    chosen = flat(points).any(axis=(0, 2)) | regularizer.required
    urge = np.where(chosen, 0, (objective.entry(gradient) / lams[:, None]).max(axis=0))
    near = 1 - _MARGIN / math.sqrt(objective.problem.outputs)  # classes make a Hessian dearer
    room = min(int((urge > near).sum()) + 8, 200 + int(chosen.sum()))
    chosen[np.argpartition(-urge, min(room, size - 1))[:room]] = True
    chosen = regularizer.completed(chosen)
    return np.arange(size) if chosen.mean() > 0.85 else np.flatnonzero(chosen)


class Descent:
    """The state of one problem's batch. Whoever drives it evaluates ``trial`` and grants ``wish``.

    Parameters
    ----------
    known : Evaluation
        One point that has been evaluated, which no result will be worse than.
    guess : ndarray of shape (2, L, 1 + m, K)
        The points and gradients to take the first step from.

    Attributes
    ----------
    open : ndarray
        The positions of the values that are not solved yet.
    trial : ndarray
        Their next points.
    wish : Wish or None
        Set when the next pass should also bring a new model.
    rough : bool
        Whether that may be in single precision, as it is until a batch takes many rounds.
    best : ndarray of shape (2, L, 1 + m, K)
        The best points so far, and their gradients.
    """

    def __init__(
        self,
        model: Model,
        lams: Array,
        known: Evaluation,
        guess: Array,
        tol: float,
        damping: float,
        rough: bool,
    ) -> None:
        self.model, self.objective, self.lams, self.tol = model, model.objective, lams, tol
        length, size, problem = len(lams), known.points.size, self.objective.problem
        self.finest = min(0.01 * tol, 1e-12) if self.objective.is_small else 0.3 * tol
        self.open = np.arange(length)
        self.best = np.repeat([known.points, known.gradient], length, axis=1)
        self.flat_best = self.best.reshape(2, length, size)
        self.ledger = np.tile(ledger.blank(self.objective, tol), (length, 1))
        self.ledger[:, LOSS] = known.loss
        self.ledger[:, VALUE] = known.loss + self.objective.penalty(self.best[0], lams)
        self.history = np.empty((length, ledger.MEMORY, 3, size))
        self.rounds = self.evaluations = self.age = self.models = 0
        self.damping, self.rough = damping, rough
        self.wish: Wish | None = None
        perfect = known.loss - self.objective.saturated <= tol * self.objective.null
        if perfect and not problem.regularizer.convex:
            guess = self.best.copy()  # the objective is flat from here on, so a guess would drift
            with np.errstate(invalid="ignore"):
                gap = self.objective.gap(known, lams, self.objective.penalty(known.points, lams))
            if gap.max() <= tol:
                self.ledger[:, GAP], self.open = gap, self.open[:0]
                return
        self._step(guess, np.where(guess[0] * known.points > 0, guess[0], 0.0))

    def receive(self, trial: Evaluation, build: Callable[[], Model]) -> None:
        """Take in the evaluation of ``trial``, and prepare the next. ``build`` grants the wish."""
        wish, self.wish = self.wish, None
        self.rounds, self.age = self.rounds + 1, self.age + 1
        self.evaluations += len(self.open)
        self._record(trial)
        self.open = np.flatnonzero(self.ledger[:, OPEN] * (self.rounds < _MOST_ROUNDS))
        if len(self.open):
            if wish and (wish.awaits is None or (self.best[0, wish.awaits] == wish.point).all()):
                self.model, self.age, self.models = build(), 0, self.models + 1
                self.ledger[:, DEPTH] = 0
            origins = ledger.mixed(self.ledger, self.flat_best, self.history, self.open)
            starts = self.best[0, self.open]
            self._step(origins.reshape(2, *starts.shape), starts)
            self._consider_model()

    def solution(self) -> Solution:
        """Return the best fits. Only the one to all rows counts its ridge's degrees of freedom."""
        solution = self.objective.solution(self.best[0], self.lams, *self.ledger.T[[LOSS, GAP]])
        if self.objective.problem.held_out is None:
            solution.df = self.model.effective_df(solution.df, self.lams)
        return solution

    def _record(self, trial: Evaluation) -> None:
        objective, lams = self.objective, self.lams[self.open]
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            penalty = objective.penalty(trial.points, lams)
            gap = objective.gap(trial, lams, penalty)
            moving = trial.points != 0
            moving[:, 0] = True
            misfit = (trial.gradient - self.expected) * objective.units * moving
            figures = np.array([trial.loss, trial.loss + penalty, gap])
        trials = np.array([trial.points, trial.gradient, misfit]).reshape(3, len(lams), -1)
        state = self.ledger, self.flat_best, self.history, self.open
        ledger.record(*state, trials, figures, self.tol)

    def _step(self, origins: Array, starts: Array) -> None:
        rows = self.ledger[self.open]
        wanted = np.maximum(np.minimum(0.02 * rows[:, GAP], 1e-3), self.finest)
        self.trial, self.expected = self.model.step(
            origins[0], origins[1], self.lams[self.open], starts, self.objective.null * wanted
        )
        if not self.objective.problem.regularizer.convex:
            # Where the penalty has faded and the loss is flat, nothing else stops a wild step.
            room = np.abs(starts).max(axis=(1, 2)) + 10 * math.sqrt(self.objective.null)
            length = np.abs(self.trial - starts).max(axis=(1, 2))
            for k in np.flatnonzero(length > room):
                self.trial[k] = starts[k] + room[k] / length[k] * (self.trial[k] - starts[k])
        if rows[:, FAILURES].any():
            self.trial += (1 - 0.25 ** rows[:, FAILURES, None, None]) * (starts - self.trial)

    def _consider_model(self) -> None:
        """Wish for a new model if this one fails, lacks a variable or is too slow to be cheaper."""
        objective, index = self.objective, self.open
        # After one new model has not been enough, serve the values one at a time.
        served = 0 if self.models else len(index) // 2
        row = self.ledger[index[served]].tolist()
        failing = row[FAILURES] > (0 if self.age else 1)
        ahead = math.log(self.tol / min(max(row[GAP], self.tol), 1.0))
        ahead /= math.log(min(max(row[RATE], 1e-3), 0.99))
        slow = (ahead - 2) * (len(index) + self.model.overhead) > self.model.price and (
            self.age > 1 or len(index) == 1
        )
        # Single precision blurs nearly dependent columns, and steps then crawl along them.
        crawls = self.rounds == _ROUGH_ROUNDS and self.rough and objective.allows_single
        if crawls:
            self.rough, self.ledger[:, IDLE] = False, 0
        if not (failing or slow or crawls or self._lacks_a_variable()):
            return
        if row[FAILURES] > 1:
            self.damping = min(max(30 * self.damping, 1e-3), 1e8)
        elif not failing:
            self.damping = max(self.damping / 10, LEAST_DAMPING)
        points, gradient = self.best[:, index]
        both = np.concatenate([points, self.trial])
        variables = candidates(objective, both, gradient, self.lams[index])
        damping = self.damping * objective.curvature_at(row[LOSS])
        if row[FAILURES] or crawls:
            self.wish = Wish(points[served], variables, damping, None)
        else:
            self.wish = Wish(self.trial[served], variables, damping, index[served])

    def _lacks_a_variable(self) -> bool:
        if self.model.covered.all():
            return False
        entry = self.objective.entry(self.best[1, self.open])
        return bool((entry > self.lams[self.open, None])[:, ~self.model.covered].any())
