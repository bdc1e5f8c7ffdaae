"""Tensor products of margins, and the coordinates in which their penalty is the identity."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.columns import Table
from hoerl.design.splines.local import Local
from hoerl.design.splines.margins import FactorMargin, LinearMargin, Margin, Subspace

FREE = -1  # the part of a feature that is not penalized
_MANY = 150  # features of a factor's levels, from which treating them apart is faster


@dataclass(eq=False)
class TermBasis(Record, tag="term_basis"):
    """All products of one basis function from each margin, the last margin varying fastest."""

    label: str
    margins: list[Margin]

    @property
    def size(self) -> int:
        return math.prod(margin.size for margin in self.margins)

    def local(self, table: Table) -> Local:
        """Return the basis at the rows of a table."""
        return self._product([margin.local(table) for margin in self.margins])

    @property
    def centred(self) -> bool:
        """Whether its effect is read about its mean, as all but varying coefficients are."""
        return len(self.margins) == 1 or not any(isinstance(m, LinearMargin) for m in self.margins)

    def _product(self, factors: Sequence[Local]) -> Local:
        result = factors[0]
        for margin, factor in zip(self.margins[1:], factors[1:], strict=True):
            result = result.tensor(factor, margin.size)
        return result


@dataclass(eq=False)
class Derivative(TermBasis):
    """A term's basis, differentiated ``order`` times in a column that it reads."""

    column: int
    order: int

    def local(self, table: Table) -> Local:
        shares = [range(self.order + 1) if self.column in m.reads else [0] for m in self.margins]
        total: Array | float = 0.0
        for times in (t for t in itertools.product(*shares) if sum(t) == self.order):  # Leibniz
            factors = [
                margin.derivative(table, self.column, count) if count else margin.local(table)
                for margin, count in zip(self.margins, times, strict=True)
            ]
            local = self._product(factors)
            ways = math.factorial(self.order) / math.prod(map(math.factorial, times))
            total = total + ways * local.values
        return local._replace(values=np.asarray(total))


class Part(NamedTuple):
    """A penalized subspace of a term, which can have a smoothing parameter of its own.

    A lone margin has one. A product has one for each main effect and each interaction of free
    and penalized functions, as in smoothing-spline analysis of variance.
    """

    term: int
    penalized: tuple[int, ...]  # the margins whose penalized functions it multiplies
    free: tuple[int, ...]  # those whose free functions it multiplies


@dataclass
class Coordinates:
    """Features of a sum of terms, in which the squared norm of a function is ‖b[penalized]‖².

    The constant is left to the intercept. Free features are Bernoulli polynomials, of norm 1 in
    the usual Sobolev norm.

    Attributes
    ----------
    transforms : list of ndarray
        For each term, the coefficients of its features (columns) in its basis (rows).
    term, part : ndarray of shape (p,)
        Where each feature belongs; ``part`` is FREE for one that is not penalized.
    parts : list of Part
    levels : ndarray of shape (levels, k), optional
        The features of each level of a large factor, as `by_level` gives them.
    """

    transforms: list[Array]
    term: Array
    part: Array
    parts: list[Part]
    levels: Array | None = None

    @classmethod
    def of(
        cls, terms: Sequence[TermBasis], scales: Sequence[float], breadths: Sequence[float]
    ) -> "Coordinates":
        """Split each term, whose kernel is multiplied by its scale, into subspaces.

        A term leaves out products that are rough in several margins at once: the fewer, the
        greater its breadth. With a breadth of 0 it keeps them all.
        """
        transforms: list[Array] = []
        parts: list[Part] = []
        labels: list[int] = []
        levelled = []
        for index, term in enumerate(terms):
            blocks = [np.zeros((term.size, 0))]
            alone = len(term.margins) == 1
            splits = (m.lone_subspaces() if alone else m.subspaces() for m in term.margins)
            for choice in itertools.product(*splits):
                kinds = [subspace.kind for subspace in choice]
                if set(kinds) == {"constant"} or not all(s.basis.size for s in choice):
                    continue
                picks = _picks(choice, breadths[index])
                blocks.append(_products(choice, picks, math.sqrt(scales[index])))
                for margin, kind, pick in zip(term.margins, kinds, picks, strict=True):
                    if isinstance(margin, FactorMargin) and kind == "ridge":
                        levelled.append((margin, len(labels) + np.arange(len(pick)), pick))
                penalized = tuple(m for m, kind in enumerate(kinds) if kind in ("ridge", "graded"))
                labels += [len(parts) if penalized else FREE] * blocks[-1].shape[1]
                if penalized:
                    free = tuple(m for m, kind in enumerate(kinds) if kind == "free")
                    parts.append(Part(index, penalized, free))
            transforms.append(np.hstack(blocks))
        owner = np.repeat(np.arange(len(terms)), [transform.shape[1] for transform in transforms])
        return cls(transforms, owner, np.array(labels, dtype=np.intp), parts, by_level(levelled))

    def shrunk(self) -> "Coordinates":
        """Return the same features in two parts for all terms: the penalized, and the free."""
        part = np.unique(self.part == FREE, return_inverse=True)[1]
        return replace(self, part=part, parts=[Part(0, (), ())] * (part.max() + 1))

    def take(self, kept: Array) -> "Coordinates":
        """Return the features that a mask keeps."""
        transforms = [t[:, kept[self.term == index]] for index, t in enumerate(self.transforms)]
        return Coordinates(transforms, self.term[kept], self.part[kept], self.parts)


def by_level(blocks: Iterable[tuple[FactorMargin, Array, Array]]) -> Array | None:
    """Return a row of features for each level of the factor that has most, if it has many.

    Each block is a factor, some features, and the level outside which each of them is 0.
    """
    found: dict[int, list[Array]] = {}
    for factor, features, levels in blocks:
        rows = features[np.argsort(levels, kind="stable")].reshape(factor.size, -1)
        found.setdefault(factor.column, []).append(rows)
    # factor(g)*factor(g) would list a feature twice.
    tables = (np.hstack(rows) for rows in found.values())
    large = (t for t in tables if t.size >= _MANY and len(np.unique(t)) == t.size)
    return max(large, key=np.size, default=None)


def _picks(choice: Sequence[Subspace], breadth: float) -> Array:
    """Return which function of each subspace (rows) enters each product (columns)."""
    counts = np.array([subspace.basis.shape[1] for subspace in choice])
    index = np.indices(counts.tolist()).reshape(len(choice), -1)
    graded = np.array([subspace.kind == "graded" for subspace in choice])
    if breadth and graded.any():
        # The penalty of a product grows with the product of its frequencies: keep the least.
        index = index[:, np.prod(index[graded] + 1, axis=0) <= 2 * breadth * counts[graded].max()]
    return index


def _products(choice: Sequence[Subspace], picks: Array, scale: float) -> Array:
    result = np.full((1, picks.shape[1]), scale)
    for subspace, columns in zip(choice, picks, strict=True):
        result = (result[:, None] * subspace.basis.take(columns, axis=1)).reshape(-1, len(columns))
    return result
