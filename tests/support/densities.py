"""Quadrature that shares nothing with the fit but its values."""

from functools import reduce

import numpy as np


def rule(edges, order=5):
    nodes, weights = np.polynomial.legendre.leggauss(order)
    middle, half = (edges[1:] + edges[:-1])[:, None] / 2, np.diff(edges)[:, None] / 2
    return (middle + half * nodes).ravel(), (half * weights).ravel()


def mass(model, rules):
    points = np.stack(np.meshgrid(*(nodes for nodes, _ in rules), indexing="ij"), axis=-1)
    weights = reduce(np.multiply.outer, [weights for _, weights in rules])
    return model.pdf(points.reshape(-1, len(rules))) @ weights.ravel()


def whole_line(model, column, panels, order=5):
    """Even panels up to the kinks where the tails begin, and ever wider ones beyond."""
    low, high = model.extent_[column]
    beyond = (high - low) * np.geomspace(1e-3, 30, 12)
    return rule(np.r_[low - beyond[::-1], np.linspace(low, high, panels), high + beyond], order)
