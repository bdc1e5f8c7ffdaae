"""Block coordinate descent with Anderson acceleration, on the move from a point of known descent.

The *image* of the move is what makes each gradient one product: H times the move for a Gram matrix,
and S' times it, followed by shift' times it, for columns. It is small beside the fit, so single
precision serves. It is linear in the move, so extrapolating it needs no pass over the data.

Vectors over the coefficients are flat, ordered by group, then by feature, then by response.
"""

from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import inlined, jit

DEPTH = 6  # the sweeps that an extrapolation combines
_PRECISION = 1e-5  # of a move, after single precision has summed and extrapolated it

_single: Any = np.float32
_unsigned: Any = np.uint64  # such indices let loops vectorize
_0, _1, _2, _3, _4 = map(_unsigned, range(5))


@jit
def descend(
    data: Any,
    rows: Any,
    groups: Any,
    terms: Any,
    scratch: Any,
    lam: float,
    fit: Array,
    tolerance: float,
    allowance: float,
) -> tuple[bool, float]:
    """Improve ``fit``, the coefficients and their descent; return whether it settled, and the work.

    ``data`` is (values, ends, shift, gram), with ``rows`` to index sparse values. Values are
    divided by their feature's ``unit``, and the image also by ``scale``. ``groups`` is (order,
    starts, unit, scale, curvature, steepest, even, reach), where a group is even if it has one
    curvature throughout. ``terms`` is (strength, knee, end, l1, l2).
    """
    vectors, image, clearance, moves, changes, images, products = scratch
    coef, descent, start, flat = fit[0], fit[1], vectors[2], image.reshape(-1)
    shares = products[DEPTH]
    _clear(groups[1], groups[5], terms[0], terms[3], lam, fit, clearance)
    for e in range(len(coef)):
        start[e] = coef[e]
    for i in range(len(flat)):
        flat[i] = 0.0
    stored, slot, work, everything, settled, done = 0, 0, 0.0, True, False, False
    lowest, length, checked, largest = np.inf, 0.0, np.inf, 0.0
    while True:
        last, slot = slot, stored % DEPTH
        watched = np.inf if done else length if everything else 0.0
        error, penalty, cost = _sweep(
            data, rows, groups, terms, vectors, image, clearance, watched, lam, fit, changes[slot]
        )
        if done:
            return settled, work
        work += cost + 4 * DEPTH * len(coef) + 200
        largest = error if error > largest else largest
        enough = tolerance if tolerance > _PRECISION * largest else _PRECISION * largest
        curved = _curved(data[3], len(data[2]) > 0, groups, coef, start, image)
        value, before, length = penalty + curved / 2, length, np.sqrt(abs(curved))
        for e in range(len(coef)):
            value -= descent[e] * (coef[e] - start[e])

        if stored > 1 and not value <= lowest + _PRECISION * abs(curved) + 1e-14 * penalty:
            for a in range(DEPTH):  # the extrapolation did harm, so return to the sweep before it
                shares[a] = 1.0 if a == last else 0.0
            count, stored = DEPTH, 0
        else:
            done = everything and error <= enough and length <= 2 * before + error / groups[3]
            settled, done = done and error <= tolerance, done or work >= allowance
            if done:
                continue
            checked = error if everything else checked
            everything = error <= 2 * enough or error <= checked / 10 or stored == 0
            for e in range(len(coef)):
                moves[slot, e] = coef[e] - start[e]
            for i in range(len(flat)):
                images[slot, i] = flat[i]
            stored, lowest = stored + 1, value
            count = stored if stored < DEPTH else DEPTH
            _weigh(changes, products, slot, count)

        for e in range(len(coef)):
            coef[e] = start[e]
        for i in range(len(flat)):
            flat[i] = 0.0
        for a in range(count):
            share = shares[a]
            if share != 0:
                for e in range(len(coef)):
                    coef[e] += share * moves[a, e]
                for i in range(len(flat)):
                    flat[i] += share * images[a, i]


