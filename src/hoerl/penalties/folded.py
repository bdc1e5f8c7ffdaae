"""A slope that fades to nothing as a group's norm grows."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from hoerl.core.arrays import Array
from hoerl.penalties.grouped import Grouped, row_products


@dataclass
class Folded(Grouped):
    """sum_g of a concave function of ‖B_g‖, with ``l1`` and ``l2`` zero.

    Its slope is lam * strength up to a norm of lam * knee, and falls linearly to 0 at lam * end.
    There is no duality gap, so ``slack`` measures the distance from stationarity.
    """

    knee: Array
    end: Array
    spans_classes: bool

    minimizer: ClassVar[str] = "concave:ConcaveMinimizer"
    convex: ClassVar[bool] = False
    swept: ClassVar[bool] = False
    _PER_GROUP: ClassVar[tuple[str, ...]] = ("strength", "knee", "end")

    def take(self, columns: Array) -> Self:
        spanning = super().take(columns)
        if self.spans_classes:
            return spanning
        per_group = {name: getattr(self, name)[spanning.group] for name in self._PER_GROUP}
        return replace(spanning, group=np.arange(len(spanning.group)), **per_group)

    def profile(self, lam: Array | float) -> tuple[Array, Array, Array]:
        return lam * self.strength, lam * self.knee, lam * self.end

    @property
    def concavity(self) -> Array:
        return self.strength / (self.end - self.knee)

    def slopes(self, norms: Array, lam: Array | float) -> tuple[Array, Array]:
        _, knee, end = self.profile(lam)
        fading = (norms > knee) & (norms < end)
        return self.concavity * (end - np.clip(norms, knee, end)), -self.concavity * fading

    def value(self, coef: Array, lams: Array) -> Array:
        return self._terms(self.norms(coef), lams[:, None]).sum(axis=1)

    def _terms(self, norms: Array, lam: Array | float) -> Array:
        threshold, knee, end = self.profile(lam)
        norms = np.minimum(norms, end)
        return threshold * norms - self.concavity * np.maximum(norms - knee, 0) ** 2 / 2

    def slack(
        self, coef: Array, descent: Array, lams: Array, reach: Array, null: float
    ) -> tuple[Array, Array]:
        norms, lam = self.norms(coef), lams[:, None]
        slope = self.slopes(norms, lam)[0]
        # The subgradient nearest to the descent points along the coefficients, or else along it.
        along = np.where((norms > 0)[:, self.group, None], coef, descent)
        length = self.norms(along)
        size = np.where(norms > 0, slope, np.minimum(slope, length))
        error = descent - along * (size / np.where(length > 0, length, 1))[:, self.group, None]
        distance = np.sqrt(self.totals(row_products(error, error) * reach**2))
        return np.ones(len(lams)), distance.max(axis=1, initial=0) / 2
