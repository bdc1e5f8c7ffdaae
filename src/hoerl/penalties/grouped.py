"""Sums of the norms of groups of coefficients, in any order and of any size."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.penalties.base import Regularizer

NEGLIGIBLE = 1e-7  # of the null loss: a threshold this small is lost in the rounding of a descent


@dataclass
class Grouped(Regularizer):
    """sum_g strength_g ‖B_g‖ + sum_j l1_j ‖B_j‖ + l2_j ‖B_j‖² / 2, where B_j is a row of B.

    Attributes
    ----------
    group : ndarray of shape (p,)
        Labels from 0, with none skipped.
    strength : ndarray of shape (G,)
    l1 : ndarray of shape (p,)
        The same throughout a group, and zero where its strength is.
    l2 : ndarray of shape (p,)
        The same throughout a group, and zero where ``l1`` is not.
    """

    group: Array
    strength: Array
    l1: Array
    l2: Array

    minimizer: ClassVar[str] = "groups.minimizer:GroupMinimizer"
    swept: ClassVar[bool] = True
    _PER_GROUP: ClassVar[tuple[str, ...]] = ("strength",)

    @cached_property
    def members(self) -> tuple[Array, Array]:
        """The features sorted by group, and where each group starts and the last one ends."""
        sizes = np.bincount(self.group, minlength=len(self.strength))
        return np.argsort(self.group, kind="stable"), np.append(0, np.cumsum(sizes))

    @cached_property
    def required(self) -> Array:
        return self.strength[self.group] == 0

    def totals(self, values: Array) -> Array:
        """Sum the last axis, of length p, within groups."""
        stack = np.ascontiguousarray(values).reshape(math.prod(values.shape[:-1]), len(self.group))
        totals = np.zeros((*values.shape[:-1], len(self.strength)))
        _add_up(stack, self.group, totals.reshape(len(stack), len(self.strength)))
        return totals

    def norms(self, coef: Array) -> Array:
        """Return the norm of each group of (..., p, K) coefficients."""
        return np.sqrt(self.totals(row_products(coef, coef)))

    def profile(self, lam: Array | float) -> tuple[Array, Array, Array]:
        """Return each group's slope in its norm at 0, and the norms between which it fades out."""
        never = np.full(len(self.strength), np.inf)
        return lam * self.strength, never, never

    def slopes(self, norms: Array, lam: Array | float) -> tuple[Array, Array]:
        """Return the first and second derivatives of each group's term in its norm."""
        return lam * self.strength, np.zeros(norms.shape)

    def value(self, coef: Array, lams: Array) -> Array:
        squares = row_products(coef, coef)
        norms = np.sqrt(self.totals(squares))
        return lams * (norms @ self.strength + np.sqrt(squares) @ self.l1 + squares @ self.l2 / 2)

    def entry(self, descent: Array) -> Array:
        return self._levels(descent).take(self.group, axis=1)

    def _levels(self, descent: Array) -> Array:
        return _levels(np.ascontiguousarray(descent), *self.members, self.strength, self.l1)

    def slack(
        self, coef: Array, descent: Array, lams: Array, reach: Array, null: float
    ) -> tuple[Array, Array]:
        lam, levels, doubt = lams[:, None], self._levels(descent), np.zeros(len(lams))
        slope = self.strength[self.group] + self.l1 + self.l2 * reach
        loose = (lam * slope * reach <= NEGLIGIBLE * null) & (reach > 0)
        if loose.any():
            # Rounding decides whether these features ask too much, so they are charged instead.
            loose &= ((levels > lam) | (self.strength == 0))[:, self.group]
            error = (descent - self._subgradient(coef, descent, lam, levels)) * loose[..., None]
            move = 2 * np.sqrt(row_products(coef, coef)) + reach
            doubt, descent = (np.sqrt(row_products(error, error)) * move).sum(1), descent - error
            levels = self._levels(descent)
        ridge = lam * self.l2[self.members[0][self.members[1][:-1]]]
        if ridge.any():  # one that is lost in rounding bounds nothing
            ridge *= (ridge * self.totals(reach**2) > 1e-16 * null) | (self.strength == 0)
        highest = np.where(ridge == 0, levels, 0).max(axis=1, initial=0)
        shrink = np.divide(lams, highest, out=np.ones(len(lams)), where=highest > lams)
        slack = self.value(coef, lams) - shrink * np.einsum("lpk,lpk->l", coef, descent)
        if ridge.any():
            excess = np.maximum(shrink[:, None] * self.norms(descent) - lam * self.strength, 0)
            slack += _ratio(excess**2, 2 * ridge).sum(axis=1)
        return shrink, np.maximum(slack + doubt, 0)

    def _subgradient(self, coef: Array, descent: Array, lam: Array, levels: Array) -> Array:
        """Return the penalty's gradient, and for features at 0 a share of the descent that fits."""
        rows = np.sqrt(row_products(coef, coef))
        across = _ratio(self.strength, self.norms(coef))[:, self.group]
        gradient = (lam * (across + _ratio(self.l1, rows) + self.l2))[..., None] * coef
        share = _ratio(lam, levels)[:, self.group] * (rows == 0)
        return gradient + share[..., None] * descent

    def take(self, columns: Array) -> Self:
        kept, group = np.unique(self.group[columns], return_inverse=True)
        per_group = {name: getattr(self, name)[kept] for name in self._PER_GROUP}
        return replace(self, group=group, l1=self.l1[columns], l2=self.l2[columns], **per_group)

    def completed(self, chosen: Array) -> Array:
        return np.bincount(self.group[chosen], minlength=len(self.strength))[self.group] > 0

    def prox(self, point: Array, step: float) -> Array:
        """Return the (p, K) minimizer of ‖b - point‖² / 2 + step * penalty(b)."""
        soft = point * _kept(np.sqrt(row_products(point, point)), step * self.l1)[:, None]
        kept = _kept(self.norms(soft), step * self.strength)[self.group]
        return soft * (kept / (1 + step * self.l2))[:, None]

    def prox_slope(self, point: Array, step: float) -> tuple[Array, Array, Array]:
        """Return the Jacobian of ``prox`` for one response, as diag(slope) + spike spike' by group.

        The three arrays are the slope, the spike and the group of each feature.
        """
        soft = point * _kept(np.abs(point), step * self.l1[:, None])
        norms = self.norms(soft)
        kept, norms = _kept(norms, step * self.strength)[self.group], norms[self.group]
        damping = 1 / (1 + step * self.l2)
        spike = (
            soft[:, 0] * np.sqrt((1 - kept) * damping) / np.where(norms * kept > 0, norms, np.inf)
        )
        return kept * damping * (np.abs(point[:, 0]) >= step * self.l1), spike, self.group


