"""What the methods for linear fits are given, and how their answers are certified."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

import numpy as np

from hoerl.core.arrays import Array
from hoerl.penalties.base import Regularizer
from hoerl.solvers.kinked.features import Features
from hoerl.solvers.kinked.kinks import Kinks

Answer: TypeAlias = tuple[Array, Array, Array]  # all coefficients, the residuals and the duals


@dataclass
class Task:
    """Minimize the loss ``kinks`` of ``features @ coef``, plus ``lam`` times the penalty.

    Attributes
    ----------
    spread : ndarray of shape (p,)
        The root mean square of each column, or 1 for a column of zeros.
    null, scale : float
        The loss of the intercept-only model and its typical residual, or 1 where those are 0.
    """

    features: Features
    spread: Array
    kinks: Kinks
    penalty: Regularizer
    null: float
    scale: float
    tol: float

    def take(self, columns: Array) -> "Task":
        """Return the task on some columns."""
        features, penalty = self.features.take(columns), self.penalty.take(columns)
        return replace(self, features=features, spread=self.spread[columns], penalty=penalty)

    def gap(self, lam: float, answer: Answer, descent: Array) -> float:
        """Return the duality gap, given the features' products with the duals."""
        coef, residual, dual = answer
        reach = self.null / self.spread
        shrink, slack = self.penalty.slack(
            coef[None, :-1, None], descent[None, :-1, None], np.array([lam]), reach, self.null
        )
        unbalanced = abs(descent[-1]) * (abs(coef[-1]) + self.null)
        return float(self.kinks.slack(residual, shrink[0] * dual) + slack[0] + unbalanced)


class Method(ABC):
    """An algorithm that carries its state from one ``lam`` and set of columns to the next."""

    name: ClassVar[str]

    @abstractmethod
    def __init__(self, task: Task, coef: Array, dual: Array) -> None:
        """Start from these coefficients and duals, where the method can use them."""

    @abstractmethod
    def minimize(self, lam: float, columns: Array) -> Answer:
        """Fit the intercept and at least ``columns``, which include all that are in use."""
