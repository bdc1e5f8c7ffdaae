"""A least-squares model that units of columns enter and leave, with the price of every move."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.solvers.gram_rows import COLLINEAR, GramRows


class Tableau:
    """The regression of every column, and of the response, on the columns in the model.

    Parameters
    ----------
    gram : GramRows
        Of columns with a mean square of 1, or 0.
    starts : ndarray of shape (units + 1,)
        Unit u is the columns ``starts[u]:starts[u + 1]``.

    Attributes
    ----------
    member : ndarray of shape (units,)
        Marks the units in the model.
    columns : ndarray
        Their columns, less those that others make redundant.
    """

    def __init__(self, gram: GramRows, starts: Array) -> None:
        self.gram, self.starts = gram, starts
        widths = np.diff(starts)
        self.unit_of = np.repeat(np.arange(len(widths)), widths)
        self.groups = np.flatnonzero(widths > 1)
        self.member = np.zeros(len(widths), dtype=bool)
        self.alone = np.append(widths[self.unit_of] == 1, False)
        gram.fetch(np.flatnonzero(~self.alone))
        self._empty()
        self.order = np.empty(0, dtype=np.int64)
        self.slopes, self.inverse = np.empty((0, gram.p + 1)), np.empty((0, 0))
        self.redundant: list[int] = []

    def _empty(self) -> None:
        self.variance, self.covariance = self.gram.diagonal.copy(), self.gram.response()
        self.count = 0

    @property
    def columns(self) -> Array:
        return self.order[: self.count]

    @property
    def error(self) -> float:
        """The mean squared residual."""
        return max(float(self.covariance[-1]), 0.0)

    @property
    def _state(self) -> tuple[Array, Array, Array, Array, Array, int]:
        return self.slopes, self.inverse, self.variance, self.covariance, self.order, self.count

    def add(self, unit: int) -> None:
        """Bring a unit in."""
        first, end = self.starts[unit : unit + 2].tolist()
        if self.gram.slot[first] < 0:  # the columns that would help most may be wanted next
            self.gram.fetch(np.array([first]), lambda: self.gains()[self.unit_of])
        self.member[unit] = True
        self.redundant += [column for column in range(first, end) if not self._enter(column)]

    def drop(self, unit: int) -> None:
        """Take a unit out."""
        for position in (self.unit_of[self.columns] == unit).nonzero()[0][::-1]:
            _leave(*self._state, position)
            self.count -= 1
        self.member[unit] = False
        waiting = [column for column in self.redundant if self.unit_of[column] != unit]
        # A nearly dependent column takes digits with it, and a false error could pass for a record.
        if _has_drifted(self.slopes, self.columns, self.gram.store, self.gram.slot, self.error):
            waiting = self.columns.tolist() + waiting
            self._empty()
        self.redundant = [column for column in waiting if not self._enter(column)]

    def _enter(self, column: int) -> bool:
        if self.variance[column] <= COLLINEAR:
            return False
        if self.count == len(self.order):
            extra = max(self.count, 64)
            self.order = np.concatenate([self.order, np.empty(extra, dtype=np.int64)])
            slopes, inverse = self.slopes, self.inverse
            self.slopes = np.empty((len(self.order), slopes.shape[1]))
            self.inverse = np.empty((len(self.order), len(self.order)))
            self.slopes[: self.count], self.inverse[: self.count, : self.count] = slopes, inverse
        entered = _enter(*self._state, self.gram.store, self.gram.slot, column)
        self.count += entered
        return entered

    def gains(self) -> Array:
        """Return the fall in error from adding each unit, or -1 for those in the model."""
        gram = self.gram
        return _gains(*self._state, gram.store, gram.slot, self.starts, self.member)

    def costs(self, units: Array) -> Array:
        """Return the rise in error from dropping each of some units in the model."""
        owners, coef = self.unit_of[self.columns], self.slopes[: self.count, -1]
        costs = np.zeros(len(self.member))
        costs[owners] = coef**2 / self.inverse.diagonal()[: self.count]
        for unit in self.groups[self.member[self.groups]]:
            own = np.flatnonzero(owners == unit)
            costs[unit] = coef[own] @ np.linalg.solve(self.inverse[np.ix_(own, own)], coef[own])
        for unit in self._replaceable(owners, units):
            before = self.error
            self.drop(unit)
            costs[unit] = self.error - before
            self.add(unit)
        return costs[units]

    def _replaceable(self, owners: Array, units: Array) -> list[int]:
        """Return the units for which a redundant column of another could step in."""
        if not self.redundant:
            return []
        leans = np.abs(self.slopes[: self.count, self.redundant]) > 1e-6
        leans &= owners[:, None] != self.unit_of[self.redundant]
        return np.intersect1d(owners[leans.any(axis=1)], units).tolist()

    def best_exchange(self, exchangeable: Array) -> tuple[float, int, int]:
        """Return the largest fall in error from one swap, the column that leaves and its successor.

        ``exchangeable`` marks the columns that may take part.
        """
        return _best_exchange(*self._state, exchangeable)


@jit
def _enter(
    slopes: Array,
    inverse: Array,
    variance: Array,
    covariance: Array,
    order: Array,
    count: int,
    store: Array,
    slot: Array,
    column: int,
) -> bool:
    width = len(variance)
    fresh, weights, drift = slopes[count], np.empty(count), np.empty(count)
    for j in range(width):
        fresh[j] = store[slot[column], j]
    for i in range(count):
        weights[i] = slopes[i, column]
    for i in range(0, count, 2):  # two rows at a time spare half of the stores
        other = min(i + 1, count - 1)
        row, beside = store[slot[order[i]]], store[slot[order[other]]]
        weight, second = weights[i], weights[other] * (other > i)
        for j in range(width):
            fresh[j] -= weight * row[j] + second * beside[j]
    # What is left should be orthogonal to the model. Where it is not, a second projection keeps
    # the rounding of earlier moves from building up.
    worst = 0.0
    for i in range(count):
        drift[i] = fresh[order[i]]
        worst = max(worst, abs(drift[i]))
    if worst > 1e-13 * fresh[column]:
        for i in range(count):
            weight = drift[i]
            for j in range(width):
                fresh[j] -= weight * slopes[i, j]
            for other in range(count):
                weights[i] += inverse[i, other] * drift[other]
    pivot, pull = fresh[column], fresh[width - 1]
    if pivot <= COLLINEAR:
        variance[column] = 0.0
        return False
    scale = 1 / pivot
    for j in range(width):
        variance[j] -= fresh[j] * fresh[j] * scale
        fresh[j] *= scale
        covariance[j] -= fresh[j] * pull
    for i in range(count):
        weight = weights[i]
        for j in range(width):
            slopes[i, j] -= weight * fresh[j]
        for other in range(count):
            inverse[i, other] += weight * weights[other] * scale
        inverse[i, count] = inverse[count, i] = -weight * scale
    inverse[count, count], order[count] = scale, column
    variance[column] = covariance[column] = 0.0
    return True


@jit
def _leave(
    slopes: Array,
    inverse: Array,
    variance: Array,
    covariance: Array,
    order: Array,
    count: int,
    position: int,
) -> None:
    width, last = len(variance), count - 1
    gone, scale = slopes[position], 1 / inverse[position, position]
    pull = gone[width - 1] * scale
    for j in range(width):
        variance[j] += gone[j] * gone[j] * scale
        covariance[j] += gone[j] * pull
    for i in range(count):
        if i != position:
            weight = inverse[i, position] * scale
            for j in range(width):
                slopes[i, j] -= weight * gone[j]
            for other in range(count):
                inverse[i, other] -= weight * inverse[position, other]
    for j in range(width):
        gone[j] = slopes[last, j]
    for i in range(count):
        inverse[position, i] = inverse[last, i]
    for i in range(count):
        inverse[i, position] = inverse[i, last]
    order[position] = order[last]


@jit
def _has_drifted(slopes: Array, columns: Array, store: Array, slot: Array, error: float) -> bool:
    """Say whether the model's coefficients give another error than the one that was carried."""
    response = slopes.shape[1] - 1
    exact, size = store[slot[response], response], 0.0
    for i in range(len(columns)):
        row, coef = store[slot[columns[i]]], slopes[i, response]
        exact, size = exact - 2 * coef * row[response], size + abs(coef)
        for other in range(len(columns)):
            exact += coef * row[columns[other]] * slopes[other, response]
    return not abs(exact - error) <= 1e-12 * store[slot[response], response] + 1e-15 * size**2


