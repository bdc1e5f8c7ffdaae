"""How well held-out rows are predicted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.design.rows import Block
from hoerl.losses.base import Loss
from hoerl.losses.cox import EVENT, STRATUM, TIME, Cox
from hoerl.losses.margins import MarginLoss
from hoerl.losses.quantile import Quantile
from hoerl.losses.smooth import DifferentiableLoss
from hoerl.solvers.problem import Problem, Solution

Predictor = Callable[[Block], Array]


class Score(ABC):
    """A measure of predictions f, with shape (L, n, K), on a block of rows."""

    name: str
    greater_is_better = False

    @abstractmethod
    def of(self, block: Block, f: Array) -> Array:
        """Return the score for each ``lam``."""

    def in_folds(self, problems: Sequence[Problem], solutions: Sequence[Solution]) -> Array:
        """Return each fit's score on its held-out rows, with shape (folds, L)."""
        block = problems[0].rows.whole()
        held = (block.rows(np.flatnonzero(block.fold == p.held_out)) for p in problems)
        return np.array([self.of(b, s.predict(b)) for b, s in zip(held, solutions, strict=True)])

    def left_out(self, problem: Problem, predict: Predictor, length: int) -> tuple[Array, Array]:
        """Return the score of leave-one-out predictions, and its standard error if it has one."""
        block = problem.rows.whole()
        return self.of(block, predict(block)), np.full(length, np.nan)


