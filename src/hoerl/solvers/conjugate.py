"""Projected conjugate gradients on dense features, at many values of lam at once.

A product with the Hessian is bound by memory, so a batch shares each one. Steps are multiplied in
single precision, which errs by a share of the step; gaps come from products in double precision.
A coefficient that would cross a kink or a bound stops there, and the objective never rises.

The preconditioner is a diagonal plus the features' strongest common factors. Conjugate gradients
would otherwise have to find those anew whenever a coefficient enters or leaves.
"""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.design.dense import times_few
from hoerl.penalties.separable import Separable
from hoerl.solvers.hessians import Hessian
from hoerl.solvers.quadratic import Quadratic

_FLAT = 1e-7  # a curvature this far below the diagonal's is lost in single precision
_MOST_GAIN = 1e-10  # in the squared gradient, before it is computed afresh
_LEAST_OWN = 1e-4  # the share of a feature's curvature that is never put down to common factors
_PROBES = 12  # vectors that look for common factors
_STRONG = 6  # how many times the weakest one found a factor must be, to be worth its cost
_ENERGY, _LENGTH = 0, 1


class ConjugateGradients:
    """Works on the Hessian scaled to a unit diagonal: a Gram matrix, or S S'."""

    def __init__(self, hessian: Hessian, penalty: Separable) -> None:
        self.penalty, self.size = penalty, np.sqrt(hessian.diagonal)
        self.rows, self.columns = hessian.rough
        loadings = self._loadings()
        self.common = loadings * self.size
        self.own = np.maximum(1 - (loadings**2).sum(axis=0), _LEAST_OWN) * self.size**2

    def _loadings(self) -> Array:
        """Return a few rows U, such that U'U is the leading part of the scaled Hessian."""
        image = np.random.default_rng(0).standard_normal((len(self.size), _PROBES), np.float32)
        for _ in range(2):
            probes = np.linalg.qr(image)[0]
            image = times_few(self.columns, probes)
            image = image if self.rows is self.columns else times_few(self.rows, image)
        values, vectors = np.linalg.eigh((probes.T @ image).astype(np.float64))
        strong = values > _STRONG * max(values[0], 1)
        return (vectors[:, strong] / np.sqrt(values[strong])).T @ image.T

    def solve(
        self, quadratic: Quadratic, lams: Array, starts: Array, tolerance: float, steps: int
    ) -> tuple[Array, Array, Array]:
        """Return (L, m) coefficients and descents, and which reached ``tolerance`` in time."""
        penalty, unfinished = self.penalty, np.arange(len(lams))
        coef = np.clip(starts * (self.size > 0), penalty.lower, penalty.upper)
        # A ridge makes the gap fall with the square of the gradient.
        power = 1 if penalty.l2[penalty.l1 > 0].all() else 2
        descents = np.empty(coef.shape)
        while True:
            some = coef[unfinished, :, None]
            descent = quadratic.descent(some)
            gap = quadratic.certify(penalty, some, lams[unfinished], descent)[1]
            left, descents[unfinished] = gap > tolerance, descent[..., 0]
            unfinished = unfinished[left]
            if not len(unfinished) or steps <= 0:
                return coef, descents, ~np.isin(np.arange(len(lams)), unfinished)
            gains = np.clip((0.6 * tolerance / gap[left]) ** power, _MOST_GAIN, 0.1)
            some = some[left, :, 0]
            steps -= self._descend(lams[unfinished], some, descent[left, :, 0], gains, steps)
            coef[unfinished] = some

    def _descend(self, lams: Array, coef: Array, descent: Array, gains: Array, steps: int) -> int:
        """Cut each squared gradient by its factor in ``gains``; return the steps taken."""
        rows, gram = self.rows, self.rows is self.columns
        state, sizes = np.zeros((2, *coef.shape)), np.zeros((2, len(lams)))
        fixed = lams, self.size, *self.penalty.arrays, coef, descent, *state, sizes
        going, change = np.arange(len(lams)), np.zeros(coef.shape, np.float32)
        for step in range(steps):
            checkpoint()
            directions = _turn(going, change, self.own, self.common, *fixed)
            if not step:
                targets = gains * sizes[_ENERGY]
            left = sizes[_ENERGY, going] > targets[going]
            if not left.any():
                return step + 1
            going = going[left]
            change = np.ascontiguousarray(times_few(self.columns, directions[left].T).T)
            _advance(going, change, rows, gram, *fixed)
            if not gram:
                change = np.ascontiguousarray(times_few(rows, change.T).T)
        return steps