@jit
def _gains(
    slopes: Array,
    inverse: Array,
    variance: Array,
    covariance: Array,
    order: Array,
    count: int,
    store: Array,
    slot: Array,
    starts: Array,
    member: Array,
) -> Array:
    gains = np.zeros(len(member))
    for unit in range(len(member)):
        first, width = starts[unit], starts[unit + 1] - starts[unit]
        if member[unit]:
            gains[unit] = -1.0
        elif width == 1 and variance[first] > COLLINEAR:
            gains[unit] = covariance[first] ** 2 / variance[first]
        elif width > 1:
            block = np.empty((width, width + 1))
            for a in range(width):
                row = store[slot[first + a]]
                for b in range(a, width):
                    block[a, b] = row[first + b]
                for i in range(count):
                    for b in range(a, width):
                        block[a, b] -= row[order[i]] * slopes[i, first + b]
                block[a, width] = covariance[first + a]
            gains[unit] = _explained(block)
    return gains


@jit
def _explained(block: Array) -> float:
    """Eliminate the upper triangle of [covariances, response], and return what it explains."""
    width, total = len(block), 0.0
    for a in range(width):
        if block[a, a] > COLLINEAR:
            total += block[a, width] ** 2 / block[a, a]
            for b in range(a + 1, width):
                weight = block[a, b] / block[a, a]
                for c in range(b, width + 1):
                    block[b, c] -= weight * block[a, c]
    return total


