"""A design with its standardization and its intercept, as one linear map."""

from dataclasses import dataclass, replace

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.design.base import Design
from hoerl.design.dense import DenseDesign
from hoerl.design.sparse import SparseDesign

_SMALL = 2**21  # this many numbers are worth copying, to save work in every product


@dataclass
class Features:
    """The matrix ``[(X[:, columns] - center) * gain, level]``.

    ``level`` is 1 for an intercept and 0 for none, so coefficients always end with an intercept.
    """

    design: Design
    center: Array
    gain: Array
    level: float
    columns: Array | None = None  # of the design; None is all

    @property
    def shape(self) -> tuple[int, int]:
        return self.design.shape[0], len(self.gain) + 1

    def times(self, coef: Array) -> Array:
        """Return Z @ coef for coef of shape (p + 1,) or (p + 1, K)."""
        scaled = coef[:-1].reshape(len(self.gain), coef[-1].size) * self.gain[:, None]
        constant = self.level * coef[-1] - self.center @ scaled
        if self.columns is not None:
            scaled, chosen = np.zeros((self.design.shape[1], scaled.shape[1])), scaled
            scaled[self.columns] = chosen
        product = self.design.times(scaled)
        product += constant
        return product if coef.ndim == 2 else product[:, 0]

    def transpose_times(self, values: Array) -> Array:
        """Return Z' @ values for values of shape (n,)."""
        product, total = self.design.transpose_times(values[:, None])[:, 0], values.sum()
        result = np.empty(len(self.gain) + 1)
        product = product if self.columns is None else product[self.columns]
        result[:-1], result[-1] = (product - total * self.center) * self.gain, self.level * total
        return result

    def rows(self, index: Array | slice) -> "Features":
        """Return some rows."""
        return replace(self, design=self.design.rows(index))

    def take(self, columns: Array) -> "Features":
        """Return some columns, in increasing order. Most of a large design is not copied."""
        n, p = self.design.shape
        inner = columns if self.columns is None else self.columns[columns]
        taken = Features(self.design, self.center[columns], self.gain[columns], self.level)
        if len(inner) == p:
            return taken
        if self.design.is_sparse or 4 * len(inner) <= p or n * len(inner) <= _SMALL:
            return replace(taken, design=self.design.take(inner))
        return replace(taken, columns=inner)

    def dense(self, rows: Array | None = None) -> Array:
        """Return the matrix, or some of its rows, in C order."""
        count = self.shape[0] if rows is None else len(rows)
        matrix, gain = np.empty((count, self.shape[1])), np.append(self.gain, 1.0)
        columns = slice(None) if self.columns is None else self.columns
        for block in row_blocks(count, self.design.shape[1], least=256):
            part = self.design.rows(block if rows is None else rows[block]).dense()
            np.subtract(part[:, columns], self.center, out=matrix[block, :-1])
            matrix[block, -1] = self.level
            matrix[block] *= gain
        return matrix

    def outer(self, factors: Array) -> Array:
        """Return the rows' Gram matrix, after multiplying the columns by ``factors``."""
        design = self.design if self.columns is None else self.design.take(self.columns)
        gram = design.outer(self.center, self.gain * factors[:-1])
        gram += (self.level * factors[-1]) ** 2
        return gram

    def squares(self, weights: Array) -> Array:
        """Return the weighted sum of squares of each column."""
        moments = self.design.moments(np.zeros((len(weights), 0)), weights, diagonal=True)
        chosen = slice(None) if self.columns is None else self.columns
        squares = moments.variance[chosen] + (moments.mean[chosen] - self.center) ** 2
        return moments.weight * np.append(squares * self.gain**2, self.level)

    @property
    def entries(self) -> int:
        """How many numbers a product reads."""
        n, p = self.shape
        return self.design.matrix.nnz if isinstance(self.design, SparseDesign) else n * p

    def compact(self) -> "Features":
        """Return the same matrix, as centred dense numbers if it is small."""
        n, p = self.design.shape
        if n * p > _SMALL / 16:
            return self
        matrix = np.subtract(self.design.dense(), self.center, order="C")
        return replace(self, design=DenseDesign(matrix), center=np.zeros(p))