def row_products(first: Array, second: Array) -> Array:
    """Return the inner products along the last axis."""
    return np.einsum("...k,...k->...", first, second)


def _ratio(top: Array, bottom: Array) -> Array:
    """Return the quotient, or 0 where there is none."""
    return top / np.where(bottom > 0, bottom, np.inf)


def _kept(norms: Array, threshold: Array) -> Array:
    """Return the share of each norm that soft thresholding leaves."""
    whole = np.zeros(norms.shape) + (threshold == 0)
    return np.divide(norms - threshold, norms, out=whole, where=norms > threshold)


@jit
def _add_up(values: Array, group: Array, totals: Array) -> None:
    for i in range(len(values)):
        for j in range(len(group)):
            totals[i, group[j]] += values[i, j]


@jit
def _levels(descent: Array, order: Array, starts: Array, strength: Array, l1: Array) -> Array:
    """Solve ‖soft(descent, lam l1)‖ = lam strength. It is convex, so Newton rises to the root."""
    levels, squares = np.zeros((len(descent), len(strength))), np.empty(len(order))
    plain = True
    for j in range(len(l1)):
        plain = plain and l1[j] == 0
    for i in range(len(descent)):
        for a in range(len(order)):
            squares[a] = 0.0
            for k in range(descent.shape[2]):
                squares[a] += descent[i, order[a], k] ** 2
        for g in range(len(strength)):
            lam, total = 0.0, 0.0
            if plain and strength[g] > 0:
                for a in range(starts[g], starts[g + 1]):
                    total += squares[a]
                lam = np.sqrt(total) / strength[g]
            for _ in range(60 if strength[g] > 0 and not plain else 0):
                total, rate = 0.0, 0.0
                for a in range(starts[g], starts[g + 1]):
                    excess = np.sqrt(squares[a]) - lam * l1[order[a]]
                    if excess > 0:
                        total += excess * excess
                        rate += excess * l1[order[a]]
                norm = np.sqrt(total)
                if norm <= lam * strength[g] * (1 + 1e-14):
                    break
                lam += (norm - lam * strength[g]) / (strength[g] + rate / norm)
            levels[i, g] = lam
    return levels
