"""Coordinate descent with conjugate-gradient steps, for many active features or sparse ones.

Sweeps find which coefficients sit at a kink or a bound. Conjugate gradients then minimize over the
others, where sweeps alone would crawl.
"""

from typing import Any

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.penalties.separable import Separable
from hoerl.solvers.hessians import ColumnHessian, GramHessian, Hessian
from hoerl.solvers.quadratic import Quadratic

_SWEEPS = 2
_CONJUGATE_STEPS = 40


class CoordinateDescent:
    """Works on coefficients together with their image, from which each gradient is one product.

    The image of b is H b for a Gram matrix, and S'b followed by shift'b for columns.
    """

    def __init__(self, hessian: Hessian, penalty: Separable) -> None:
        self.penalty, self.diagonal = penalty, hessian.diagonal
        self.everything = np.arange(hessian.size)
        self.storage: tuple[Array, Any, Any, Array, bool]
        if isinstance(hessian, GramHessian):
            self.width = hessian.size + 1
            self.storage = (hessian.matrix.ravel(), None, None, np.zeros(hessian.size), True)
            return
        assert isinstance(hessian, ColumnHessian)
        S = hessian.features
        self.width = S.shape[1] + 1
        if sparse.issparse(S):
            # Unsigned indices spare the compiled loop a test for negative ones.
            pattern = S.indices.astype(np.uint32), S.indptr.astype(np.uint64)
            self.storage = (S.data, *pattern, hessian.shift, False)
        else:
            self.storage = (S.ravel(), None, None, hessian.shift, False)

    def solve(
        self, quadratic: Quadratic, lam: float, start: Array, tolerance: float, rounds: int
    ) -> tuple[Array, bool]:
        """Return the coefficients, and whether they reached ``tolerance`` in so many rounds."""
        penalty, linear, lams = self.penalty, quadratic.linear[:, 0].copy(), np.array([lam])
        threshold, ridge = lam * penalty.l1, lam * penalty.l2
        terms = (linear, self.diagonal, threshold, ridge, penalty.lower, penalty.upper)
        coef = np.clip(start, penalty.lower, penalty.upper)
        used = np.flatnonzero(coef)
        image = self._image(used, coef[used])
        chosen, wanted = self.everything, 0.1
        for _ in range(rounds):
            checkpoint()
            for _ in range(_SWEEPS):
                _sweep(*self.storage, chosen, *terms, coef, image)
                chosen = np.flatnonzero(coef) if chosen is self.everything else chosen
            self._conjugate_gradients(terms, coef, image, wanted)
            descent = linear - self._products(self.everything, image)
            gap = quadratic.certify(penalty, coef[None, :, None], lams, descent[None, :, None])[1][
                0
            ]
            if gap <= tolerance:
                return coef, True
            chosen = np.flatnonzero((coef != 0) | (np.abs(descent) > threshold))
            wanted = float(np.clip(0.5 * tolerance / gap, 0.02, 0.5))
        return coef, False

    def _image(self, chosen: Array, values: Array) -> Array:
        image = np.zeros(self.width)
        _accumulate(*self.storage[:4], chosen, values, image)
        return image

    def _products(self, chosen: Array, image: Array) -> Array:
        products = np.empty(len(chosen))
        _products(*self.storage, chosen, image, products)
        return products

    def _conjugate_gradients(self, terms: tuple, coef: Array, image: Array, wanted: float) -> None:
        """Cut the gradient of the coefficients that are free to move by the factor ``wanted``."""
        _, _, threshold, _, lower, upper = terms
        face = np.flatnonzero(((coef != 0) | (threshold == 0)) & (coef > lower) & (coef < upper))
        linear, diagonal, threshold, ridge, lower, upper = (term[face] for term in terms)
        b, inverse = coef[face], 1 / np.where(diagonal + ridge > 0, diagonal + ridge, np.inf)
        first = linear - self._products(face, image) - ridge * b - threshold * np.sign(b)
        lower = np.where((threshold > 0) & (b > 0), np.maximum(lower, 0), lower)
        upper = np.where((threshold > 0) & (b < 0), np.minimum(upper, 0), upper)

        residual, direction, step = first.copy(), first * inverse, np.zeros(len(face))
        energy = residual @ direction
        target = wanted**2 * energy
        for _ in range(_CONJUGATE_STEPS):
            if energy <= target:
                break
            curved = self._products(face, self._image(face, direction)) + ridge * direction
            curvature = direction @ curved
            if curvature <= 1e-14 * energy:  # a flat direction: the sweeps will exchange columns
                break
            step += energy / curvature * direction
            residual -= energy / curvature * curved
            previous, energy = energy, residual @ (residual * inverse)
            direction = residual * inverse + energy / previous * direction

        for share in (1.0, 0.3, 0.1, 0.01):
            moved = np.clip(b + share * step, lower, upper)
            change = moved - b
            shift = self._image(face, change)
            curvature = change @ (self._products(face, shift) + ridge * change)
            if first @ change > curvature / 2:
                coef[face] = moved
                image += shift
                return


