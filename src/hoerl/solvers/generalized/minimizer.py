"""The choice among the methods for a quadratic plus ‖D b‖₁."""

import numpy as np
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.core.parallel import blas_threads, thread_count
from hoerl.penalties.generalized import Contrasts
from hoerl.solvers.generalized.denoising import Denoiser
from hoerl.solvers.generalized.dual import DualActiveSet
from hoerl.solvers.generalized.interior import InteriorPoint
from hoerl.solvers.generalized.network import Graph
from hoerl.solvers.generalized.pursuit import Pursuit
from hoerl.solvers.hessians import ColumnHessian, Hessian
from hoerl.solvers.quadratic import Minimizer, Quadratic

_LARGEST_DENSE = 2500  # the side of a dense factor that is preferred to a sparse one
_LARGEST_DUAL = 10_000
_WORTH_THREADS = 1500


class GeneralizedMinimizer(Minimizer):
    """Every method runs until only rounding is left, whatever the tolerance."""

    regularizer: Contrasts

    def __init__(self, hessian: Hessian, regularizer: Contrasts) -> None:
        super().__init__(hessian, regularizer)
        self.method = _method(hessian, regularizer)

    def solve(self, quadratic: Quadratic, lams: Array, start: Array, tolerance: float) -> Array:
        contrasts, coef = self.regularizer, start[:, 0]
        path = np.empty((len(lams), *start.shape))
        # NumPy's and SciPy's threads would take turns at small products, and hinder each other.
        with blas_threads(1 if len(coef) < _WORTH_THREADS else thread_count()):
            for i, lam in enumerate(lams.tolist()):
                coef, dual = self.method.solve(quadratic, lam, coef, contrasts.multipliers(lam))
                contrasts.remember(lam, dual)
                path[i, :, 0] = coef
        return path


def _method(
    hessian: Hessian, contrasts: Contrasts
) -> Denoiser | Pursuit | DualActiveSet | InteriorPoint:
    graph = contrasts.prepared = contrasts.prepared or Graph.of(contrasts.matrix)
    if isinstance(hessian, ColumnHessian):
        if graph and Denoiser.takes(hessian):
            return Denoiser(hessian, graph)
        p, n = hessian.features.shape
        if sparse.issparse(hessian.features):
            side = min(n, p) if graph else p
        else:
            side = 0 if graph or p < 4 * n else p
        if side > _LARGEST_DENSE and contrasts.matrix.nnz < 0.02 * p * p:
            return InteriorPoint(hessian, contrasts)
    if graph:
        return Pursuit(hessian, graph)
    if hessian.size > _LARGEST_DUAL:
        raise ValueError(
            f"This D and X need {40 * hessian.size**2 / 1e9:,.0f} GB of dense factors for "
            f"{hessian.size:,} coefficients, and the limit is {_LARGEST_DUAL:,}. Give both as "
            "sparse matrices, or use a D whose rows are differences of two coefficients."
        )
    return DualActiveSet(hessian, contrasts)
