"""How well predictions order pairs of rows."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


def concordance(time: Array, event: Array, stratum: Array, risk: Array, weights: Array) -> Array:
    """Return Harrell's C for each row of the (L, n) ``risk``, or NaN if no pair is comparable.

    An event is compared with the rows of its stratum that outlast it or are censored at its time.
    A pair counts with the product of its weights, and half if its risks are tied.
    """
    order = np.lexsort((event, -time, stratum))
    time, stratum, event, weights = (a[order] for a in (time, stratum, event > 0, weights))
    opens = np.append(True, stratum[1:] != stratum[:-1])
    moves_on = opens | np.append(True, (time[1:] != time[:-1]) | (event[1:] != event[:-1]))
    totals = np.zeros((len(risk), 2))
    for rows in np.split(np.arange(len(order)), np.flatnonzero(opens)[1:]):
        starts = np.append(np.flatnonzero(moves_on[rows]), len(rows))
        for total, values in zip(totals, risk[:, order[rows]], strict=True):
            ranks = np.unique(values, return_inverse=True)[1]
            total += _pairs(ranks, event[rows], weights[rows].astype(np.float64), starts)
    return totals[:, 0] / np.where(totals[:, 1] > 0, totals[:, 1], np.nan)


@jit
def _pairs(ranks: Array, event: Array, weights: Array, starts: Array) -> tuple[float, float]:
    """Return the weight of the concordant pairs and of all, from runs of ties, latest first."""
    tree, tied = np.zeros(len(ranks) + 1), np.zeros(len(ranks))  # a Fenwick tree over the ranks
    concordant = comparable = seen = 0.0
    for run in range(len(starts) - 1):
        for i in range(starts[run], starts[run + 1]):
            if event[i]:
                below, node = tied[ranks[i]] / 2, ranks[i]
                while node:
                    below, node = below + tree[node], node & (node - 1)
                concordant += weights[i] * below
                comparable += weights[i] * seen
        for i in range(starts[run], starts[run + 1]):
            seen, node = seen + weights[i], ranks[i] + 1
            tied[ranks[i]] += weights[i]
            while node < len(tree):
                tree[node] += weights[i]
                node += node & -node
    return concordant, comparable
