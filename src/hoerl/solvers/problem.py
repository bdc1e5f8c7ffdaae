"""What a solver is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hoerl.core.arrays import EPS, Array
from hoerl.design.moments import Moments
from hoerl.design.rows import Block, Rows
from hoerl.losses.base import Loss
from hoerl.penalties.base import Layout, Penalty, Regularizer

PATH_LENGTH = 100


@dataclass
class Scaling:
    """The features that a penalty sees are (X - center) * gain.

    Attributes
    ----------
    center : ndarray of shape (p,)
        Zero without an intercept.
    scale : ndarray of shape (p,)
        What a coefficient is multiplied by.
    gain : ndarray of shape (p,)
        1 / scale, or 0 for a constant column.
    norm : ndarray of shape (p,)
        The root mean square of each feature after scaling.
    """

    center: Array
    scale: Array
    gain: Array
    norm: Array

    @classmethod
    def of(cls, moments: Moments, p: int, standardize: bool, centred: bool) -> "Scaling":
        mean, spread = moments.mean[:p], np.sqrt(moments.variance[:p])
        spread[spread <= 4 * EPS * np.abs(mean)] = 0.0  # values that differ by rounding alone
        size = spread if centred else np.hypot(spread, mean)
        alive = spread > 0 if standardize else size > 0
        scale = np.where(alive, spread, 1.0) if standardize else np.ones(p)
        gain = alive / scale
        return cls(mean if centred else np.zeros(p), scale, gain, size * gain)

    def take(self, columns: Array) -> "Scaling":
        return Scaling(*(a[columns] for a in (self.center, self.scale, self.gain, self.norm)))

    def reach(self, null: float) -> Array:
        """Return the coefficient with which each feature alone would explain the ``null`` loss."""
        return np.sqrt(2 * null) / np.where(self.norm > 0, self.norm, np.inf)


@dataclass
class Solution:
    """Fits at L values of ``lam``, in the units of the design.

    Attributes
    ----------
    lam : ndarray of shape (L,)
    columns : ndarray of shape (m,)
        In increasing order. Every other feature has coefficient 0 throughout.
    coef : ndarray of shape (L, m, K)
    intercept : ndarray of shape (L, K)
    loss, objective : ndarray of shape (L,)
        The mean training loss, without and with the penalty.
    gap : ndarray of shape (L,)
        Relative to the null loss.
    df : ndarray of shape (L,)
        Without the intercept.
    """

    lam: Array
    columns: Array
    coef: Array
    intercept: Array
    loss: Array
    objective: Array
    gap: Array
    df: Array

    _PER_LAM = ("lam", "intercept", "loss", "objective", "gap", "df")

    def at(self, index: Array | slice | list[int]) -> "Solution":
        """Return the fits at some positions."""
        return replace(self, **{k: getattr(self, k)[index] for k in ("coef", *self._PER_LAM)})

    @classmethod
    def joined(cls, pieces: Sequence["Solution"]) -> "Solution":
        """Put stretches of a path end to end."""
        if len(pieces) == 1:
            return pieces[0]
        columns = np.flatnonzero(np.bincount(np.concatenate([piece.columns for piece in pieces])))
        rest = {k: np.concatenate([getattr(piece, k) for piece in pieces]) for k in cls._PER_LAM}
        coef = np.concatenate([piece.coef_on(columns) for piece in pieces])
        return cls(columns=columns, coef=coef, **rest)

    def trimmed(self) -> "Solution":
        """Forget the features that are 0 throughout."""
        used = self.coef.any(axis=(0, 2))
        return replace(self, columns=self.columns[used], coef=self.coef[:, used])

    def coef_on(self, columns: Array) -> Array:
        """Return the coefficients of a sorted superset of the features in use."""
        if len(columns) == len(self.columns):
            return self.coef
        coef = np.zeros((len(self.lam), len(columns), self.coef.shape[2]))
        coef[:, np.searchsorted(columns, self.columns)] = self.coef
        return coef

    def predict(self, block: Block) -> Array:
        """Return f on a block of rows, offset included, with shape (L, n, K)."""
        length, width, outputs = self.coef.shape
        f = np.zeros((length, len(block), outputs))
        if width:
            whole = width == block.design.shape[1]
            design = block.design if whole else block.design.take(self.columns)
            flat = design.times(self.coef.transpose(1, 0, 2).reshape(width, -1))
            f += flat.reshape(len(block), length, outputs).transpose(1, 0, 2)
        f += self.intercept[:, None]
        return f if block.offset is None else f + block.offset


@dataclass
class Problem:
    """Minimize the mean loss over the rows outside one fold, plus ``lam`` times the penalty.

    Attributes
    ----------
    held_out : int or None
        The fold left out, or None to use every row.
    outputs : int
        K, the number of functions.
    """

    rows: Rows
    loss: Loss
    penalty: Penalty
    layout: Layout
    outputs: int = 1
    standardize: bool = True
    fit_intercept: bool = True
    held_out: int | None = None
    _first: "Problem | None" = field(default=None, init=False, repr=False)

    def folds(self, rows: Rows, held_out: Sequence[int | None]) -> list["Problem"]:
        """Return the problem on labelled ``rows``, with each of some folds left out."""
        problems = [replace(self, rows=rows, held_out=fold) for fold in held_out]
        for problem in problems[1:]:
            problem._first = problems[0]
        return problems

    @property
    def features(self) -> int:
        return self.rows.shape[1]

    @cached_property
    def spread(self) -> Moments:
        """The means and variances of the features, and of y less the offset."""
        return self.__dict__.get("moments") or self.rows.moments(self.held_out, diagonal=True)

    @cached_property
    def moments(self) -> Moments:
        """The same with all products. Ask for this first, and ``spread`` costs no pass."""
        return self.rows.moments(self.held_out)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.spread, self.features, self.standardize, self.fit_intercept)

    @cached_property
    def regularizer(self) -> Regularizer:
        if self._first is not None and self.penalty.ignores_scale:
            return self._first.regularizer
        return self.penalty.regularizer(self.layout, self.scaling.scale)

    @cached_property
    def weights(self) -> Array:
        """The weight of every row in memory: 0 where held out, and summing to 1."""
        weights = self.rows.whole().training_weights(self.held_out)
        return weights / weights.sum()

    @property
    def target_center(self) -> Array:
        """The least-squares intercept on centred features."""
        return self.spread.mean[self.features :] * self.fit_intercept

    def unscaled(self, columns: Array, coef: Array, level: Array) -> tuple[Array, Array]:
        """Return coefficients and intercepts in the design's units, from standardized ones."""
        coef = coef / self.scaling.scale[columns, None]
        return coef, level - self.scaling.center[columns] @ coef


