"""A graph penalty where each row of X has one feature: signals, images and maps.

Every group moves to its best common level and is split along a minimum cut. The two sides never
cross again, so the recursion is exact. Its depth is near the logarithm of the number of levels.
"""

from functools import cache

import numpy as np
from scipy import sparse

from hoerl.core.arrays import EPS, Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.generalized import Dual
from hoerl.solvers.generalized.network import Graph, Network
from hoerl.solvers.hessians import ColumnHessian, Hessian
from hoerl.solvers.quadratic import Quadratic


class Denoiser:
    """Takes H = diag(curvature) - shift shift'. The second term is what an intercept leaves."""

    def __init__(self, hessian: ColumnHessian, graph: Graph) -> None:
        self.graph, self.shift = graph, hessian.shift
        self.curvature = np.append(hessian.features.power(2).sum(axis=1), 0.0)

    @staticmethod
    def takes(hessian: Hessian) -> bool:
        """Say whether no two features share a row."""
        if not (isinstance(hessian, ColumnHessian) and sparse.issparse(hessian.features)):
            return False
        features = hessian.features
        return np.bincount(features.indices[features.data != 0]).max(initial=0) <= 1

    def solve(
        self, quadratic: Quadratic, lam: float, coef: Array, multipliers: Array
    ) -> tuple[Array, Dual]:
        """Return the minimizer and its dual point. A search on one line finds the intercept."""
        network, linear = Network(self.graph, lam, multipliers), quadratic.linear[:, 0]
        scale = np.sqrt(2 * quadratic.constant)

        def imbalance(offset: float) -> float:
            nonlocal coef
            coef = self._levels(network, linear + offset * self.shift)
            left = offset - self.shift @ coef
            return left if abs(left) > 1e-13 * (scale + abs(offset)) else 0.0

        near, remembered = float(self.shift @ coef), cache(imbalance)
        if step := remembered(near):
            from scipy.optimize import brentq

            while remembered(near - step) * step > 0 and abs(step) < 1e15 * scale:
                near, step = near - step, 8 * step
            if remembered(near - step) * step < 0:
                imbalance(brentq(remembered, near, near - step, xtol=1e-14 * scale, disp=False))
        multipliers = network.multipliers
        network.load(np.append(coef, 0.0), linear)
        return coef, Dual(multipliers, len(network.regroup(network.everything)) - 1)

    def _levels(self, network: Network, linear: Array) -> Array:
        level, nodes = np.zeros(len(self.curvature)), network.everything
        noise = 8 * EPS * float(np.abs(linear).mean())
        network.load(level, linear)
        while len(nodes):
            checkpoint()
            groups = network.regroup(nodes)
            level[groups.nodes] += network.balance(groups, self.curvature)
            upper = network.rising(groups, noise)
            nodes = groups.nodes[groups.spread(groups.totals(upper) > 0)]
            network.sever(nodes, upper)
        return level[:-1]
