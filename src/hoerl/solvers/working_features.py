"""The standardized features of a working set, and their products, kept as the set changes."""

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.jit import jit
from hoerl.design.sparse import design_of
from hoerl.solvers.hessians import ColumnHessian, GramHessian, Hessian, prefers_gram
from hoerl.solvers.problem import Problem
from hoerl.solvers.quadratic import Quadratic


class WorkingFeatures:
    """Least squares on some of a problem's features. Those that stay are not read again."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.training = problem, np.flatnonzero(problem.weights)
        self.root = np.sqrt(problem.weights[self.training])[:, None]
        target = problem.rows.whole().target[self.training]
        self.target = (target - problem.target_center) * self.root
        self.columns = np.empty(0, dtype=np.intp)
        self.features, self.gram = np.empty((0, len(self.training))), np.empty((0, 0))

    def quadratic(self, columns: Array) -> Quadratic:
        """Move to other sorted ``columns``; return half the mean squared residual on them."""
        hessian = self._hessian(columns)
        linear = self.features @ self.target - np.outer(self.shift, self.root.T @ self.target)
        return Quadratic(hessian, linear, float(np.vdot(self.target, self.target)) / 2)

    def residuals(self, coef: Array) -> Array:
        """Return the weighted residuals, (L, n, K), of standardized (L, m, K) coefficients."""
        length, width, outputs = coef.shape
        flat = coef.transpose(0, 2, 1).reshape(length * outputs, width)
        fitted = flat @ self.features - np.outer(flat @ self.shift, self.root)
        residuals = np.zeros((length, outputs, len(self.problem.weights)))
        left = self.target.T - fitted.reshape(length, outputs, -1)
        residuals[..., self.training] = left * self.root.T
        return residuals.transpose(0, 2, 1)

    def _hessian(self, columns: Array) -> Hessian:
        problem, design = self.problem, self.problem.rows.whole().design
        stays = np.isin(columns, self.columns) & (not design.is_sparse)
        source = np.where(stays, np.searchsorted(self.columns, columns), -np.cumsum(~stays))
        new = columns[~stays]
        if len(new) < problem.features:
            design = design.take(new)
        read = ColumnHessian.of(design, problem.weights, problem.scaling.take(new))
        self.columns = columns
        features = read.features
        if stays.any():
            features = self.features.take(np.maximum(source, 0), axis=0)
            features[~stays] = read.features
        self.features, self.shift = features, np.zeros(len(columns))
        self.shift[~stays] = read.shift
        whole = ColumnHessian(features, self.shift)
        if not prefers_gram(design_of(features.T)):
            self.gram = np.empty((0, 0))
            return whole
        if len(self.gram) and 2 * len(new) < len(columns):
            gram = np.empty((len(columns), len(columns)))
            _merge(self.gram, read.features @ features.T, source, gram)
        else:
            gram = whole.block(slice(None))
        self.gram = gram
        return GramHessian(gram)


@jit
def _merge(old: Array, new: Array, source: Array, gram: Array) -> None:
    """Fill a Gram matrix from an old one and new rows; ``source`` numbers the new ones from -1."""
    for i in range(len(source)):
        row = gram[i]
        if source[i] < 0:
            given = new[-1 - source[i]]
            for j in range(len(source)):
                row[j] = given[j]
        else:
            given = old[source[i]]
            for j in range(len(source)):
                row[j] = given[source[j]] if source[j] >= 0 else new[-1 - source[j], i]