@jit
def _products(
    values: Array,
    rows: Any,
    starts: Any,
    shift: Array,
    gram: bool,
    chosen: Array,
    image: Array,
    products: Array,
) -> None:
    """Read the ``chosen`` entries of H b from the image of b."""
    n = len(image) - 1
    for a in range(len(chosen)):
        j, total = chosen[a], 0.0
        if rows is not None:
            for k in range(starts[j], starts[j + 1]):
                total += values[k] * image[rows[k]]
        elif gram:
            total = image[j]
        else:
            column = values[j * n :]
            for i in range(n):
                total += column[i] * image[i]
        products[a] = total - shift[j] * image[n]


@jit
def _accumulate(
    values: Array, rows: Any, starts: Any, shift: Array, chosen: Array, amounts: Array, image: Array
) -> None:
    """Update the image for a change of ``amounts`` in the ``chosen`` coefficients."""
    n, last = len(image) - 1, len(chosen) - 1
    for k in range(len(chosen)):
        j, s = chosen[k], amounts[k]
        image[n] += s * shift[j]
        if rows is not None:
            for entry in range(starts[j], starts[j + 1]):
                image[rows[entry]] += s * values[entry]
        elif k | 3 > last:
            a = values[j * n :]
            for i in range(n):
                image[i] += s * a[i]
        elif k % 4 == 0:  # four dense columns at a time keep the memory bus full
            a, b = values[j * n :], values[chosen[k + 1] * n :]
            c, d = values[chosen[k + 2] * n :], values[chosen[k + 3] * n :]
            t, u, v = amounts[k + 1], amounts[k + 2], amounts[k + 3]
            for i in range(n):
                image[i] += s * a[i] + t * b[i] + u * c[i] + v * d[i]


@jit
def _sweep(
    values: Array,
    rows: Any,
    starts: Any,
    shift: Array,
    gram: bool,
    chosen: Array,
    linear: Array,
    diagonal: Array,
    threshold: Array,
    ridge: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    image: Array,
) -> None:
    change = np.empty(1)
    for a in range(len(chosen)):
        j, one = chosen[a], chosen[a : a + 1]
        _products(values, rows, starts, shift, gram, one, image, change)
        pull = linear[j] - change[0]
        pull += diagonal[j] * coef[j]
        excess, b = abs(pull) - threshold[j], 0.0
        if excess > 0 and diagonal[j] + ridge[j] > 0:
            b = (excess if pull > 0 else -excess) / (diagonal[j] + ridge[j])
        b = lower[j] if b < lower[j] else upper[j] if b > upper[j] else b
        if b != coef[j]:
            change[0] = b - coef[j]
            _accumulate(values, rows, starts, shift, one, change, image)
            coef[j] = b
