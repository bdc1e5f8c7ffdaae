"""A fitted function: the features of a space, and their coefficients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.base import Design
from hoerl.design.columns import Table
from hoerl.losses.base import Loss
from hoerl.tuning.held_out import HeldOut
from hoerl.tuning.path import Path
from hoerl.tuning.tune import Tuned


class Basis(Record, ABC):
    """The features that were learnt from the training rows."""

    @abstractmethod
    def design(self, table: Table) -> Design:
        """Return the features of any rows. Those of a row never depend on the others."""


@dataclass
class Fit(Record, tag="fit"):
    """f(x) = intercept + features(x) @ coef, with how it was found.

    Attributes
    ----------
    coef : ndarray of shape (p, K)
    intercept : ndarray of shape (K,)
    rows : int
        The training rows of positive weight.
    worst_gap : float
        Over every fit that was made on the way.
    held_out : HeldOut or None
        It has values of y, so a model file does not store it.
    """

    basis: Basis
    loss: Loss
    coef: Array
    intercept: Array
    lam: Any
    gap: float
    objective: float
    df: float
    path: Path
    solver: str
    rows: int
    worst_gap: float
    held_out: HeldOut | None = field(default=None, kw_only=True, metadata={"stored": False})

    @classmethod
    def chosen(cls, basis: Basis, tuned: Tuned, **more: Any) -> Self:
        """Return the fit at the chosen point of a path."""
        point, problem = tuned.solution.at([tuned.chosen]), tuned.solver.problems[0]
        return cls(
            basis=basis,
            loss=problem.loss,
            coef=point.coef_on(np.arange(problem.features))[0],
            intercept=point.intercept[0],
            lam=float(point.lam[0]),
            gap=float(point.gap[0]),
            objective=float(point.objective[0]),
            df=float(point.df[0]),
            path=tuned.path,
            solver=tuned.solver_name,
            rows=problem.rows.shape[0],
            worst_gap=float(tuned.worst_gap),
            held_out=tuned.unseen.predictions(point.lam[0]),
            **more,
        )

    def function(self, table: Table) -> Array:
        """Return f at each row, with shape (n, K)."""
        return self.basis.design(table).times(self.coef) + self.intercept

    def standard_error(self, table: Table) -> Array:
        """Return the posterior standard error of f at each row, with shape (n, K)."""
        raise ValueError("return_std needs a kernel or spline model fitted by likelihood.")

    def attributes(self) -> dict[str, Any]:
        """Return what an estimator shows as fitted attributes, named without the underscore.

        ``coef`` has shape (K, p) and ``intercept`` (K,); estimators drop K as scikit-learn does.
        """
        names = ("lam", "gap", "objective", "df", "path", "solver", "intercept")
        found = {name: getattr(self, name) for name in names} | {"coef": self.coef.T}
        for name in ("noise_level", "blend"):
            if (values := getattr(self.path, name)) is not None:
                found[name] = float(values[np.argmax(self.path.lam == self.lam)])
        return found