@jit
def _best_exchange(
    slopes: Array,
    inverse: Array,
    variance: Array,
    covariance: Array,
    order: Array,
    count: int,
    exchangeable: Array,
) -> tuple[float, int, int]:
    response, cheapest, outside = len(variance) - 1, np.inf, np.empty(len(variance), np.bool_)
    for i in range(count):
        if exchangeable[order[i]]:
            cheapest = min(cheapest, slopes[i, response] ** 2 / inverse[i, i])
    # An outsider gains from a member's leaving no more than the model explains of it. So it can
    # replace a member of cost c only if its covariance exceeds sqrt(c) (1 - sqrt(explained)).
    root = np.sqrt(cheapest)
    for j in range(response):
        reach = root * (1 - np.sqrt(max(1 - variance[j], 0.0)))
        outside[j] = exchangeable[j] & (abs(covariance[j]) >= reach)
    for i in range(count):
        outside[order[i]] = False
    hopeful, found = np.empty(response, np.int64), 0
    for j in range(response):
        hopeful[found] = j
        found += outside[j]
    best, leaving, entering = 0.0, -1, -1
    for i in range(count):
        scale, row = 1 / inverse[i, i], slopes[i]
        pull = row[response] * scale
        cost = pull * row[response]
        for j in hopeful[: found * exchangeable[order[i]]]:
            left = variance[j] + row[j] * row[j] * scale
            explained = (covariance[j] + row[j] * pull) ** 2
            if explained > (best + cost) * left and left > COLLINEAR:
                best, leaving, entering = explained / left - cost, order[i], j
    return best, leaving, entering