@jit
def _turn(
    going: Array,
    changes: Array,
    own: Array,
    common: Array,
    lams: Array,
    size: Array,
    l1: Array,
    l2: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    descent: Array,
    residuals: Array,
    directions: Array,
    sizes: Array,
) -> Array:
    """Take the last ``changes`` off the descent; return new directions, scaled to length 1."""
    scaled, free = np.empty((len(going), len(size)), np.float32), np.empty(len(size))
    fresh, rate, steepest = np.empty(len(size)), np.empty(len(size)), np.empty(len(size))
    for a in range(len(going)):
        i, change, out = going[a], changes[a], scaled[a]
        b, pulls, residual, direction = coef[i], descent[i], residuals[i], directions[i]
        lam, length, energy, overlap = lams[i], sizes[_LENGTH, i], 0.0, 0.0
        for j in range(len(size)):
            pulls[j] -= length * size[j] * change[j]
        for j in range(len(size)):
            x, threshold, ridge = b[j], lam * l1[j], lam * l2[j]
            pull, low, high, curvature = pulls[j] - ridge * x, lower[j], upper[j], own[j]
            rise = pull - (threshold if x >= 0 else -threshold)
            fall = pull + (threshold if x <= 0 else -threshold)
            r = rise if (rise > 0) & (x < high) else fall if (fall < 0) & (x > low) else 0.0
            inside = (low < x) & (x < high) & ((x != 0) | (threshold == 0))
            rate[j] = 1 / (curvature + ridge) if (curvature > 0) & (inside | (r != 0)) else 0.0
            fresh[j], free[j] = r, inside
        _precondition(fresh, rate, free, common, steepest)
        for j in range(len(size)):
            energy += steepest[j] * fresh[j]
            overlap += steepest[j] * residual[j]
            residual[j] = fresh[j]
        before, length = sizes[_ENERGY, i], 0.0
        momentum = (energy - overlap) / before if before > 0 and energy > overlap else 0.0
        for j in range(len(size)):
            direction[j] = d = steepest[j] + momentum * free[j] * direction[j]
            length += (d * size[j]) ** 2
        sizes[_ENERGY, i], sizes[_LENGTH, i] = energy, np.sqrt(length)
        inverse = 1 / np.sqrt(length) if length > 0 else 0.0
        for j in range(len(size)):
            out[j] = direction[j] * size[j] * inverse
    return scaled


@jit
def _precondition(residual: Array, rate: Array, free: Array, common: Array, move: Array) -> None:
    """Solve (diag(1 / rate) + common' common) move = residual where ``rate`` is not 0."""
    rank, m = common.shape
    system = np.empty((rank, rank + 1))
    for _ in range(2):  # again without those that the factors push back into a kink or a bound
        for a in range(rank):
            for j in range(m):
                move[j] = rate[j] * common[a, j]
            for b in range(a, rank + 1):
                row, total = common[b] if b < rank else residual, 1.0 * (a == b)
                for j in range(m):
                    total += move[j] * row[j]
                system[a, b] = total
        for a in range(rank):
            for b in range(a + 1, rank):
                for c in range(b, rank + 1):
                    system[b, c] -= system[a, b] * system[a, c] / system[a, a]
        for j in range(m):
            move[j] = residual[j]
        for a in range(rank - 1, -1, -1):
            along = system[a, rank] / system[a, a]
            for b in range(a):
                system[b, rank] -= system[b, a] * along
            for j in range(m):
                move[j] -= along * common[a, j]
        dropped = 0
        for j in range(m):
            stuck = (free[j] == 0) & (rate[j] > 0) & (move[j] * residual[j] <= 0)
            rate[j] = 0.0 if stuck else rate[j]
            move[j] *= rate[j]
            dropped += stuck
        if not dropped:
            break


@jit
def _advance(
    going: Array,
    images: Array,
    rows: Array,
    gram: bool,
    lams: Array,
    size: Array,
    l1: Array,
    l2: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    descent: Array,
    residuals: Array,
    directions: Array,
    sizes: Array,
) -> None:
    """Move along each direction, and turn its image under ``rows`` into that of the move."""
    moved, trial = np.empty(len(size)), np.empty(images.shape[1], np.float32)
    for a in range(len(going)):
        i, image = going[a], images[a]
        b, residual, direction, length = coef[i], residuals[i], directions[i], sizes[_LENGTH, i]
        fall, curvature = _parabola(direction, image, gram, length, size, lams[i], l2, residual)
        share, found = fall / max(curvature, _FLAT * length**2), False
        for _ in range(30 if 0 < share < np.inf else 0):
            for k in range(len(image)):
                trial[k] = share * image[k]
            for j in range(len(size)):
                moved[j] = share * direction[j]
                wanted, kinked = b[j] + moved[j], lams[i] * l1[j] > 0
                x = 0.0 if kinked & (b[j] * wanted < 0) else wanted
                x = lower[j] if x < lower[j] else upper[j] if x > upper[j] else x
                if x != wanted:
                    amount, row = np.float32((x - wanted) * size[j] / length), rows[j]
                    moved[j] = x - b[j]
                    for k in range(len(row)):
                        trial[k] += amount * row[k]
            fall, curvature = _parabola(moved, trial, gram, length, size, lams[i], l2, residual)
            found = fall > 0.55 * curvature
            if found:
                break
            share *= 0.4
        for k in range(len(image)):
            image[k] = trial[k] if found else 0.0
        for j in range(len(size) if found else 0):
            x, low, high = b[j] + moved[j], lower[j], upper[j]
            b[j] = low if moved[j] <= low - b[j] else high if moved[j] >= high - b[j] else x


@jit
def _parabola(
    move: Array,
    image: Array,
    gram: bool,
    length: float,
    size: Array,
    lam: float,
    l2: Array,
    residual: Array,
) -> tuple[float, float]:
    """Return the rate at which the objective falls along a move, and its curvature."""
    fall, ridge, squares = 0.0, 0.0, 0.0
    for j in range(len(move)):
        fall, ridge = fall + move[j] * residual[j], ridge + l2[j] * move[j] * move[j]
    for k in range(len(image)):
        squares += (move[k] * size[k] if gram else length * image[k]) * image[k]
    return fall, lam * ridge + length * squares
