"""Sums over the risk sets of survival data, in linear time and in any order of rows.

A slot is a distinct (stratum, time), numbered in sorted order. A row is at risk in its own slot
and in the earlier slots of its stratum.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.jit import jit
from hoerl.core.parallel import thread_map
from hoerl.losses.smooth import Hessian, RowReader

# Columns of the table of slots. A slot measures risk in units of exp(_SHIFT), so that no range of f
# overflows; _DECAY converts from the units of the next slot. Let an event compete with the risk d,
# once a fraction t of its ties has left. _LOG is the mean of log d; the columns after it are
# weighted sums of 1/d (cumulated over time), t/d, 1/d², t/d² and t²/d².
_SHIFT, _DECAY, _RISK, _TIED_RISK, _WEIGHT, _COUNT = range(6)
_LOG, _HAZARD, _RELIEF, _SQUARE, _CROSS, _TIED = range(6, 12)
_HEADROOM = 50.0


class RiskSets:
    """The partial likelihood of some rows, and its derivatives."""

    def __init__(self, slot: Array, event: Array, stratum: Array, efron: bool) -> None:
        self.slot, self.event, self.efron = slot.astype(np.int64), event > 0, efron
        # Slots whose rows were all dropped join the stratum before them.
        strata = np.full(self.slot.max() + 1, stratum.min())
        strata[self.slot] = stratum
        self.opens = np.diff(np.maximum.accumulate(strata), prepend=-np.inf) > 0

    def _tabulate(
        self, f: Array, weights: Array, opens: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the table of slots, and the risk and the expected events of each row."""
        f, weights = (np.require(array, np.float64, ("C", "W")) for array in (f, weights))
        opens = self.opens if opens is None else opens
        return _tabulate(self.slot, self.event, f, weights, opens, self.efron)

    def totals(self, f: Array, weights: Array) -> tuple[Array, Array]:
        """Return the loss and its gradient, for each row of f and of weights."""
        value, gradient = np.empty(len(f)), np.empty(f.shape)
        untied = not self.efron or np.bincount(self.slot, self.event).max() <= 1

        def fill(some: slice) -> None:
            own, weight, expected = f[some], np.array(weights[some], order="C"), gradient[some]
            observed, top = weight * self.event, own.max(axis=1, keepdims=True)
            if untied and (top[:, 0] - own.min(axis=1)).max() < _HEADROOM:
                np.exp(np.subtract(own, top, out=expected), out=expected)
                deaths, rivals = _breslow(self.slot, self.opens, weight, observed, expected)
                value[some] = np.vecdot(deaths, np.log(rivals, out=rivals) + top)
            else:
                for k in range(len(own)):
                    table, _, expected[k] = self._tabulate(own[k], weight[k])
                    value[some.start + k] = table[:, _WEIGHT] @ table[:, _LOG]
            value[some] -= np.vecdot(observed, own)
            expected -= observed

        thread_map(fill, row_blocks(len(f), 32 * f.shape[1], least=1), 200 * f.size)
        return value, gradient

    def shares(self, f: Array) -> Array:
        """Return the loss of each row, with equal weights."""
        return self.event * (self._tabulate(f, np.ones(len(f)))[0][self.slot, _LOG] - f)

    def saturated(self, weights: Array) -> float:
        """Return the loss when each slot's events outrank everything else at risk."""
        table = self._tabulate(np.where(self.event, 0, -1e3), weights, np.ones_like(self.opens))[0]
        return float(table[:, _WEIGHT] @ table[:, _LOG])

    def hessian(self, f: Array, weights: Array) -> Hessian:
        """Return the second derivative in f."""
        table, risk, expected = self._tabulate(f, weights)
        return _RiskSetHessian(expected[:, None], self, risk, table)

    def log_hazard(self, f: Array, weights: Array) -> Array:
        """Return the log cumulative hazard of f = 0 in each slot."""
        table = self._tabulate(f, weights / weights.mean())[0]
        return np.log(np.maximum(table[:, _HAZARD], 1e-300)) - table[:, _SHIFT]

    def leads(self, f: Array) -> Array:
        """Return by how much each event's f exceeds the largest and the smallest at risk."""
        extremes = np.full((len(self.opens), 2), -np.inf)
        np.maximum.at(extremes, self.slot, np.column_stack([f, -f]))
        for stratum in np.split(extremes, np.flatnonzero(self.opens)):
            stratum[::-1] = np.maximum.accumulate(stratum[::-1])
        return (f[:, None] - extremes[self.slot] * [1, -1])[self.event]


@dataclass
class _RiskSetHessian(Hessian):
    """Each event takes away the square of the mean of x over its risk set."""

    sets: RiskSets
    risk: Array
    table: Array

    def factors(self, x: RowReader, outputs: Array) -> Iterator[Array]:
        order = np.argsort(-self.sets.slot)
        slot, event, risk = self.sets.slot[order], self.sets.event[order], self.risk[order]
        beyond = np.r_[slot, -1]
        at_risk, tied = np.zeros((2, len(outputs)))
        for rows in row_blocks(len(order), 4 * len(outputs), least=512):
            slots = np.r_[slot[rows], beyond[rows.stop]]
            part = np.ascontiguousarray(x(order[rows]))
            yield _risk_means(part, slots, event[rows], risk[rows], self.table, at_risk, tied)

    def uncoupled(self) -> Array:
        square = _cumulated_squares(self.table)[self.sets.slot]
        own = self.diagonal[:, 0] - self.risk**2 * square
        return np.maximum(own[:, None], 1e-3 * self.diagonal)


