"""Loops over many points that each have a small Hessian. Points are flat, with shape (P, s)."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit


@jit
def unpack(packed: Array, place: Array, shift: Array, gain: Array, slots: Array, to: Array) -> None:
    """Store Hessians in the features (x + shift) * gain, from their distinct entries in x."""
    size, count = len(place), len(place) - shift.shape[1]
    for a in range(len(slots)):
        matrix = to[slots[a]]
        for i in range(size):
            for j in range(i + 1):
                entry = packed[a, place[i, j]]
                if i >= count:
                    entry += shift[a, i - count] * packed[a, place[i % count, j]]
                if j >= count:
                    entry = entry * gain[a, i - count] + shift[a, j - count] * matrix[i, j % count]
                    entry *= gain[a, j - count]
                elif i >= count:
                    entry *= gain[a, i - count]
                matrix[i, j] = matrix[j, i] = entry


@jit
def interpolate(anchors: Array, hessians: Array, ends: Array, shares: Array) -> Array:
    """Return (2, P, s) points between two anchors each, and their gradients by Hermite's cubic."""
    size = anchors.shape[2]
    result, span = np.empty((2, len(ends), size)), np.empty(size)
    first, second = np.empty(size), np.empty(size)
    for a in range(len(ends)):
        left, right, t = ends[a, 0], ends[a, 1], shares[a]
        if a == 0 or left != ends[a - 1, 0] or right != ends[a - 1, 1]:
            for j in range(size):
                span[j] = anchors[0, right, j] - anchors[0, left, j]
            for i in range(size):
                u = v = anchors[1, left, i] - anchors[1, right, i]
                for j in range(size):
                    u += hessians[left, i, j] * span[j]
                    v += hessians[right, i, j] * span[j]
                first[i], second[i] = u, v
        for j in range(size):
            bend = t * (1 - t) * ((1 - t) * first[j] - t * second[j])
            result[0, a, j] = anchors[0, left, j] + t * span[j]
            result[1, a, j] = (1 - t) * anchors[1, left, j] + t * anchors[1, right, j] + bend
    return result
