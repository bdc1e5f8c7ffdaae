"""The loops of the active set: its Cholesky factor, and the moves that it gives."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit

_JITTER = 1e-12
_ROUNDING = 2e-14  # a pull below this share of the terms that make it up is noise
_PANEL = 32  # new rows of the factor that stay in cache together
_WORK_PER_CALL = 2e8  # Python regains control this often, for Ctrl-C


@jit
def follow(
    gram: Array,
    linears: Array,
    lams: Array,
    l1: Array,
    l2: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    path: Array,
    done: int,
    factor: Array,
    order: Array,
    count: int,
    factored_lam: float,
) -> tuple[int, int, float]:
    """Fill ``path`` from position ``done`` on, until it is full or enough work has been done."""
    m = len(coef)
    size, threshold, ridge = np.empty(m), np.empty(m), np.empty(m)
    pull, side, urge = np.empty(m), np.zeros(m), np.empty(m)
    residual, step = np.empty(m), np.empty(m)
    active = np.zeros(m, dtype=np.bool_)
    curved, pull_scale, work = False, 0.0, 0.0
    for j in range(m):
        size[j] = np.sqrt(gram[j, j])
        curved = curved or l2[j] > 0
        if size[j] > 0 and abs(linears[0, j]) > pull_scale * size[j]:
            pull_scale = abs(linears[0, j]) / size[j]

    while done < len(lams) and work < _WORK_PER_CALL:
        lam, linear = lams[done], linears[done % len(linears)]
        if curved and lam != factored_lam:
            count = 0
        factored_lam = lam
        # The path is piecewise linear, so its last two points foretell most of the changes.
        ahead = 0.0
        if done >= 2 and lams[done - 1] != lams[done - 2]:
            ahead = (lam - lams[done - 1]) / (lams[done - 1] - lams[done - 2])
        for j in range(m):
            threshold[j], ridge[j], b = lam * l1[j], lam * l2[j], coef[j]
            if 0 < ahead < 2:
                b += ahead * (b - path[done - 2, j])
                b = b if b * coef[j] > 0 else 0.0
            b = lower[j] if b < lower[j] else upper[j] if b > upper[j] else b
            if size[j] == 0 and threshold[j] + ridge[j] == 0:
                b = lower[j] if lower[j] > 0 else upper[j] if upper[j] < 0 else 0.0
                active[j] = False
            else:
                active[j] = lower[j] < b < upper[j] and (b != 0 or threshold[j] == 0)
            coef[j], side[j] = b, 1.0 if b > 0 else -1.0
        count = refresh(gram, ridge, factor, order, count, active)

        idle = 0
        for _ in range(100 + 2 * m):
            noise = _ROUNDING * (pull_scale + _descend(gram, linear, ridge, size, coef, pull))
            unsettled, violators = False, 0
            for j in range(m):
                urge[j], b = 0.0, coef[j]
                floor = noise * size[j] + _ROUNDING * (threshold[j] + ridge[j] * abs(b))
                if active[j]:
                    unsettled = unsettled or abs(pull[j] - threshold[j] * side[j]) > floor
                    continue
                rise = pull[j] - (threshold[j] if b >= 0 else -threshold[j])
                fall = -pull[j] - (threshold[j] if b <= 0 else -threshold[j])
                if b < upper[j] and rise > floor:
                    urge[j], side[j] = rise, 1.0 if b >= 0 else -1.0
                elif b > lower[j] and fall > floor:
                    urge[j], side[j] = fall, 1.0 if b > 0 else -1.0
                if urge[j] > 0:
                    urge[j] /= np.sqrt(gram[j, j] + ridge[j]) + 1e-300
                    violators += 1
            idle = 0 if violators else idle + 1
            if not (violators or unsettled) or idle > 3:
                break
            for _ in range(violators if violators < 8 + count // 2 else 8 + count // 2):
                best = 0
                for j in range(m):
                    if urge[j] > urge[best]:
                        best = j
                active[best], urge[best] = True, 0.0
            count = refresh(gram, ridge, factor, order, count, active)
            for j in range(m):
                residual[j] = pull[j] - threshold[j] * side[j]

            while count:
                for a in range(count):
                    step[a] = residual[order[a]]
                substitute(factor, count, step)
                work += count * (count + m)
                length = _move(order, count, step, side, threshold, lower, upper, coef, active)
                if length == 1:
                    break
                for j in range(m):
                    residual[j] *= 1 - length
                count = refresh(gram, ridge, factor, order, count, active)
        for j in range(m):
            path[done, j] = coef[j]
        done += 1
    return done, count, factored_lam


@jit
def _descend(
    gram: Array, linear: Array, ridge: Array, size: Array, coef: Array, pull: Array
) -> float:
    """Set ``pull`` to the negative gradient of the smooth part; return the size of its terms."""
    m, magnitude, count = len(coef), 0.0, 0
    used = np.zeros(m + 3, dtype=np.int64)
    amounts = np.zeros(m + 3)
    for j in range(m):
        pull[j] = linear[j] - ridge[j] * coef[j]
        if coef[j] != 0:
            magnitude += abs(coef[j]) * size[j]
            used[count], amounts[count] = j, coef[j]
            count += 1
    for k in range(0, count, 4):  # four rows at a time keep the memory bus full
        a, b, c, d = gram[used[k]], gram[used[k + 1]], gram[used[k + 2]], gram[used[k + 3]]
        s, t, u, v = amounts[k], amounts[k + 1], amounts[k + 2], amounts[k + 3]
        for i in range(m):
            pull[i] -= s * a[i] + t * b[i] + u * c[i] + v * d[i]
    return magnitude


@jit
def _move(
    order: Array,
    count: int,
    step: Array,
    side: Array,
    threshold: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    active: Array,
) -> float:
    """Go along ``step`` as far as the first kink or bound; return the share that was taken."""
    length = 1.0
    for moving in range(2):
        for a in range(count):
            j, d = order[a], step[a]
            wall = upper[j] if d > 0 else lower[j]
            if threshold[j] > 0 and d * side[j] < 0 and wall * side[j] < 0:
                wall = 0.0
            room = (wall - coef[j]) / d if d != 0 else 2.0
            if not moving:
                length = room if room < length else length
            elif room <= length and length < 1:
                coef[j], active[j] = wall, False
            else:
                coef[j] += length * d
    return length


@jit
def _forward(factor: Array, start: int | np.int64, stop: int, vectors: Array) -> None:
    """Find entries ``start`` to ``stop`` of the solutions of L x = each row of ``vectors``."""
    for first in range(start, stop, 4):
        a, b, c, d = factor[first], factor[first + 1], factor[first + 2], factor[first + 3]
        grouped = len(vectors) // 4 * 4 if first + 3 < stop else 0
        for r in range(0, grouped, 4):
            _subtract(factor, first, vectors, r)
        for r in range(len(vectors)):
            s = t = u = v = 0.0
            for k in range(first if r >= grouped else 0):
                x = vectors[r, k]
                s += a[k] * x
                t += b[k] * x
                u += c[k] * x
                v += d[k] * x
            vectors[r, first] = s = (vectors[r, first] - s) / a[first]
            if first + 1 < stop:
                t += b[first] * s
                vectors[r, first + 1] = t = (vectors[r, first + 1] - t) / b[first + 1]
            if first + 2 < stop:
                u += c[first] * s + c[first + 1] * t
                vectors[r, first + 2] = u = (vectors[r, first + 2] - u) / c[first + 2]
            if first + 3 < stop:
                v += d[first] * s + d[first + 1] * t + d[first + 2] * u
                vectors[r, first + 3] = (vectors[r, first + 3] - v) / d[first + 3]


@jit
def _subtract(factor: Array, first: int, vectors: Array, r: int) -> None:
    """Take the products of four rows off four vectors, with each value loaded once."""
    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = 0.0
    rows, four = factor[first:], vectors[r:]
    for k in range(first):
        a, b, c, d = rows[0, k], rows[1, k], rows[2, k], rows[3, k]
        s, t, u, v = four[0, k], four[1, k], four[2, k], four[3, k]
        s0, s1, s2, s3 = s0 + s * a, s1 + s * b, s2 + s * c, s3 + s * d
        t0, t1, t2, t3 = t0 + t * a, t1 + t * b, t2 + t * c, t3 + t * d
        u0, u1, u2, u3 = u0 + u * a, u1 + u * b, u2 + u * c, u3 + u * d
        v0, v1, v2, v3 = v0 + v * a, v1 + v * b, v2 + v * c, v3 + v * d
    sums = (s0, s1, s2, s3, t0, t1, t2, t3, u0, u1, u2, u3, v0, v1, v2, v3)
    for k in range(16):
        four[k // 4, first + k % 4] -= sums[k]


@jit
def substitute(factor: Array, count: int, vector: Array) -> None:
    """Overwrite ``vector`` with the solution of L L' x = vector."""
    _forward(factor, np.int64(0), count, vector.reshape(1, -1))
    for i in range(count - 1, -1, -1):
        first = i - i % 4
        x = vector[i] / factor[i, i]
        vector[i] = x
        grouped = first + 4 <= count
        for k in range(first if grouped else 0, i):
            vector[k] -= x * factor[i, k]
        if grouped and i == first:
            a, b, c, d = factor[i], factor[i + 1], factor[i + 2], factor[i + 3]
            t, u, v = vector[i + 1], vector[i + 2], vector[i + 3]
            for k in range(i):
                vector[k] -= x * a[k] + t * b[k] + u * c[k] + v * d[k]