@jit
def _breslow(
    slot: Array, opens: Array, weights: Array, observed: Array, risk: Array
) -> tuple[Array, Array]:
    """Turn each row of ``risk`` into expected events, where one unit serves and no ties count.

    Return each slot's weight of events, and the risk that they compete with.
    """
    deaths, rivals = np.zeros((len(risk), len(opens))), np.zeros((len(risk), len(opens)))
    hazard = np.empty(len(opens))
    for k in range(len(risk)):
        count, total = 0, 0.0
        for i in range(len(slot)):
            count, total = count + (weights[k, i] > 0), total + weights[k, i]
        for i in range(len(slot)):
            risk[k, i] *= weights[k, i] * (count / total)
            rivals[k, slot[i]] += risk[k, i]
            deaths[k, slot[i]] += observed[k, i]
        running = 0.0
        for t in range(len(opens) - 1, -1, -1):
            running += rivals[k, t]
            rivals[k, t] = running if running > 0 else 1.0
            running = 0.0 if opens[t] else running
        for t in range(len(opens)):
            hazard[t] = running = (0.0 if opens[t] else running) + deaths[k, t] / rivals[k, t]
        for i in range(len(slot)):
            risk[k, i] *= hazard[slot[i]]
    return deaths, rivals


@jit
def _tabulate(
    slot: Array, event: Array, f: Array, weights: Array, opens: Array, efron: bool
) -> tuple[Array, Array, Array]:
    table, risk, expected = np.zeros((len(opens), 12)), np.zeros(len(f)), np.empty(len(f))
    unit = _choose_units(slot, f, weights, opens, table)
    for i in range(len(slot)):
        t = slot[i]
        if weights[i] > 0:
            risk[i] = weights[i] * unit * np.exp(f[i] - table[t, _SHIFT])
            table[t, _RISK] += risk[i]
            table[t, _TIED_RISK] += risk[i] * event[i]
            table[t, _WEIGHT] += weights[i] * event[i]
            table[t, _COUNT] += event[i]
    for t in range(len(opens) - 2, -1, -1):
        table[t, _RISK] += table[t, _DECAY] * table[t + 1, _RISK]
    for t in range(len(opens)):
        count = table[t, _COUNT] if efron else min(table[t, _COUNT], 1.0)
        for tie in range(int(count)):
            gone = tie / count
            rivals = table[t, _RISK] - gone * table[t, _TIED_RISK]
            step = table[t, _WEIGHT] / (count * rivals)
            table[t, _LOG] += (np.log(rivals) + table[t, _SHIFT]) / count
            table[t, _HAZARD] += step
            table[t, _RELIEF] += step * gone
            table[t, _SQUARE] += step / rivals
            table[t, _CROSS] += step / rivals * gone
            table[t, _TIED] += step / rivals * gone * gone
        if t:
            table[t, _HAZARD] += table[t - 1, _DECAY] * table[t - 1, _HAZARD]
    for i in range(len(slot)):
        expected[i] = risk[i] * (table[slot[i], _HAZARD] - event[i] * table[slot[i], _RELIEF])
    return table, risk, expected


@jit
def _choose_units(slot: Array, f: Array, weights: Array, opens: Array, table: Array) -> float:
    """Fill in each slot's shift and decay, and return what brings the weights to a mean of 1."""
    largest, count, total = np.full(len(opens), -1e300), 0, 0.0
    for i in range(len(slot)):
        if weights[i] > 0:
            largest[slot[i]] = max(largest[slot[i]], f[i])
            count, total = count + 1, total + weights[i]
    for t in range(len(opens) - 1, -1, -1):
        table[t, _SHIFT] = largest[t]
        if t + 1 < len(opens) and not opens[t + 1]:
            later = table[t + 1, _SHIFT]
            if largest[t] < later + _HEADROOM:
                table[t, _SHIFT], table[t, _DECAY] = later, 1.0
            else:
                table[t, _DECAY] = np.exp(later - largest[t])
    return count / total


@jit
def _cumulated_squares(table: Array) -> Array:
    squares = np.empty(len(table))
    for t in range(len(table)):
        squares[t] = table[t, _SQUARE] + (table[t - 1, _DECAY] ** 2 * squares[t - 1] if t else 0.0)
    return squares


@jit
def _risk_means(
    x: Array, slot: Array, event: Array, risk: Array, table: Array, at_risk: Array, tied: Array
) -> Array:
    """Return a row for each slot with events, and a second where Efron's correction applies.

    Rows come latest first, a stretch at a time; ``slot`` ends with that of the next stretch's first
    row. ``at_risk`` and ``tied`` carry the sums of risk * x from one stretch to the next.
    """
    width = x.shape[1]
    factor, row = np.empty((len(x) + 1, width), x.dtype), 0
    for i in range(len(x)):
        t = slot[i]
        for j in range(width):
            at_risk[j] += risk[i] * x[i, j]
        if event[i] and table[t, _TIED] > 0:
            for j in range(width):
                tied[j] += risk[i] * x[i, j]
        if slot[i + 1] != t and table[t, _SQUARE] > 0:
            root = np.sqrt(table[t, _SQUARE])
            cross = table[t, _CROSS] / root
            for j in range(width):
                factor[row, j] = root * at_risk[j] - cross * tied[j]
            row += 1
            if table[t, _TIED] > 0:
                rest = np.sqrt(max(table[t, _TIED] - cross * cross, 0.0))
                for j in range(width):
                    factor[row, j] = rest * tied[j]
                    tied[j] = 0.0
                row += 1
        for earlier in range(t - 1, max(slot[i + 1], 0) - 1, -1):
            if table[earlier, _DECAY] != 1:
                for j in range(width):
                    at_risk[j] *= table[earlier, _DECAY]
    return factor[:row]
