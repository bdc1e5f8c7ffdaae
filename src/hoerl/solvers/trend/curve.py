"""A fitted trend."""

import math
from dataclasses import dataclass

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record


@dataclass
class Curve(Record, tag="trend.curve"):
    """A piecewise polynomial whose end pieces continue beyond the data.

    Attributes
    ----------
    knots : ndarray of shape (m,)
        Where the highest derivative jumps: the middle of the points that the jump spans.
    breaks : ndarray of shape (m,)
        Piece j + 1 applies above ``breaks[j]``.
    nodes : ndarray of shape (m + 1, order)
        The nodes of each piece's Newton basis 1, (x - t0), (x - t0)(x - t1), ...
    coef : ndarray of shape (m + 1, order + 1)
        The coefficients in that basis.
    span : ndarray of shape (2,)
        The range of the training x.
    """

    knots: Array
    breaks: Array
    nodes: Array
    coef: Array
    span: Array

    @classmethod
    def through(cls, x: Array, starts: Array, coef: Array) -> "Curve":
        """Join pieces that begin at the points ``x[starts]``."""
        order = coef.shape[1] - 1
        inner = starts[1:]
        knots = x[inner + (order - 1) // 2] / 2 + x[inner + order // 2] / 2
        # Neighbouring pieces agree at the later one's nodes, so a break there is continuous.
        breaks = x[inner + (order - 1) // 2] if order else np.minimum(knots, _below(x[inner]))
        return cls(knots, breaks, x[starts[:, None] + np.arange(order)], coef, x[[0, -1]])

    @property
    def jumps(self) -> Array:
        """The change in the highest derivative at each knot."""
        return np.diff(self.coef[:, -1]) * math.factorial(self.nodes.shape[1])

    def __call__(self, x: Array) -> Array:
        piece = np.searchsorted(self.breaks, x)
        value = self.coef[:, -1].take(piece)
        for term in reversed(range(self.nodes.shape[1])):
            value *= x - self.nodes[:, term].take(piece)
            value += self.coef[:, term].take(piece)
        return value


def _below(x: Array) -> Array:
    return np.nextafter(x, -np.inf)
