"""D as a graph, whose flows are the multipliers of the penalty.

A row w (b_i - b_j) is an edge of capacity ``lam * w``. A row with one entry is an edge to the
*ground*, a last node whose level is 0. A fit is optimal when every node's descent can flow away,
with the edges between unequal levels saturated from the higher to the lower.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.solvers.generalized import flows

_LEAST_LAM = 1e-200  # an edge of no capacity would count as severed


@dataclass
class Graph:
    """Arcs as in ``flows``. Row e of D has the arc ``forward[e]``, from its positive entry."""

    first: Array
    tail: Array
    head: Array
    twin: Array
    weight: Array
    forward: Array

    @classmethod
    def of(cls, matrix: Any) -> "Graph | None":
        """Return the graph of a CSR matrix with no empty row, if it is one."""
        (m, p), lengths = matrix.shape, np.diff(matrix.indptr)
        begin, end, pair = matrix.indptr[:-1], matrix.indptr[1:] - 1, lengths == 2
        entry = matrix.data[begin]
        if (lengths > 2).any() or (entry != -matrix.data[end])[pair].any():
            return None
        one, other = matrix.indices[begin], np.where(pair, matrix.indices[end], p)
        tail = np.r_[np.where(entry > 0, one, other), np.where(entry > 0, other, one)]
        order = np.argsort(tail, kind="stable")
        place = np.empty(2 * m, dtype=np.int64)
        place[order] = np.arange(2 * m)
        tail, twin = tail[order].astype(np.int64), np.roll(place, m)[order]
        first = np.r_[0, np.bincount(tail, minlength=p + 1).cumsum()]
        return cls(first, tail, tail[twin], twin, np.tile(np.abs(entry), 2)[order], place[:m])


@dataclass
class Groups:
    """Sets of fused nodes: group g is ``nodes[starts[g]:starts[g + 1]]``."""

    nodes: Array
    starts: Array

    def __len__(self) -> int:
        return len(self.starts) - 1

    def totals(self, values: Array) -> Array:
        """Sum a value of every node over each group."""
        return np.add.reduceat(values[self.nodes], self.starts[:-1])

    def spread(self, values: Array) -> Array:
        """Repeat each group's value for its nodes."""
        return np.repeat(values, self.starts[1:] - self.starts[:-1])


class Network:
    """A flow at one ``lam``.

    Attributes
    ----------
    excess : ndarray of shape (p + 1,)
        The descent that has not flowed away.
    everything : ndarray of shape (p + 1,)
        The nodes, from the ground down, so that the ground is the root of the first group.
    """

    excess: Array

    def __init__(self, graph: Graph, lam: float, multipliers: Array) -> None:
        self.graph, self.lam = graph, lam
        self.capacity, self.flow = np.empty((2, len(graph.head)))
        self.flow[graph.forward] = forward = multipliers * graph.weight[graph.forward]
        self.flow[graph.twin[graph.forward]] = -forward
        self.everything = np.arange(len(graph.first) - 2, -1, -1)
        self.parent = np.empty_like(self.everything)

    @property
    def multipliers(self) -> Array:
        forward = self.graph.forward
        return (self.flow[forward] / self.graph.weight[forward]).clip(-self.lam, self.lam)

    def load(self, level: Array, descent: Array) -> None:
        """Fuse exactly the neighbours of equal level, and set the excess."""
        graph, self.excess = self.graph, np.append(descent, 0.0)
        state = self.capacity, self.flow, self.excess
        flows.load(graph.first, graph.head, graph.weight, *state, level, max(self.lam, _LEAST_LAM))

    def regroup(self, nodes: Array) -> Groups:
        """Return the groups that some nodes make up."""
        graph = self.graph
        arcs = graph.first, graph.head, graph.twin, self.capacity
        return Groups(*flows.regroup(*arcs, nodes, self.parent))

    def balance(self, groups: Groups, shares: Array) -> Array:
        """Cancel each group's excess by ``shares`` times a number, and return those numbers.

        The ground takes all the excess of its own group.
        """
        totals, sizes = groups.totals(self.excess), groups.totals(shares)
        if groups.nodes[0] == len(shares) - 1:
            self.excess[-1] -= totals[0]
            totals[0] = 0.0
        moves = groups.spread(totals / np.where(sizes > 0, sizes, np.inf))
        self.excess[groups.nodes] -= moves * shares[groups.nodes]
        return moves

    def rising(self, groups: Groups, noise: float) -> Array:
        """Mark the upper side of a minimum cut in each balanced group that comes apart."""
        graph = self.graph
        state = self.capacity, self.flow, self.excess, self.parent
        arcs = graph.first, graph.head, graph.twin
        return flows.route(*arcs, *state, groups.nodes, groups.starts, noise)

    def sever(self, nodes: Array, side: Array) -> None:
        """Part some nodes from their neighbours on the other side."""
        flows.sever(self.graph.first, self.graph.head, self.capacity, self.flow, nodes, side)

    def severed(self) -> tuple[Array, Array]:
        """Return the upper and the lower end of each severed edge."""
        upward = np.flatnonzero(self.capacity < 0)
        return self.graph.head[upward], self.graph.tail[upward]