class PathSolver(ABC):
    """Solves problems that share their rows and differ in the fold left out.

    A solver may also offer what the tuning methods in its row of the table need.
    """

    def __init__(self, problems: Sequence[Problem], tol: float) -> None:
        self.problems, self.tol = problems, tol

    @property
    def name(self) -> str | None:
        """The algorithm that ran, where the solver chose among several."""
        return None

    @abstractmethod
    def grid(self) -> Array:
        """Return decreasing values of ``lam`` that suit the first problem."""

    @abstractmethod
    def solve(self, lams: Array) -> list[Solution]:
        """Return each problem's fits at decreasing ``lams``, starting from the last call's."""

    def vet(self, fit: Solution) -> None:  # noqa: B027
        """Warn of what the certificate of the chosen fit does not show."""

    def effective_df(self, solution: Solution) -> Array:
        """Return the first problem's degrees of freedom, where ``df`` is only a count."""
        return solution.df

    def leave_one_out(self, solution: Solution) -> Callable[[Block], Array]:
        """Return a function giving each row's f, (L, n, K), had the first problem not seen it."""
        raise ValueError("tuning='loo' does not apply to this solver; use tuning='cv'.")

    def log_determinant(self, lams: Array) -> tuple[Array, int]:
        """Return log det(I + H / lam) over penalized directions, and how many others there are."""
        raise ValueError("tuning='reml' does not apply to this solver; use tuning='cv'.")


def selecting_grid(top: float, shape: tuple[int, int]) -> Array:
    """Return the grid down from ``top``, the smallest ``lam`` that selects nothing."""
    top = top * (1 + 1e-12) if top > 0 else 1.0  # nothing may enter by rounding
    return top * (1e-2 if shape[0] < shape[1] else 1e-4) ** np.linspace(0, 1, PATH_LENGTH)


def shrinking_grid(largest: float, smallest: float) -> Array:
    """Return a ridge grid for curvatures in this range, from almost no fit to almost no penalty."""
    if not largest > 0:
        largest = smallest = 1.0
    return np.geomspace(1e2 * largest, max(1e-3 * smallest, 1e-9 * largest), PATH_LENGTH)


def relative(gap: Array, null: float) -> Array:
    """Return a gap as a share of the null loss, where there is anything to explain."""
    return gap / null if null > 0 else gap
