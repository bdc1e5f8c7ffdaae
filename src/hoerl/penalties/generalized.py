"""The generalized lasso: absolute values of any linear combinations of the coefficients."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from hoerl.core.arrays import EPS, Array
from hoerl.penalties.base import Layout, Penalty, Regularizer
from hoerl.penalties.differences import chain_differences

REMEMBERED = 20  # values of lam whose dual points are kept
ROUNDING = 64 * EPS  # of a row of D b, over the sum of the sizes of its terms
_SPELLED_OUT = 400  # entries of D


@dataclass(eq=False, repr=False)
class Generalized(Penalty, name="generalized"):
    """‖D b‖₁, which makes some rows of D b exactly zero.

    D acts on the standardized coefficients, unless the estimator has ``standardize=False``.

    Parameters
    ----------
    D : array-like or sparse matrix of shape (m, features), optional
        Of any rank. `chain_differences`, `grid_differences` and `graph_differences` build the usual
        ones. By default, the differences of neighbouring features: the fused lasso.
    """

    D: Any = None

    def __post_init__(self) -> None:
        if self.D is not None:
            _checked(self.D)

    @property
    def kind(self) -> str:
        return "generalized"

    def arguments(self) -> list[str]:
        if self.D is None:
            return []
        matrix = _checked(self.D)
        m, p = matrix.shape
        return [f"D={matrix.toarray().tolist()}" if m * p <= _SPELLED_OUT else f"D=<{m} x {p}>"]

    def regularizer(self, layout: Layout, scale: Array) -> "Contrasts":
        p = len(scale)
        matrix = chain_differences(p) if self.D is None else _checked(self.D)
        if matrix.shape[1] != p:
            note = ", counting each level of a category" if layout.source[-1] + 1 < p else ""
            raise ValueError(f"D has {matrix.shape[1]} columns, but X has {p} feature(s){note}.")
        if layout.joint > 1:
            raise ValueError(
                f"The penalty generalized takes one response, but y has {layout.joint} columns. "
                "Fit one model per column."
            )
        return Contrasts.of(matrix)


def _checked(given: Any) -> Any:
    try:
        matrix = given if sparse.issparse(given) else np.asarray(given)
        if matrix.ndim == 2 and matrix.dtype.kind != "c":
            matrix = sparse.csr_array(matrix.astype(np.float64))
            if np.isfinite(matrix.data).all():
                return matrix
    except (TypeError, ValueError):
        pass
    raise ValueError("D must be a matrix of finite real numbers, with a column for each feature.")


class Dual(NamedTuple):
    """A multiplier in [-lam, lam] for each row of D, and the dimension of the fit's face."""

    multipliers: Array
    df: float


@dataclass
class Contrasts(Regularizer):
    """‖D b‖₁ for a CSR matrix with no empty row.

    Where D has dependent rows, the descent does not determine the dual point, and finding a good
    one is as hard as the fit. Minimizers therefore leave theirs in ``duals``, by ``lam``.
    """

    matrix: Any
    duals: dict[float, Dual] = field(default_factory=dict)
    prepared: Any = None  # what minimizers have derived from the matrix

    minimizer: ClassVar[str] = "generalized.minimizer:GeneralizedMinimizer"

    @classmethod
    def of(cls, matrix: Any) -> "Contrasts":
        matrix = sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return cls(matrix[np.flatnonzero(np.diff(matrix.indptr))])

    @cached_property
    def required(self) -> Array:
        return np.ones(self.matrix.shape[1], dtype=bool)

    @cached_property
    def rows(self) -> tuple[Array, Array, Array]:
        """The matrix as compiled loops take it."""
        matrix = self.matrix
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data

    def differences(self, coef: Array) -> Array:
        """Return D @ coef, with zeros where nothing but rounding is left."""
        from hoerl.penalties.contrast_loops import differences

        return differences(*self.rows, np.ascontiguousarray(coef).ravel(), ROUNDING)

    def unmatched(self, descent: Array, multipliers: Array) -> Array:
        """Return descent - D' multipliers."""
        from hoerl.penalties.contrast_loops import subtract_rows

        return subtract_rows(*self.rows, multipliers, descent.flatten())

    def remember(self, lam: float, dual: Dual) -> None:
        """Keep the dual point of the latest fit at ``lam``."""
        self.duals.pop(lam, None)
        self.duals[lam] = dual
        if len(self.duals) > REMEMBERED:
            del self.duals[next(iter(self.duals))]

    def multipliers(self, lam: float) -> Array:
        """Return feasible multipliers: those of ``lam``, or of the nearest value, moved to it."""
        if not self.duals:
            return np.zeros(self.matrix.shape[0])
        nearest = min(self.duals, key=lambda known: abs(known - lam))
        known = self.duals[nearest].multipliers
        if nearest == lam:
            return known
        return np.where(np.abs(known) >= nearest, lam * np.sign(known), known.clip(-lam, lam))

    def value(self, coef: Array, lams: Array) -> Array:
        return lams * np.array([np.abs(self.differences(b)).sum() for b in coef])

    def entry(self, descent: Array) -> Array:
        return np.zeros(descent.shape[:2])

    def slack(
        self, coef: Array, descent: Array, lams: Array, reach: Array, null: float
    ) -> tuple[Array, Array]:
        gaps = [
            self.gap(b.ravel(), self.unmatched(pull, u := self.multipliers(lam)), u, lam, reach)
            for b, pull, lam in zip(coef, descent, lams, strict=True)
        ]
        return np.ones(len(lams)), np.array(gaps)

    def gap(
        self, coef: Array, unmatched: Array, multipliers: Array, lam: float, reach: Array
    ) -> float:
        """Return the gap of some multipliers. Unmatched descent is charged as if unpenalized."""
        differences = self.differences(coef)
        room = np.abs(coef) + np.where(reach > 0, reach, reach.max())
        slack = (lam * np.sign(differences) - multipliers) @ differences
        return float(slack + room @ np.abs(unmatched))

    def take(self, columns: Array) -> "Contrasts":
        """Return the penalty with the other features at 0. Each class repeats every feature."""
        features = np.unique(columns)
        copies = sparse.eye_array(len(columns) // len(features))
        taken = Contrasts.of(sparse.kron(self.matrix[:, features], copies, "csr"))
        if len(features) == self.matrix.shape[1]:  # else the rows, and their multipliers, differ
            taken.duals = self.duals
        return taken
