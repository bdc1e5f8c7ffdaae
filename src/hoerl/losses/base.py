"""What every loss provides.

A loss sees only y and f. ``y`` has shape (n, Ky) and ``f`` has shape (..., n, K), where leading
axes run over values of ``lam`` or folds. Results that are one number per row have shape (..., n).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.components import Component
from hoerl.core.errors import RowError


@dataclass(eq=False, repr=False)
class Loss(Component, ABC):
    """The price of predicting f where y was observed."""

    family = "loss"
    kind: ClassVar[str]  # "quadratic", "smooth", "kinked" or "root": it chooses the solver
    classifies: ClassVar[bool] = False
    has_intercept: ClassVar[bool] = True
    separable: ClassVar[bool] = True  # does a row's loss depend on that row alone?
    lowest: ClassVar[float] = -np.inf  # no y is below it

    def response(self, y: Array) -> Array:
        """Check the range of a finite (n, K) response, and return it as the solvers see it."""
        return y

    @property
    def learns_scale(self) -> bool:
        """Whether `adapted` looks at the values of y, and so needs many rows."""
        return False

    def adapted(self, y: Array, weights: Array) -> "Loss":
        """Return the loss to fit: this one, with its data-dependent defaults filled in."""
        return self

    def outputs(self, y: Array) -> int:
        """Return K, the number of columns of f."""
        return y.shape[1]

    @abstractmethod
    def value(self, y: Array, f: Array) -> Array:
        """Return the loss of each row."""

    def score(self, y: Array, f: Array) -> Array:
        """Return what tuning averages over held-out rows."""
        return self.value(y, f)

    def mean(self, f: Array) -> Array:
        """Take f to the scale of y."""
        return f

    def deviation(self, f: Array) -> Array | float:
        """Return what the standard deviation of y is proportional to."""
        return 1.0

    def require(self, y: Array, allowed: Array, needs: str, remedy: str) -> None:
        """Refuse a response unless all of it is ``allowed``."""
        if not allowed.all():
            place = tuple(np.argwhere(~allowed)[0])
            fault = f"The loss {self} needs {needs}, but y is {y[place]:g}"
            raise RowError(fault, place[0], f". {remedy}")

    def require_one_column(self, y: Array) -> None:
        """Refuse several responses."""
        if y.shape[1] != 1:
            raise ValueError(
                f"The loss {self} takes one response, but y has {y.shape[1]} columns. "
                "Fit one model per column."
            )