@dataclass
class RowScore(Score):
    """The weighted mean of a function of each row's y and f."""

    name: str
    per_row: Callable[[Array, Array], Array]

    def of(self, block: Block, f: Array) -> Array:
        return self.per_row(block.y, f) @ block.weights / block.weights.sum()

    def in_folds(self, problems: Sequence[Problem], solutions: Sequence[Solution]) -> Array:
        folds = [problem.held_out for problem in problems]
        per_row, length = self.per_row, len(solutions[0].lam)

        def totals(block: Block) -> Array:
            sums = np.zeros((len(folds), length + 1))
            for row, fold, solution in zip(sums, folds, solutions, strict=True):
                held = block.rows(np.flatnonzero(block.fold == fold))
                if len(held):
                    row[:-1] = per_row(held.y, solution.predict(held)) @ held.weights
                    row[-1] = held.weights.sum()
            return sums

        sums = problems[0].rows.sum_in_pieces(totals, length * problems[0].outputs // 4)
        return sums[:, :-1] / sums[:, -1:]

    def left_out(self, problem: Problem, predict: Predictor, length: int) -> tuple[Array, Array]:
        per_row = self.per_row

        def totals(block: Block) -> tuple[Array, Array, float]:
            scores = per_row(block.y, predict(block)).astype(np.float64, copy=False)
            return scores @ block.weights, scores**2 @ block.weights, block.weights.sum()

        width = max(length * problem.outputs, min(problem.features, 512))
        with np.errstate(over="ignore", invalid="ignore"):
            total, squares, weight = problem.rows.sum_in_pieces(totals, width)
            mean = total / weight
            variance = np.maximum(squares / weight - mean**2, 0)
        return mean, np.sqrt(variance / max(problem.rows.shape[0] - 1, 1))


class SquaredError(RowScore):
    """The mean squared error, which the moments of the held-out rows give without a pass."""

    def in_folds(self, problems: Sequence[Problem], solutions: Sequence[Solution]) -> Array:
        parts = problems[0].rows.parts(diagonal=True)
        if parts[0].scatter.ndim == 1 or any(map(_cancels, problems, solutions)):
            return super().in_folds(problems, solutions)
        p, scores = problems[0].features, []
        for problem, solution in zip(problems, solutions, strict=True):
            held, coef = parts[problem.held_out or 0], solution.coef_on(np.arange(p))
            bias = held.mean[p:] - held.mean[:p] @ coef - solution.intercept
            length, _, outputs = coef.shape
            flat = coef.transpose(0, 2, 1).reshape(length * outputs, p)
            pulled = (flat @ held.scatter[:p, :p]).reshape(length, outputs, p)
            pulled -= 2 * held.scatter[p:, :p]
            scatter = np.einsum("lkp,lpk->l", pulled, coef) + held.scatter[p:, p:].trace()
            scores.append((scatter.clip(0) / held.weight + (bias * bias).sum(axis=1)) / outputs)
        if np.min(scores, axis=1).max() < 1e-11 * problems[0].spread.variance[p:].mean():
            return super().in_folds(problems, solutions)  # such errors are lost in the moments
        return np.array(scores)


def _cancels(problem: Problem, solution: Solution) -> bool:
    """Say whether the terms of f are so much larger than y that their squares lose its digits."""
    spread = np.sqrt(problem.spread.variance)
    terms = spread[solution.columns] @ np.abs(solution.coef)
    return bool((terms > 1e4 * spread[problem.features :]).any())


class PartialLikelihood(Score):
    """Cox's deviance for each unit of weight.

    A held-out fold has small risk sets of its own, so it is charged what it adds to the deviance
    of the training rows (Verweij and van Houwelingen).
    """

    name = "partial-likelihood deviance"

    def __init__(self, loss: DifferentiableLoss) -> None:
        self.loss = loss

    def _deviance(self, block: Block, f: Array, weights: Array) -> Array:
        least = self.loss.total_saturated(block.y, weights)
        return 2 * (self.loss.totals(block.y, f, weights).value - least)

    def of(self, block: Block, f: Array) -> Array:
        return self._deviance(block, f, block.weights) / block.weights.sum()

    def in_folds(self, problems: Sequence[Problem], solutions: Sequence[Solution]) -> Array:
        block = problems[0].rows.whole()

        def added(index: int) -> Array:
            f, seen = (
                solutions[index].predict(block),
                block.training_weights(problems[index].held_out),
            )
            deviance = self._deviance(block, f, block.weights) - self._deviance(block, f, seen)
            return deviance / (block.weights - seen).sum()

        return np.array(thread_map(added, range(len(problems)), 1e5 * len(block)))


@dataclass
class RankScore(Score):
    """The share of the comparable pairs of rows that are put in the right order."""

    name: str
    loss: Loss
    greater_is_better = True

    def of(self, block: Block, f: Array) -> Array:
        from hoerl.tuning.ranks import concordance

        y, weights = block.y, block.weights
        if isinstance(self.loss, Cox):
            return concordance(y[:, TIME], y[:, EVENT], y[:, STRATUM], f[..., 0], weights)
        if f.shape[2] > 1 and isinstance(self.loss, MarginLoss):
            f = self.loss.probabilities(f)
        # A class is an event that comes before all the other rows.
        areas = [
            concordance(-sign, sign > 0, 0 * sign, f[..., k], weights) for k, sign in enumerate(y.T)
        ]
        defined = [area for area in areas if not np.isnan(area[0])] or areas
        return np.mean(defined, axis=0)

    def in_folds(self, problems: Sequence[Problem], solutions: Sequence[Solution]) -> Array:
        scores = super().in_folds(problems, solutions)
        empty = np.isnan(scores).all(axis=1)
        if empty.all():
            raise ValueError(
                f"A held-out fold has no pair of rows for the {self.name} to compare. Use fewer "
                "folds, or scoring='deviance'."
            )
        scores[empty] = scores[~empty].mean(axis=0)
        return scores


def own_score(loss: Loss) -> Score:
    """Return the score that a loss is tuned by unless the user names another."""
    if loss.kind == "quadratic":
        return SquaredError("mean squared error", loss.score)
    if isinstance(loss, Cox):
        return PartialLikelihood(loss)
    name = "deviance" if _is_likelihood(loss) else f"{loss.label} loss"
    return RowScore("mean squared error" if loss.kind == "root" else name, loss.score)


def across_folds(scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean of the folds' scores, (folds, L), and its standard error."""
    shares = weights / weights.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        mean = shares @ scores
        variance = shares @ (scores - mean) ** 2
    return mean, np.sqrt(variance / (len(scores) - 1)) if len(scores) > 1 else variance * np.nan


def _is_likelihood(loss: Loss) -> bool:
    return isinstance(loss, DifferentiableLoss) and loss.likelihood


def _error(loss: Loss, power: int, y: Array, f: Array) -> Array:
    if isinstance(loss, MarginLoss):
        chances = loss.probabilities(f)[..., -y.shape[1] :]
        return (np.abs((y > 0) - chances) ** power).sum(axis=-1)
    return (np.abs(y - loss.mean(f)) ** power).mean(axis=-1)


def _mistaken(y: Array, f: Array) -> Array:
    return (f[..., 0] > 0) != (y[:, 0] > 0) if y.shape[1] == 1 else f.argmax(-1) != y.argmax(-1)


def _predicts_y(loss: Loss) -> bool:
    return isinstance(loss, MarginLoss) or not (loss.classifies or isinstance(loss, Cox))


@dataclass
class Named:
    """A score that ``scoring=`` can name, and the losses that it applies to."""

    build: Callable[[Loss], Score]
    applies: Callable[[Loss], bool]

    def __call__(self, loss: Loss) -> Score:
        if not self.applies(loss):
            name = next(name for name, score in NAMED_SCORES.items() if score is self)
            others = [name for name, score in NAMED_SCORES.items() if score.applies(loss)]
            raise ValueError(
                f"scoring={name!r} does not apply to the loss {loss}. "
                f"Choose from: {', '.join(others)}."
            )
        return self.build(loss)


NAMED_SCORES = {
    "deviance": Named(own_score, lambda loss: _is_likelihood(loss) or loss.kind == "quadratic"),
    "squared_error": Named(
        lambda loss: RowScore("mean squared error", partial(_error, loss, 2)), _predicts_y
    ),
    "absolute_error": Named(
        lambda loss: RowScore("mean absolute error", partial(_error, loss, 1)), _predicts_y
    ),
    "check_loss": Named(own_score, lambda loss: isinstance(loss, Quantile)),
    "error_rate": Named(lambda _: RowScore("error rate", _mistaken), lambda loss: loss.classifies),
    "auc": Named(partial(RankScore, "AUC"), lambda loss: loss.classifies),
    "concordance": Named(partial(RankScore, "concordance"), lambda loss: isinstance(loss, Cox)),
}
