"""A graph penalty with any Hessian: an active set of fused groups.

The levels of the groups take a Newton step, in which neighbours that meet are merged. Minimum cuts
then split the groups that do not hold together, until none is left. The work depends on the number
of groups, so p may be far above n.
"""

import numpy as np
from scipy import sparse

from hoerl.core.arrays import EPS, Array
from hoerl.core.jit import jit
from hoerl.core.parallel import checkpoint
from hoerl.penalties.generalized import Dual
from hoerl.solvers.generalized.damping import DAMPING, SETTLED, damped_factor, metric_of
from hoerl.solvers.generalized.network import Graph, Groups, Network
from hoerl.solvers.hessians import ColumnHessian, Hessian
from hoerl.solvers.quadratic import Quadratic

_MOST_ROUNDS, _PATIENCE = 5000, 4
_MOST_REFINEMENTS = 50
_FEWEST_SPLITS = 16


class Pursuit:
    """Minimizes quadratics with one Hessian."""

    def __init__(self, hessian: Hessian, graph: Graph) -> None:
        self.hessian, self.graph = hessian, graph
        self.metric = np.append(metric_of(hessian), 0.0)
        self.size = np.sqrt(self.metric)

    def solve(
        self, quadratic: Quadratic, lam: float, coef: Array, multipliers: Array
    ) -> tuple[Array, Dual]:
        """Return the minimizer and its dual point, starting from a guess at both."""
        network, level = Network(self.graph, lam, multipliers), np.append(coef, 0.0)
        direction, idle = np.zeros(len(level)), 0
        for done in range(_MOST_ROUNDS):
            checkpoint()
            descent = quadratic.linear - self.hessian.times(level[:-1, None])
            network.load(level, descent)
            groups = network.regroup(network.everything)
            df, scale = len(groups) - 1, np.sqrt(2 * quadratic.constant) + self.size @ np.abs(level)
            if done:
                imbalance = network.balance(groups, self.size)
                upper = network.rising(groups, 4 * EPS * scale * self.size[:-1].min())
                settled = not upper.any() and np.abs(imbalance).max() <= 1e3 * EPS * scale
                if settled or idle > _PATIENCE:
                    break
                network.excess[groups.nodes] += imbalance * self.size[groups.nodes]
                direction = self._split(network, groups, upper)
                groups = network.regroup(network.everything)
            level, fall = self._step(network, groups, level, direction, scale)
            idle = idle + 1 if fall <= (1e2 * EPS * scale) ** 2 / DAMPING else 0
        return level[:-1], Dual(network.multipliers, df)

    def _split(self, network: Network, groups: Groups, upper: Array) -> Array:
        """Sever the sets that pull hardest to leave their groups, and return which way they go."""
        direction = upper.astype(np.float64)
        if upper[-1]:  # the ground stays, so the rest of its group sinks
            direction[groups.nodes[: groups.starts[1]]] -= 1
        most, capacity = max(_FEWEST_SPLITS, len(groups) // 2), network.capacity.copy()
        network.sever(network.everything, direction != 0)
        if np.count_nonzero(direction) > most:
            pieces = network.regroup(np.flatnonzero(direction))
            pull = np.abs(pieces.totals(network.excess)) / np.sqrt(pieces.totals(self.metric))
            direction[pieces.nodes] *= pieces.spread(pull >= np.sort(pull)[-most:][0])
            network.capacity = capacity
            network.sever(network.everything, direction != 0)
        return direction

    def _step(
        self, network: Network, groups: Groups, level: Array, direction: Array, scale: float
    ) -> tuple[Array, float]:
        """Return the best levels that keep neighbours in order, and the objective's fall."""
        count, label = len(groups) - 1, np.empty(len(level), dtype=np.int64)
        if not count:
            return level, 0.0
        label[groups.nodes] = groups.spread(
            np.arange(-1, count) % (count + 1)
        )  # the ground is last
        roots = groups.nodes[groups.starts[1:-1]]
        force, metric = groups.totals(network.excess)[1:], groups.totals(self.metric)[1:]
        reduced, (upper, lower) = _reduced(self.hessian, label[:-1], count), network.severed()
        system = reduced, damped_factor(reduced, metric), force, metric
        levels, way = np.append(level[roots], 0.0), np.append(direction[roots], 0.0)
        fall = _descend(*system, levels, way, label[upper], label[lower], SETTLED * scale)
        return levels[label], fall


def _reduced(hessian: Hessian, label: Array, count: int) -> Array:
    """Return the Hessian in the levels of the first ``count`` groups."""
    if not isinstance(hessian, ColumnHessian):
        rows = _pooled(hessian.block(np.arange(len(label))), label, count)
        return _pooled_columns(rows, label)
    if sparse.issparse(hessian.features):
        members = sparse.csr_array((np.ones(len(label)), (label, np.arange(len(label)))))
        features = members[:count] @ hessian.features
    else:
        features = _pooled(hessian.features, label, count)
    shift = np.bincount(label, hessian.shift)[:count]
    return ColumnHessian(features, shift).block(slice(None))


@jit
def _pooled(matrix: Array, label: Array, count: int) -> Array:
    pooled = np.zeros((count, matrix.shape[1]))
    for j in range(len(label)):
        if label[j] < count:
            total, row = pooled[label[j]], matrix[j]
            for i in range(len(row)):
                total[i] += row[i]
    return pooled


@jit
def _pooled_columns(rows: Array, label: Array) -> Array:
    """Finish a symmetric matrix whose rows are pooled already."""
    count = len(rows)
    pooled = np.zeros((count, count))
    for begin in range(0, count, 16):  # a few rows at a time, so that they stay in cache
        for j in range(len(label)):
            if label[j] < count:
                for g in range(begin, min(begin + 16, count)):
                    pooled[g, label[j]] += rows[g, j]
    return pooled


@jit
def _descend(
    hessian: Array,
    factor: Array,
    force: Array,
    metric: Array,
    level: Array,
    way: Array,
    upper: Array,
    lower: Array,
    settled: float,
) -> float:
    """Move ``level`` to the minimum, merging the ends of each edge that closes on the way.

    Fresh splits are first opened along ``way``, so that the step cannot stall. A merger is a
    constraint, which is projected out in the coordinates that ``factor`` makes orthonormal.
    """
    count = len(force)
    leader, moved = np.arange(count + 1), np.zeros(count + 1)
    normals, mergers = np.empty((count, count)), 0
    whitened, move = np.empty(count), np.zeros(count + 1)
    curvature = 0.0
    for g in range(count):
        curvature += way[g] * (_dot(hessian[g], way, count) + DAMPING * metric[g] * way[g])
    if curvature > 0:
        step, _ = _reach(level, way, upper, lower, leader, _dot(force, way, count) / curvature)
        _advance(level, moved, way, max(step, 0.0) / 2)
    for _ in range(_MOST_REFINEMENTS):
        for g in range(count):
            whitened[g] = force[g] - _dot(hessian[g], moved, count)
        _forward(factor, whitened)
        _project(whitened, normals, 0, mergers)
        merged = mergers
        while True:
            _backward(factor, whitened, move)
            for g in range(count):
                move[g] = move[leader[g]]
            step, edge = _reach(level, move, upper, lower, leader, 1.0)
            _advance(level, moved, move, step)
            if edge < 0:
                break
            one, other = leader[upper[edge]], leader[lower[edge]]
            kept, lost = max(one, other), min(one, other)
            normal = normals[mergers]
            for g in range(count):
                normal[g] = (g == kept) - (g == lost)
                whitened[g] *= 1 - step
                if leader[g] == lost:
                    leader[g], level[g] = kept, level[kept]
            _forward(factor, normal)
            for _ in range(2):
                _project(normal, normals, 0, mergers)
            length = np.sqrt(_dot(normal, normal, count))
            for g in range(count):
                normal[g] /= length
            _project(whitened, normals, mergers, mergers + 1)
            mergers += 1
        size = 0.0
        for g in range(count):
            size += metric[g] * move[g] ** 2
        if size <= settled**2 and mergers == merged:
            break
    fall = 0.0
    for g in range(count):
        fall += moved[g] * (force[g] - _dot(hessian[g], moved, count) / 2)
    return fall


@jit
def _reach(
    level: Array, move: Array, upper: Array, lower: Array, leader: Array, step: float
) -> tuple[float, int]:
    """Shorten a step to where the first edge closes, and return that edge or -1."""
    edge = -1
    for e in range(len(upper)):
        a, b = leader[upper[e]], leader[lower[e]]
        speed, room = move[b] - move[a], max(level[a] - level[b], 0.0)
        if speed > 0 and room < step * speed:
            step, edge = room / speed, e
    return step, edge


@jit
def _advance(level: Array, moved: Array, move: Array, step: float) -> None:
    for g in range(len(level)):
        level[g] += step * move[g]
        moved[g] += step * move[g]


@jit
def _dot(one: Array, other: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += one[i] * other[i]
    return total


@jit
def _project(vector: Array, normals: Array, begin: int, end: int) -> None:
    for k in range(begin, end):
        along = _dot(normals[k], vector, len(vector))
        for g in range(len(vector)):
            vector[g] -= along * normals[k, g]


@jit
def _forward(factor: Array, vector: Array) -> None:
    for g in range(len(vector)):
        vector[g] = (vector[g] - _dot(factor[g], vector, g)) / factor[g, g]


@jit
def _backward(factor: Array, vector: Array, out: Array) -> None:
    for g in range(len(vector)):
        out[g] = vector[g]
    for g in range(len(vector) - 1, -1, -1):
        out[g] = value = out[g] / factor[g, g]
        for i in range(g):
            out[i] -= value * factor[g, i]
