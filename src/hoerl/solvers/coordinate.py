"""Coordinate descent with conjugate-gradient steps, for sparse features.

Sweeps find which coefficients sit at a kink or a bound. Conjugate gradients then minimize over the
others, where sweeps alone would crawl.
"""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.penalties.separable import Separable
from hoerl.solvers.hessians import ColumnHessian
from hoerl.solvers.quadratic import Quadratic

_SWEEPS = 2
_CONJUGATE_STEPS = 40
_ROUND = 12  # products that a round is counted as


class CoordinateDescent:
    """Works on coefficients b together with their image, S'b followed by shift'b."""

    def __init__(self, hessian: ColumnHessian, penalty: Separable) -> None:
        S, self.penalty, self.diagonal = hessian.features, penalty, hessian.diagonal
        self.everything, self.width = np.arange(hessian.size), S.shape[1] + 1
        # Unsigned indices spare the compiled loop a test for negative ones.
        pattern = S.indices.astype(np.uint32), S.indptr.astype(np.uint64)
        self.storage = (S.data, *pattern, hessian.shift)

    def solve(
        self, quadratic: Quadratic, lams: Array, starts: Array, tolerance: float, steps: int
    ) -> tuple[Array, Array, Array]:
        """Return (1, m) coefficients and descents, and if they reached ``tolerance`` in time."""
        penalty, linear = self.penalty, quadratic.linear[:, 0].copy()
        threshold, ridge = lams[0] * penalty.l1, lams[0] * penalty.l2
        terms = (linear, self.diagonal, threshold, ridge, penalty.lower, penalty.upper)
        coef = np.clip(starts[0], penalty.lower, penalty.upper)
        used = np.flatnonzero(coef)
        image = self._image(used, coef[used])
        chosen, wanted, gap = self.everything, 0.1, np.full(1, np.inf)
        for _ in range(steps // _ROUND):
            checkpoint()
            for _ in range(_SWEEPS):
                _sweep(*self.storage, chosen, *terms, coef, image)
                chosen = np.flatnonzero(coef) if chosen is self.everything else chosen
            self._conjugate_gradients(terms, coef, image, wanted)
            descent = linear - self._products(self.everything, image)
            gap = quadratic.certify(penalty, coef[None, :, None], lams, descent[None, :, None])[1]
            if gap[0] <= tolerance:
                break
            chosen = np.flatnonzero((coef != 0) | (np.abs(descent) > threshold))
            wanted = min(max(0.5 * tolerance / gap[0], 0.02), 0.5)
        return coef[None], descent[None], gap <= tolerance

    def _image(self, chosen: Array, values: Array) -> Array:
        image = np.zeros(self.width)
        _accumulate(*self.storage, chosen, values, image)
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

        step = _newton_step(*self.storage, face, ridge, inverse, first.copy(), self.width, wanted)
        for share in (1.0, 0.3, 0.1, 0.01):
            moved = np.clip(b + share * step, lower, upper)
            change = moved - b
            shift = self._image(face, change)
            curvature = shift[:-1] @ shift[:-1] - shift[-1] ** 2 + change @ (ridge * change)
            if first @ change > curvature / 2:
                coef[face] = moved
                image += shift
                return


@jit
def _newton_step(
    values: Array,
    rows: Array,
    starts: Array,
    shift: Array,
    face: Array,
    ridge: Array,
    inverse: Array,
    residual: Array,
    width: int,
    wanted: float,
) -> Array:
    """Return a move on the ``face`` that cuts the ``residual`` by the factor ``wanted``."""
    m, energy, previous = len(face), 0.0, np.inf
    step, direction, curved, image = np.zeros(m), np.zeros(m), np.empty(m), np.empty(width)
    for a in range(m):
        energy += residual[a] ** 2 * inverse[a]
    target = wanted**2 * energy
    for _ in range(_CONJUGATE_STEPS):
        if energy <= target:
            break
        momentum, curvature = energy / previous, 0.0
        for a in range(m):
            direction[a] = residual[a] * inverse[a] + momentum * direction[a]
        for i in range(width):
            image[i] = 0.0
        _accumulate(values, rows, starts, shift, face, direction, image)
        _products(values, rows, starts, shift, face, image, curved)
        for a in range(m):
            curved[a] += ridge[a] * direction[a]
            curvature += direction[a] * curved[a]
        if curvature <= 1e-14 * energy:  # a flat direction: the sweeps will exchange columns
            break
        length, previous, energy = energy / curvature, energy, 0.0
        for a in range(m):
            step[a] += length * direction[a]
            residual[a] -= length * curved[a]
            energy += residual[a] ** 2 * inverse[a]
    return step


@jit
def _products(
    values: Array,
    rows: Array,
    starts: Array,
    shift: Array,
    chosen: Array,
    image: Array,
    products: Array,
) -> None:
    """Read the ``chosen`` entries of H b from the image of b."""
    for a in range(len(chosen)):
        j, total = chosen[a], 0.0
        for k in range(starts[j], starts[j + 1]):
            total += values[k] * image[rows[k]]
        products[a] = total - shift[j] * image[-1]


@jit
def _accumulate(
    values: Array,
    rows: Array,
    starts: Array,
    shift: Array,
    chosen: Array,
    amounts: Array,
    image: Array,
) -> None:
    """Update the image for a change of ``amounts`` in the ``chosen`` coefficients."""
    shifted = 0.0
    for a in range(len(chosen)):
        j, amount = chosen[a], amounts[a]
        shifted += amount * shift[j]
        for k in range(starts[j], starts[j + 1]):
            image[rows[k]] += amount * values[k]
    image[-1] += shifted


@jit
def _sweep(
    values: Array,
    rows: Array,
    starts: Array,
    shift: Array,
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
    for j in chosen:
        pull = linear[j] + diagonal[j] * coef[j] + shift[j] * image[-1]
        for k in range(starts[j], starts[j + 1]):
            pull -= values[k] * image[rows[k]]
        excess, b = abs(pull) - threshold[j], 0.0
        if excess > 0 and diagonal[j] + ridge[j] > 0:
            b = (excess if pull > 0 else -excess) / (diagonal[j] + ridge[j])
        b = lower[j] if b < lower[j] else upper[j] if b > upper[j] else b
        if b != coef[j]:
            change, coef[j] = b - coef[j], b
            image[-1] += change * shift[j]
            for k in range(starts[j], starts[j + 1]):
                image[rows[k]] += change * values[k]