@jit
def refresh(
    gram: Array, ridge: Array, factor: Array, order: Array, count: int, active: Array
) -> int:
    """Make the factor that of the ``active`` features; return how many there are.

    Where a negative ``ridge`` makes the matrix indefinite, it is raised to mirror that pivot.
    """
    for position in range(count - 1, -1, -1):
        if not active[order[position]]:
            _remove(factor, order, count, position)
            count -= 1
    present = np.zeros(len(active), dtype=np.bool_)
    for a in range(count):
        present[order[a]] = True
    total, concave = count, False
    for j in range(len(active)):
        concave = concave or ridge[j] < 0
        if active[j] and not present[j]:
            order[total] = j
            total += 1

    for a in range(count, total):
        row, source = factor[a], gram[order[a]]
        for k in range(a + 1):
            row[k] = source[order[k]]
    for start in range(count, total, _PANEL):
        stop = start + _PANEL if start + _PANEL < total else total
        _forward(factor, np.int64(0), start, factor[start:stop])  # one pass over the old rows
        for a in range(start, stop):
            row = factor[a]
            _forward(factor, start, a, factor[a : a + 1])
            pivot = row[a] + ridge[order[a]]
            jitter = _JITTER * abs(pivot) + 1e-300
            for k in range(a):
                pivot -= row[k] * row[k]
            if concave and pivot < 0:
                ridge[order[a]], pivot = ridge[order[a]] - 2 * pivot, -pivot
            row[a] = np.sqrt(pivot + jitter if pivot > 0 else jitter)
    return total