@inlined
def _clear(
    starts: Array,
    steepest: Array,
    strength: Array,
    l1: Array,
    lam: float,
    fit: Array,
    clearance: Array,
) -> None:
    """Find how long a move may be, in the Hessian's norm, before each group could leave zero."""
    outputs = _unsigned(fit.shape[1] // len(l1))
    for g in range(len(clearance)):
        urge, used = 0.0, False
        for a in range(starts[g], starts[g + 1]):
            square = 0.0
            for e in range(a * outputs, a * outputs + outputs):
                square, used = square + fit[1, e] * fit[1, e], used or fit[0, e] != 0
            excess = np.sqrt(square) - lam * l1[a]
            urge += excess * excess if excess > 0 else 0.0
        room = lam * strength[g] - np.sqrt(urge)
        clearance[g] = -1.0 if used else room / np.sqrt(2 * steepest[g] + 1e-100)


@inlined
def _curved(
    gram: bool, shifted: bool, groups: Any, coef: Array, start: Array, image: Array
) -> float:
    """Return the square of the move's length in the Hessian's norm."""
    order, unit, scale, total = groups[0], groups[2], groups[3], 0.0
    for k in range(len(image)):
        if gram:
            for a in range(len(order)):
                e = a * len(image) + k
                total += (coef[e] - start[e]) * unit[e] * scale * image[k, order[a]]
        else:
            for i in range(image.shape[1]):
                x = scale * image[k, i]
                total += -x * x if shifted and i == image.shape[1] - 1 else x * x
    return total


@inlined
def _weigh(changes: Array, products: Array, slot: int, count: int) -> None:
    """Find the shares, summing to 1, of past sweeps whose mean change is shortest.

    ``products`` holds the changes' inner products, then the shares, then room to eliminate.
    """
    shares, system = products[DEPTH], products[DEPTH + 1 :]
    for a in range(count):
        total = _single(0)
        for e in range(changes.shape[1]):
            total += changes[a, e] * changes[slot, e]
        products[a, slot] = products[slot, a] = total
    for a in range(count):
        for b in range(count):
            system[a, b] = products[a, b]
        system[a, a], shares[a] = system[a, a] * (1 + 1e-8) + 1e-300, 1.0
    for a in range(count):
        for b in range(count):
            ratio = system[b, a] / system[a, a] if b != a else 0.0
            shares[b] -= ratio * shares[a]
            for c in range(a, count):
                system[b, c] -= ratio * system[a, c]
    total = 0.0
    for a in range(count):
        shares[a] /= system[a, a]
        total += shares[a]
    for a in range(count):
        shares[a] /= total


@inlined
def _sweep(
    data: Any,
    rows: Any,
    groups: Any,
    terms: Any,
    vectors: Array,
    image: Array,
    clearance: Array,
    watched: float,
    lam: float,
    fit: Array,
    change: Array,
) -> tuple[float, float, float]:
    """Minimize over each group whose clearance is below ``watched``, in turn.

    Return an estimate of the certificate, the penalty, and the work. If ``watched`` is infinite,
    nothing moves, and the descent is brought up to date instead.
    """
    values, ends, shift, gram = data
    order, starts, unit, scale, curvature, steepest, even, reach = groups
    strength, knee, end, l1, l2 = terms
    aim, amount, coef, descent = vectors[0], vectors[1], fit[0], fit[1]
    outputs, count, waiting = _unsigned(len(image)), _unsigned(len(clearance)), _0
    penalty, own, shared, work = 0.0, 0.0, 0.0, 0.0
    cost = 30 + (image.shape[1] / 2 if rows is None else 4 * len(values) / len(order))
    for e in range(len(change)):
        change[e] = 0.0
    for g in range(count + _1):
        if g < count and clearance[g] >= watched:
            continue
        first = starts[g] if g < count else _0
        if rows is None:
            _exchange(values, gram, waiting, amount, order[first], image, aim)
        if g == count:
            break
        last, waiting = starts[g + _1] - _1, order[first]
        low, size = first * outputs, (last + _1 - first) * outputs
        if rows is not None:
            _read_sparse(values, rows, ends, shift, order, first, last, image, aim)
        elif gram or last > first:
            _read(values, gram, order, first, last, image, aim)
        work += size * cost
        if watched == np.inf:
            for e in range(size):
                descent[low + e] -= aim[e] * unit[low + e] * scale
            continue

        total, before = 0.0, 0.0
        for e in range(size):
            b, d = coef[low + e], curvature[low + e]
            x = descent[low + e] - aim[e] * unit[low + e] * scale + d * b if d > 0 else 0.0
            aim[e], total, before = x, total + x * x, before + b * b
        if l1[first] > 0:
            total = _soften(aim, lam * l1[first], size, outputs)
        length, threshold, ridge = np.sqrt(total), lam * strength[g], lam * l2[first]
        if before == 0 and length <= threshold:
            continue
        clearance[g], most = -1.0, steepest[g] + ridge

        # A concave term gives way to its tangent: at the answer if that is known, else where it is.
        slope, fades, bend, flat = threshold, end[g] < np.inf, lam * knee[g], lam * end[g]
        concavity = strength[g] / (end[g] - knee[g]) if fades else 0.0
        if fades:
            norm = np.sqrt(before)
            if even[g] and most > concavity:
                norm = (length - concavity * flat) / (most - concavity)
            slope = slope if norm <= bend else concavity * (flat - norm) if norm < flat else 0.0
        share = (length - slope) / (length * most) if length > slope else 0.0
        if share > 0 and not even[g]:
            _shrink(aim, curvature, low, size, ridge, slope, share * length)
            share = 1.0
        moved, after = 0.0, 0.0
        for e in range(size):
            b = aim[e] * share
            step, coef[low + e] = b - coef[low + e], b
            change[low + e] = amount[e] = step * unit[low + e] * (1 / scale)
            step *= curvature[low + e] + ridge
            moved, after = moved + step * step, after + b * b
        if rows is not None:
            _write_sparse(values, rows, ends, shift, order, first, last, amount, image)
        elif last > first:
            _write(values, order, first, last, amount, image)

        moved, norm = np.sqrt(moved), np.sqrt(after)
        held = flat if fades and norm > flat else norm
        penalty += threshold * held + ridge * after / 2
        penalty -= concavity * (held - bend) * (held - bend) / 2 if fades and held > bend else 0.0
        if l1[first] > 0:
            penalty += lam * l1[first] * _lengths(coef, low, size, outputs)
        # A gap grows with the whole penalty; a distance from stationarity is each group's own.
        if fades or threshold * reach[g] <= 1e-7 * scale * scale:
            own = moved * (reach[g] + norm) if moved * (reach[g] + norm) > own else own
        elif moved > shared * (threshold + lam * l1[first]):
            shared = moved / (threshold + lam * l1[first])
    return own + shared * (penalty + shared * scale * scale), penalty, work


@inlined
def _soften(aim: Array, cut: float, size: int, outputs: int) -> float:
    """Shorten each feature's aim by ``cut``; return the sum of the squares that are left."""
    total = 0.0
    for a in range(size // outputs):
        square = 0.0
        for e in range(a * outputs, a * outputs + outputs):
            square += aim[e] * aim[e]
        kept = 1 - cut / np.sqrt(square) if square > cut * cut else 0.0
        total += square * kept * kept
        for e in range(a * outputs, a * outputs + outputs):
            aim[e] *= kept
    return total


@inlined
def _lengths(coef: Array, low: int, size: int, outputs: int) -> float:
    total = 0.0
    for a in range(size // outputs):
        square = 0.0
        for e in range(low + a * outputs, low + a * outputs + outputs):
            square += coef[e] * coef[e]
        total += np.sqrt(square)
    return total


@inlined
def _shrink(
    aim: Array, curvature: Array, low: int, size: int, ridge: float, slope: float, radius: float
) -> None:
    """Replace ``aim`` by b = aim / (d + slope / ‖b‖). Newton rises to ‖b‖ from ``radius``."""
    for _ in range(60 if slope > 0 else 0):
        level, rate = 0.0, 0.0
        for e in range(size):
            d = curvature[low + e] + ridge
            inverse = 1 / (d * radius + slope)
            square = aim[e] * inverse * aim[e] * inverse
            level, rate = level + square, rate + square * inverse * d
        step = level * (np.sqrt(level) - 1) / rate
        radius += step
        if step <= 1e-6 * radius:
            break
    for e in range(size):
        d = curvature[low + e] + ridge
        aim[e] *= radius / (d * radius + slope) if d > 0 else 0.0


@inlined
def _exchange(
    values: Array, gram: bool, old: int, amount: Array, new: int, image: Array, aim: Array
) -> None:
    """Add the last group's first feature to the image, and read the next one's in the same pass."""
    n = _unsigned(image.shape[1])
    for k in range(_unsigned(len(image))):
        p, s = _single(amount[k]), _single(0)
        for i in range(_0 if gram and p == 0 else n):
            x = image[k, i] + p * values[old * n + i]
            image[k, i] = x
            s += x * values[new * n + i]
        aim[k], amount[k] = s, 0.0


@inlined
def _four(order: Array, a: int, last: int, n: int) -> tuple[Any, Any, Any, Any]:
    """Return where the values of four features begin. The group's last stands in for any beyond."""
    b, c = a + _1 if a + _1 < last else last, a + _2 if a + _2 < last else last
    return order[a] * n, order[b] * n, order[c] * n, order[a + _3 if a + _3 < last else last] * n


@inlined
def _read(
    values: Array, gram: bool, order: Array, first: int, last: int, image: Array, aim: Array
) -> None:
    """Complete ``aim`` as H times the move, for one group."""
    outputs, n = _unsigned(len(image)), _unsigned(image.shape[1])
    for a in range(first, last + _1 if gram else first):
        for k in range(outputs):
            aim[(a - first) * outputs + k] = image[k, order[a]]
    for four in range(_0 if gram else (last - first + _3) // _4):
        a, b, c, d = _four(order, first + _1 + _4 * four, last, n)
        for k in range(outputs):
            s = t = u = v = _single(0)
            for i in range(n):
                x = image[k, i]
                s, t = s + x * values[a + i], t + x * values[b + i]
                u, v = u + x * values[c + i], v + x * values[d + i]
            e = (_1 + _4 * four) * outputs + k
            aim[e], aim[e + outputs], aim[e + _2 * outputs], aim[e + _3 * outputs] = s, t, u, v


@inlined
def _write(values: Array, order: Array, first: int, last: int, amount: Array, image: Array) -> None:
    """Add all but the first of a group's features to the image."""
    outputs, n = _unsigned(len(image)), _unsigned(image.shape[1])
    for e in range((last + _1 - first) * outputs, (last + _4 - first) * outputs):
        amount[e] = 0.0
    for four in range((last - first + _3) // _4):
        a, b, c, d = _four(order, first + _1 + _4 * four, last, n)
        for k in range(outputs):
            e = (_1 + _4 * four) * outputs + k
            s, t = _single(amount[e]), _single(amount[e + outputs])
            u, v = _single(amount[e + _2 * outputs]), _single(amount[e + _3 * outputs])
            for i in range(n):
                x = image[k, i] + s * values[a + i] + t * values[b + i]
                image[k, i] = x + u * values[c + i] + v * values[d + i]


@inlined
def _read_sparse(
    values: Array,
    rows: Array,
    ends: Array,
    shift: Array,
    order: Array,
    first: int,
    last: int,
    image: Array,
    aim: Array,
) -> None:
    outputs = _unsigned(len(image))
    for a in range(first, last + _1):
        for k in range(outputs):
            j = order[a]
            total = -shift[j] * image[k, -1]
            for i in range(ends[j], ends[j + _1]):
                total += values[i] * image[k, rows[i]]
            aim[(a - first) * outputs + k] = total


@inlined
def _write_sparse(
    values: Array,
    rows: Array,
    ends: Array,
    shift: Array,
    order: Array,
    first: int,
    last: int,
    amount: Array,
    image: Array,
) -> None:
    outputs = _unsigned(len(image))
    for a in range(first, last + _1):
        for k in range(outputs):
            j, step = order[a], amount[(a - first) * outputs + k]
            image[k, -1] += step * shift[j]
            for i in range(ends[j], ends[j + _1] if step != 0 else ends[j]):
                image[k, rows[i]] += step * values[i]
