"""Maximum flows in the groups of fused nodes of a graph.

The arcs of node v are ``first[v]:first[v + 1]``. Arc a leads to ``head[a]``, and ``twin[a]`` leads
back with the opposite flow. An edge is severed by setting each arc's capacity to its flow.
"""

import numpy as np

from hoerl.core.arrays import EPS, Array
from hoerl.core.jit import jit

_ROOT, _UNSEEN = -1, -2
_TWO_SIDED_ROUNDS = 60


@jit
def load(
    first: Array,
    head: Array,
    weight: Array,
    capacity: Array,
    flow: Array,
    excess: Array,
    level: Array,
    lam: float,
) -> None:
    """Saturate and sever the edges between unequal levels, and take the flows out of ``excess``."""
    for v in range(len(level)):
        for a in range(first[v], first[v + 1]):
            limit, rise = lam * weight[a], level[v] - level[head[a]]
            if abs(rise) <= 8 * EPS * abs(level[v] + level[head[a]]):
                capacity[a], flow[a] = limit, min(max(flow[a], -limit), limit)
            else:
                capacity[a] = flow[a] = limit if rise > 0 else -limit
            excess[v] -= flow[a]


@jit
def sever(
    first: Array, head: Array, capacity: Array, flow: Array, nodes: Array, side: Array
) -> None:
    """Sever the edges of some nodes that lead to another side."""
    for v in nodes:
        for a in range(first[v], first[v + 1]):
            if side[v] != side[head[a]]:
                capacity[a] = flow[a]


@jit
def regroup(
    first: Array, head: Array, twin: Array, capacity: Array, nodes: Array, parent: Array
) -> tuple[Array, Array]:
    """Return the nodes group by group, each in breadth-first order, and where the groups start."""
    order, starts = np.empty(len(nodes), np.int64), np.empty(len(nodes) + 1, np.int64)
    for v in nodes:
        parent[v] = _UNSEEN
    groups = done = found = 0
    for root in nodes:
        if parent[root] != _UNSEEN:
            continue
        starts[groups], order[found], parent[root] = found, root, _ROOT
        groups, found = groups + 1, found + 1
        while done < found:
            v, done = order[done], done + 1
            for a in range(first[v], first[v + 1]):
                if parent[head[a]] == _UNSEEN and capacity[a] + capacity[twin[a]] > 0:
                    parent[head[a]], order[found] = twin[a], head[a]
                    found += 1
    starts[groups] = found
    return order, starts[: groups + 1]


@jit
def route(
    first: Array,
    head: Array,
    twin: Array,
    capacity: Array,
    flow: Array,
    excess: Array,
    parent: Array,
    order: Array,
    starts: Array,
    noise: float,
) -> Array:
    """Cancel excess against deficit in each group, and mark the nodes that stuck excess can reach.

    This is push and relabel. Excess and deficit take turns to move, since a lump that visits
    scattered sinks one by one is slow, and they all reach it in one wave.
    """
    size = len(excess)
    height, queue = np.full(size, size), np.empty(len(order), np.int64)
    waiting, upper = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    graph = first, head, twin, capacity, flow, excess
    for group in range(len(starts) - 1):
        nodes = order[starts[group] : starts[group + 1]]
        rounds, moved = 0, not _drain_tree(*graph, parent, nodes)
        while moved:
            side = -1.0 if rounds % 2 and rounds < _TWO_SIDED_ROUNDS else 1.0
            reached = _measure(*graph, nodes, height, queue, side, noise)
            moved = _push(*graph, height, queue, waiting, reached, side, noise)
            rounds += 1
        reached = _measure(*graph, nodes, height, queue, -1.0, noise)
        for i in range(reached if reached < len(nodes) else 0):
            upper[queue[i]] = True
    return upper


@jit
def _drain_tree(
    first: Array,
    head: Array,
    twin: Array,
    capacity: Array,
    flow: Array,
    excess: Array,
    parent: Array,
    nodes: Array,
) -> bool:
    """If the group is a tree, get its maximum flow in one pass from the leaves."""
    arcs = 0
    for v in nodes:
        for a in range(first[v], first[v + 1]):
            arcs += capacity[a] + capacity[twin[a]] > 0
    if arcs >= 2 * len(nodes):
        return False
    for i in range(len(nodes) - 1, 0, -1):
        v = nodes[i]
        a = parent[v]
        wanted = flow[a] + excess[v]
        allowed = min(max(wanted, -capacity[a]), capacity[a])
        excess[head[a]] += allowed - flow[a]
        excess[v], flow[a], flow[twin[a]] = wanted - allowed, allowed, -allowed
    return True


@jit
def _measure(
    first: Array,
    head: Array,
    twin: Array,
    capacity: Array,
    flow: Array,
    excess: Array,
    nodes: Array,
    height: Array,
    queue: Array,
    side: float,
    noise: float,
) -> int:
    """Find each node's distance to a sink of ``side * excess``. Queue and count those with one."""
    found, done, far = 0, 0, len(height)
    for v in nodes:
        height[v] = far
        if side * excess[v] < -noise:
            height[v], queue[found] = 0, v
            found += 1
    while done < found:
        v, done = queue[done], done + 1
        for a in range(first[v], first[v + 1]):
            inward = twin[a] if side > 0 else a
            if height[head[a]] == far and flow[inward] < capacity[inward]:
                height[head[a]], queue[found] = height[v] + 1, head[a]
                found += 1
    return found


@jit
def _push(
    first: Array,
    head: Array,
    twin: Array,
    capacity: Array,
    flow: Array,
    excess: Array,
    height: Array,
    queue: Array,
    waiting: Array,
    count: int,
    side: float,
    noise: float,
) -> bool:
    """Move ``side * excess`` downhill, from the highest node on, until the heights are stale."""
    for i in range(count):
        waiting[queue[i]] = True
    place, pending, visits, far, moved = count - 1, count, 2 * count, len(height), False
    while pending:
        v = queue[place]
        place, pending, visits = (place or count) - 1, pending - 1, visits - 1
        waiting[v] = False
        left, lowest = side * excess[v], far
        if left <= noise or visits < 0:
            continue
        moved = True
        for a in range(first[v], first[v + 1]):
            outward, w = a if side > 0 else twin[a], head[a]
            room = capacity[outward] - flow[outward]
            if room > 0 and height[w] >= height[v]:
                lowest = min(lowest, height[w])
            elif room > 0 and left > 0:
                amount = min(left, room)
                flow[outward] = capacity[outward] if amount == room else flow[outward] + amount
                flow[twin[outward]] = -flow[outward]
                excess[w] += side * amount
                left -= amount
                if not waiting[w] and side * excess[w] > noise:
                    waiting[w], queue[(place - pending) % count] = True, w
                    pending += 1
        excess[v] = side * left
        if left > noise:
            height[v] = min(lowest + 1, far)
            if lowest < count:
                waiting[v], queue[(place - pending) % count] = True, v
                pending += 1
    return moved
