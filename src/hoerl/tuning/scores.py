"""How well held-out rows are predicted."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Block
from hoerl.losses.base import Loss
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
            scores = per_row(block.y, predict(block))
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
        if parts[0].scatter.ndim == 1:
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
        return np.array(scores)


def own_score(loss: Loss) -> Score:
    """Return the score that a loss is tuned by unless the user names another."""
    if loss.kind == "quadratic":
        return SquaredError("mean squared error", loss.score)
    return RowScore(f"{loss.label} loss", loss.score)


def across_folds(scores: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weighted mean of the folds' scores, (folds, L), and its standard error."""
    shares = weights / weights.sum()
    with np.errstate(over="ignore", invalid="ignore"):
        mean = shares @ scores
        variance = shares @ (scores - mean) ** 2
    return mean, np.sqrt(variance / (len(scores) - 1)) if len(scores) > 1 else variance * np.nan


def _mean_error(name: str, power: int) -> Callable[[Loss], Score]:
    return lambda loss: RowScore(
        name, lambda y, f: (np.abs(y - loss.mean(f)) ** power).mean(axis=-1)
    )


NAMED_SCORES: dict[str, Callable[[Loss], Score]] = {
    "squared_error": _mean_error("mean squared error", 2),
    "absolute_error": _mean_error("mean absolute error", 1),
}