@jit
def _remove(factor: Array, order: Array, count: int, position: int) -> None:
    """Delete one row, and restore the triangle with Givens rotations."""
    cosine, sine, carried = np.empty(count), np.empty(count), np.empty(4)
    for first in range(position, count - 1, 4):
        # A row's rotations each wait for the last, so four rows go side by side.
        a, b, c = factor[first], factor[first + 1], factor[first + 2]
        d, e = factor[first + 3], factor[first + 4]
        s, t, u, v = b[position], c[position], d[position], e[position]
        for i in range(first, first + 4):
            row, below = factor[i], factor[i + 1]
            for k in range(position):
                row[k] = below[k]
        for k in range(np.uint64(position), np.uint64(first)):
            cos, sin, right = cosine[k], sine[k], k + np.uint64(1)
            w, x, y, z = b[right], c[right], d[right], e[right]
            a[k], s = cos * s + sin * w, cos * w - sin * s
            b[k], t = cos * t + sin * x, cos * x - sin * t
            c[k], u = cos * u + sin * y, cos * y - sin * u
            d[k], v = cos * v + sin * z, cos * z - sin * v
        carried[0], carried[1], carried[2], carried[3] = s, t, u, v
        for i in range(first, first + 4 if first + 5 < count else count - 1):
            order[i] = order[i + 1]
            row, below, s = factor[i], factor[i + 1], carried[i - first]
            for j in range(first, i):
                x = below[j + 1]
                row[j], s = cosine[j] * s + sine[j] * x, cosine[j] * x - sine[j] * s
            row[i] = np.sqrt(s * s + below[i + 1] * below[i + 1])
            cosine[i], sine[i] = s / row[i], below[i + 1] / row[i]


