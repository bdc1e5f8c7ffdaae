"""The trials at each value of ``lam``: which to keep, and where their errors cancel best."""

import numpy as np

from hoerl.core.arrays import EPS, Array
from hoerl.core.jit import jit
from hoerl.solvers.newton.objective import Objective

# Columns of the ledger. The first four describe the best point so far; ERROR is the squared
# difference between its gradient and the one that the model expected, and RATE how fast that fell.
# DEPTH counts the trials that may be mixed, and IDLE the rounds since any progress.
# The last three are fixed: the scales of the loss, and the ERROR to aim for.
LOSS, VALUE, GAP, ERROR, RATE, FAILURES, DEPTH, IDLE, OPEN = range(9)
SATURATED, NULL, SETTLED = range(9, 12)
MISFIT = 2  # of a trial, after its point and its gradient
MEMORY = 5
LEAST_DAMPING = 1e-10

_PATIENCE = 24


def blank(objective: Objective, tol: float) -> Array:
    """Return the row of a point that has had no trial, and must beat the intercepts alone."""
    row = np.zeros(SETTLED + 1)
    row[LOSS] = row[VALUE] = objective.null_loss
    row[GAP], row[ERROR], row[OPEN] = np.inf, np.inf, 1
    row[SATURATED], row[NULL] = objective.saturated, objective.null
    # A ridge gap is the square of the error in the gradient, so look at that error too.
    row[SETTLED] = tol ** (3 if objective.is_small else 1.5)
    return row


@jit
def record(
    ledger: Array,
    best: Array,
    history: Array,
    index: Array,
    trials: Array,
    figures: Array,
    tol: float,
) -> None:
    """Enter (3, l, size) ``trials``, whose (3, l) ``figures`` are their loss, value and gap."""
    size = trials.shape[2]
    for a in range(len(index)):
        i, value, gap, error = index[a], figures[VALUE, a], figures[GAP, a], 0.0
        row = ledger[i]
        for j in range(size):
            error += trials[MISFIT, a, j] ** 2
        noise, certified = 200 * EPS * (abs(value) + row[NULL]), row[GAP] <= tol
        kept = value <= row[VALUE] + noise
        kept = (kept and gap <= tol) if certified else (kept or gap <= tol)
        kept = kept and abs(value) + error < np.inf
        sharper = gap < 0.9 * row[GAP] or (certified and error < 0.5 * row[ERROR])
        gained = kept and (value < row[VALUE] - noise or sharper)
        row[IDLE] = 0 if gained else row[IDLE] + 1
        row[RATE], depth = 1.0, 0
        if kept:
            row[RATE] = np.sqrt(error / row[ERROR]) if 0 < row[ERROR] < np.inf else error**0.25
            row[LOSS], row[VALUE], row[GAP], row[ERROR] = figures[LOSS, a], value, gap, error
            depth = 0 if row[FAILURES] else int(row[DEPTH]) + 1
            row[FAILURES] = 0
            for kind in range(3):
                for j in range(size):
                    history[i, (depth - 1) % history.shape[1], kind, j] = trials[kind, a, j]
            for kind in range(2):
                for j in range(size):
                    best[kind, i, j] = trials[kind, a, j]
        elif row[DEPTH] <= 1:  # a mixed trial that fails is retried plainly, at its full length
            row[FAILURES] += 1
        row[DEPTH] = depth
        left = (value - row[SATURATED]) / row[NULL]  # gradients shrink with what is left
        calm = (kept and error <= (row[SETTLED] * left + 1e-31) * left) or row[IDLE] > 1
        row[OPEN] = not (calm and row[GAP] <= tol) and row[IDLE] < _PATIENCE


@jit
def mixed(ledger: Array, best: Array, history: Array, index: Array) -> Array:
    """Return the (2, l, size) points and gradients to step from, by Anderson mixing."""
    size = best.shape[2]
    result, changes = np.empty((2, len(index), size)), np.empty((MEMORY + 1, size))
    upper, shares = np.empty((MEMORY, MEMORY + 1)), np.empty(MEMORY)
    for a in range(len(index)):
        i, depth = index[a], int(ledger[index[a], DEPTH])
        for kind in range(2):
            for j in range(size):
                result[kind, a, j] = best[kind, i, j]
        count = (depth if depth < MEMORY else MEMORY) - 1
        if count < 1:
            continue
        # Gram-Schmidt on the changes in misfit, latest first, and then on the misfit itself.
        latest = history[i, (depth - 1) % MEMORY]
        for k in range(count + 1):
            earlier, length = history[i, (depth - 2 - k) % MEMORY, MISFIT], 0.0
            for j in range(size):
                changes[k, j] = (earlier[j] if k < count else 0.0) - latest[MISFIT, j]
                length += changes[k, j] ** 2
            for other in range(k + 1):
                product = 0.0
                for j in range(size):
                    product += changes[other, j] * changes[k, j]
                if other == k < count:
                    upper[k, k] = product + 1e-10 * length + 1e-300
                elif other < k:
                    upper[other, k] = product / upper[other, other]
                    for j in range(size):
                        changes[k, j] -= upper[other, k] * changes[other, j]
        for k in range(count - 1, -1, -1):
            shares[k] = upper[k, count]
            for other in range(k + 1, count):
                shares[k] -= upper[k, other] * shares[other]
            trial = history[i, (depth - 2 - k) % MEMORY]
            for kind in range(2):
                for j in range(size):
                    result[kind, a, j] += shares[k] * (trial[kind, j] - latest[kind, j])
    return result
