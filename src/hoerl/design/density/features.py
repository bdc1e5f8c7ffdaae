"""The features of a log-density, kept as products of each margin's functions.

In three dimensions a tensor-product basis has thousands of functions, of which a few hundred
combinations matter. With the factors kept apart, the matrix between the two is never formed.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record
from hoerl.design.columns import Columns, Table
from hoerl.design.splines.design import BasisDesign
from hoerl.design.splines.margins import FactorMargin, KernelMargin, Margin, Subspace
from hoerl.design.splines.terms import FREE, TermBasis, by_level


@dataclass(eq=False)
class Products(Record, tag="density_products"):
    """The features of a term: column j of ``index`` picks one function of each of its margins."""

    margins: list[int]
    index: Array
    gain: float

    @property
    def size(self) -> int:
        return self.index.shape[1]


@dataclass(eq=False)
class Features(Record, tag="density_features"):
    """The constant, then the features of each term. The squared norm of f is ‖b[penalized]‖².

    Attributes
    ----------
    columns : Columns
        Of the table of coordinates that the margins read.
    margins : list of Margin
    functions : list of ndarray
        For each margin, the coefficients of its functions (columns) in its basis (rows).
    terms : list of Products
    part : ndarray of shape (size - 1,)
        The penalized subspace of each feature, or FREE.
    labels : list of str
        The name of each part.
    thinned : ndarray of bool
        Which parts are penalized in several margins, and so keep only their smoothest products.
    """

    columns: Columns
    margins: list[Margin]
    functions: list[Array]
    terms: list[Products]
    part: Array
    labels: list[str]
    thinned: Array

    @classmethod
    def of(
        cls,
        columns: Columns,
        margins: Sequence[tuple[str, Margin]],
        terms: Sequence[tuple[float, list[int]]],
        most: int,
    ) -> "Features":
        """Split terms, each a multiple of a product of named margins, into parts.

        A thinned part keeps about ``most`` products.
        """
        subspaces = [margin.subspaces() for _, margin in margins]
        products, part, thinned = [], [], []
        labels: list[str] = []
        for scale, members in terms:
            blocks = []
            for choice in itertools.product(*(_with_offsets(subspaces[m]) for m in members)):
                kinds = [subspace.kind for subspace, _ in choice]
                if set(kinds) == {"constant"} or not all(s.basis.size for s, _ in choice):
                    continue
                offsets = np.array([offset for _, offset in choice])
                blocks.append(_smoothest([s for s, _ in choice], most) + offsets[:, None])
                penalized = not {"constant", "free"}.issuperset(kinds)
                part += [len(labels) if penalized else FREE] * blocks[-1].shape[1]
                if penalized:
                    labels.append(_label([margins[m][0] for m in members], kinds))
                    thinned.append(kinds.count("graded") > 1)
            if blocks:
                products.append(Products(members, np.hstack(blocks), math.sqrt(scale)))
        functions = [np.hstack([subspace.basis for subspace in own]) for own in subspaces]
        kept = [margin for _, margin in margins]
        parts = np.array(part, dtype=np.intp), labels, np.array(thinned, dtype=bool)
        return cls(columns, kept, functions, products, *parts)

    @property
    def size(self) -> int:
        return 1 + len(self.part)

    @property
    def separable(self) -> bool:
        """Whether every feature is a product of functions of one column each."""
        reads = [[c for m in term.margins for c in self.margins[m].reads] for term in self.terms]
        single = all(len(margin.reads) == 1 for margin in self.margins)
        return single and all(len(set(columns)) == len(columns) for columns in reads)

    @property
    def levels(self) -> Array | None:
        """The features of each level of a large factor, counted as in ``part``."""
        blocks, first = [], 0
        for term in self.terms:
            for member, index in zip(term.margins, term.index, strict=True):
                if isinstance(margin := self.margins[member], FactorMargin):
                    own = np.flatnonzero(index)  # function 0 is the constant
                    blocks.append((margin, first + own, index[own]))
            first += term.size
        return by_level(blocks)

    def margin_values(self, margin: int, points: Array) -> Array:
        """Return the functions of one margin at some points."""
        design = BasisDesign(Table(points, self.columns), [TermBasis("", [self.margins[margin]])])
        if isinstance(self.margins[margin], KernelMargin):  # its functions are its basis
            return self.margins[margin].local(design.table).values
        return design.dense() @ self.functions[margin]

    def matrix(self, points: Array) -> Array:
        """Return the features at some points."""
        values = [self.margin_values(m, points).T.copy() for m in range(len(self.margins))]
        blocks = [np.ones((1, len(points)))]
        for term in self.terms:
            factors = (values[m][index] for m, index in zip(term.margins, term.index, strict=True))
            blocks.append(reduce(np.multiply, factors) * term.gain)
        return np.vstack(blocks).T

    def function(self, points: Array, coef: Array) -> Array:
        """Return ``matrix(points) @ coef``, by way of the sparse basis."""
        if not self.terms:
            return np.full(len(points), coef[0])
        if isinstance(lone := self.margins[0], KernelMargin) and lone.features.rank == len(
            self.part
        ):
            design = lone.features.design(Table(points, self.columns))  # needs no whitening of rows
            return coef[0] + self.terms[0].gain * design.times(coef[1:, None])[:, 0]
        blocks, first = [], 1
        for term in self.terms:
            functions = [self.functions[m].T for m in term.margins]
            core = np.zeros([len(own) for own in functions])
            core[tuple(term.index)] = term.gain * coef[first : first + term.size]
            blocks.append(along_each(core, functions).ravel())
            first += term.size
        return coef[0] + self._basis(points).times(np.concatenate(blocks)[:, None])[:, 0]

    def sums(self, points: Array, weights: Array) -> Array:
        """Return ``weights @ matrix(points)``, by way of the sparse basis."""
        if not (self.terms and len(points)):
            return np.r_[weights.sum(), np.zeros(len(self.part))]
        blocks, basis = [[weights.sum()]], self._basis(points)
        raw = np.split(basis.transpose_times(weights[:, None]), basis.firsts[1:-1])
        for term, own in zip(self.terms, raw, strict=True):
            functions = [self.functions[m] for m in term.margins]
            core = along_each(own, functions).reshape([each.shape[1] for each in functions])
            blocks.append(term.gain * core[tuple(term.index)])
        return np.concatenate(blocks)

    def _basis(self, points: Array) -> BasisDesign:
        terms = [TermBasis("", [self.margins[m] for m in term.margins]) for term in self.terms]
        return BasisDesign(Table(points, self.columns), terms)


def along_each(tensor: Array, matrices: Sequence[Array]) -> Array:
    """Contract each axis of a tensor with the rows of a matrix. Leading axes may be flattened."""
    for matrix in matrices:
        tensor = tensor.reshape(len(matrix), -1).T @ matrix
    return tensor


def _with_offsets(subspaces: list[Subspace]) -> list[tuple[Subspace, int]]:
    offsets = itertools.accumulate((subspace.basis.shape[1] for subspace in subspaces), initial=0)
    return list(zip(subspaces, offsets, strict=False))


def _smoothest(choice: list[Subspace], most: int) -> Array:
    """Return the index of each factor in the products that the penalty suppresses least."""
    counts = [subspace.basis.shape[1] for subspace in choice]
    graded = np.array([subspace.kind == "graded" for subspace in choice])
    if graded.sum() < 2:
        return np.indices(counts).reshape(len(choice), -1)
    counts = np.where(graded, np.minimum(counts, most), counts).tolist()
    index = np.indices(counts).reshape(len(choice), -1)
    roughness = np.prod(2 * index[graded] + 3, axis=0)  # function k has about k + 3/2 half-waves
    return index[:, roughness <= np.sort(roughness)[:most][-1]]


def _label(names: list[str], kinds: list[str]) -> str:
    pairs = zip(names, kinds, strict=True)
    return "*".join(f"free {n}" if kind == "free" else n for n, kind in pairs if kind != "constant")