@jit
def settle(
    gram: Array,
    linear: Array,
    shape: Array,
    coef: Array,
    ridge: Array,
    factor: Array,
    order: Array,
    count: int,
) -> tuple[int, bool]:
    """Move ``coef`` downhill to a stationary point under a folded penalty; say if it got there.

    The rows of ``shape`` are each slope at 0, and the sizes between which it fades. That stretch
    adds a negative ``ridge``, so a Newton step is exact until a coefficient enters or leaves it.
    """
    m, threshold, knee, end = len(coef), shape[0], shape[1], shape[2]
    size, none, fade, scale = np.empty(m), np.zeros(m), np.zeros(m), 0.0
    pull, residual, step, curved = np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    active, kept = np.zeros(m, dtype=np.bool_), np.zeros(m, dtype=np.bool_)
    for j in range(m):
        size[j], coef[j] = np.sqrt(gram[j, j]), coef[j] if gram[j, j] > 0 else 0.0
        fade[j] = threshold[j] / (end[j] - knee[j]) if threshold[j] > 0 else 0.0
        scale = max(scale, abs(linear[j]) / size[j]) if size[j] > 0 else scale
    floor = 100 * _ROUNDING * (scale + _descend(gram, linear, none, size, coef, pull))
    for _ in range(int(20 + _WORK_PER_CALL / (m * m + 1e5))):
        # Features enter greedily, each for as long as it is further from rest than those in use.
        while True:
            unrest, urge, best = floor, 0.0, 0
            for j in range(m):
                b = coef[j]
                slope = min(threshold[j], fade[j] * max(end[j] - abs(b), 0.0))
                residual[j] = pull[j] - (slope if (b if b != 0 else pull[j]) > 0 else -slope)
                active[j] = size[j] > 0 and (b != 0 or threshold[j] == 0)
                if active[j]:
                    unrest = max(unrest, abs(residual[j]) / size[j])
                elif size[j] > 0 and abs(pull[j]) - slope > urge * size[j]:
                    urge, best = (abs(pull[j]) - slope) / size[j], j
            if urge <= unrest:
                break
            coef[best] = residual[best] / gram[best, best]
            for j in range(m):
                pull[j] -= coef[best] * gram[best, j]
        if unrest <= floor:
            return count, True

        for j in range(m):
            wanted = -fade[j] if knee[j] < abs(coef[j]) < end[j] else 0.0
            kept[j] = active[j] and abs(ridge[j] - wanted) <= 1e-14 * fade[j]
            ridge[j], step[j] = ridge[j] if kept[j] else wanted, 0.0
        for a in range(count - 1, -1, -1):
            if not kept[order[a]]:
                _remove(factor, order, count, a)
                count -= 1
        count = refresh(gram, ridge, factor, order, count, active)
        for a in range(count):
            curved[a] = residual[order[a]]
        substitute(factor, count, curved)
        for a in range(count):
            step[order[a]] = curved[a]
        _descend(gram, none, none, size, step, curved)
        length = _slide(order[:count], shape, fade, step, residual, curved, coef)
        for j in range(m):
            pull[j] += length * curved[j]
    return count, False


@jit
def _slide(
    used: Array, shape: Array, fade: Array, step: Array, pull: Array, change: Array, coef: Array
) -> float:
    """Go along ``step`` to the first minimum, or until a coefficient is 0; return the length."""
    threshold, knee, end = shape[0], shape[1], shape[2]
    fall, curvature, stop, leaving = 0.0, 0.0, np.inf, -1
    times = np.full(2 * len(used), np.inf)  # when each starts to fade, and when it stops
    for a in range(len(used)):
        j = used[a]
        fall, curvature = fall + step[j] * pull[j], curvature - step[j] * change[j]
        if threshold[j] > 0 and step[j] != 0:
            size, rate = abs(coef[j]), step[j] if coef[j] > 0 else -step[j]
            first, last = (knee[j] - size) / rate, (end[j] - size) / rate
            if max(first, last) > 0:
                times[2 * a], times[2 * a + 1] = max(min(first, last), 0.0), max(first, last)
            if rate < 0 and -size / rate < stop:
                stop, leaving = -size / rate, j
        if times[2 * a] == 0:
            times[2 * a], curvature = np.inf, curvature - fade[j] * step[j] ** 2
    length = 0.0
    while fall > 0:
        event = 0
        for i in range(len(times)):
            event = i if times[i] < times[event] else event
        until = min(times[event], stop)
        if until == np.inf or fall <= curvature * (until - length):
            length += fall / curvature if curvature > 0 else 0.0
            break
        fall, length = fall - curvature * (until - length), until
        if until == stop:
            break
        j, times[event] = used[event // 2], np.inf
        curvature += (1 if event % 2 else -1) * fade[j] * step[j] ** 2
    for j in used:
        coef[j] = 0.0 if j == leaving and length == stop else coef[j] + length * step[j]
    return length
