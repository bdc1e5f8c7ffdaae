"""A quadratic plus a penalty: the step that least squares and Newton's method have in common."""

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.moments import Moments
from hoerl.penalties.base import Regularizer
from hoerl.solvers.hessians import GramHessian, Hessian
from hoerl.solvers.problem import Scaling

Earlier = tuple[Array, Array] | None  # values of lam, and (L, m, K) fits that lacked some features


@dataclass
class Quadratic:
    """q(b) = constant - linear'b + b'Hb / 2, a sum of squares and so never negative.

    Attributes
    ----------
    linear : ndarray of shape (m, K)
    """

    hessian: Hessian
    linear: Array
    constant: float

    @classmethod
    def least_squares(cls, moments: Moments, scaling: Scaling, centred: bool) -> "Quadratic":
        """Return half the mean squared residual, as a function of standardized coefficients."""
        gain, products = scaling.gain, moments.products(centred)
        p = len(gain)
        gram = products[:p, :p] * gain
        gram *= gain[:, None]
        return cls(
            GramHessian(gram), products[:p, p:] * gain[:, None], products[p:, p:].trace() / 2
        )

    @property
    def reach(self) -> Array:
        """The coefficient with which each feature alone would explain ``constant``."""
        diagonal = self.hessian.diagonal
        return np.sqrt(2 * self.constant / np.where(diagonal > 0, diagonal, np.inf))

    def descent(self, coef: Array) -> Array:
        """Return the negative gradient at each of the (L, m, K) coefficients."""
        length, width, outputs = coef.shape
        flat = self.hessian.times(coef.transpose(1, 0, 2).reshape(width, length * outputs))
        curved = flat.reshape(width, length, outputs).transpose(1, 0, 2)
        return np.subtract(self.linear, curved, order="C")

    def certify(
        self, regularizer: Regularizer, coef: Array, lams: Array, descent: Array | None = None
    ) -> tuple[Array, Array]:
        """Return q and the absolute duality gap of q plus the penalty, for each ``lam``."""
        descent = self.descent(coef) if descent is None else descent
        explained = np.einsum("lmk,lmk->l", coef, self.linear + descent) / 2
        value = np.maximum(self.constant - explained, 0.0)
        shrink, slack = regularizer.slack(coef, descent, lams, self.reach, self.constant)
        return value, (1 - shrink) ** 2 * value + slack


class Minimizer(ABC):
    """Minimizes quadratics with one Hessian plus one penalty, keeping what it has factorized."""

    alone = True  # if not, other folds keep the threads busy, and splitting a path would only cost

    def __init__(self, hessian: Hessian, regularizer: Any) -> None:
        self.hessian, self.regularizer = hessian, regularizer

    @abstractmethod
    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        """Return (L, m, K) minimizers from an (m, K) start, to an absolute gap of ``tolerance``."""

    def resume(
        self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float, earlier: Earlier
    ) -> tuple[Array, Array, Array]:
        """Solve with the hint of ``earlier`` fits; return the minimizers, q and the gaps."""
        coef = self.solve(quadratic, lams, start, tolerance)
        return coef, *quadratic.certify(self.regularizer, coef, lams)


def minimizer_for(hessian: Hessian, regularizer: Regularizer) -> Minimizer:
    """Return the minimizer that a penalty names. Only its module is imported."""
    return load(regularizer.minimizer)(hessian, regularizer)


def load(path: str) -> Any:
    """Import ``"module:name"`` from this package."""
    module, name = path.split(":")
    return getattr(importlib.import_module(f"hoerl.solvers.{module}"), name)
