"""Standard errors of a kernel machine, read as the posterior mode of a Gaussian process.

The prior covariance is the kernel times scale / (n lam), with a flat prior on the intercept. For
likelihoods other than the normal one, the posterior is Laplace's approximation.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.records import Record
from hoerl.design.columns import Table
from hoerl.design.dense import DenseDesign
from hoerl.design.gram import Grams
from hoerl.design.landmarks import LandmarkFeatures, spanned_by
from hoerl.design.moments import Moments
from hoerl.design.pivoting import pivoted_cholesky
from hoerl.design.points import BoundKernel
from hoerl.design.rows import Block
from hoerl.spaces.fit import Fit
from hoerl.spaces.kernel.attempts import Attempt


@dataclass
class Posterior(Record, ABC):
    """What all posteriors hold.

    Attributes
    ----------
    scale : ndarray of shape (K,)
        The variance of the noise, or the dispersion.
    ridge : float
        n times ``lam``.
    """

    scale: Array
    ridge: float
    has_intercept: bool

    @abstractmethod
    def information(self) -> tuple[LandmarkFeatures, Moments]:
        """Return features, and their moments under the weights times the loss's curvature."""

    @cached_property
    def _whitened(self) -> tuple[LandmarkFeatures, Array, Array, float]:
        features, moments = self.information()
        rank, centred = features.rank, self.has_intercept
        values, vectors = np.linalg.eigh(moments.products(centred)[:rank, :rank] * moments.weight)
        root = vectors / np.sqrt(values.clip(0) + self.ridge)
        return features, moments.mean[:rank] * centred, root, centred / moments.weight

    def standard_error(self, table: Table) -> Array:
        """Return the standard error of f at each row, with shape (n, K)."""
        features, centre, root, of_intercept = self._whitened
        kernel, variance = features.kernel, np.empty(table.shape[0])
        for rows in row_blocks(len(variance), features.rank):
            points = kernel.points(table.rows(rows))
            seen = kernel.gram(points, features.anchors) @ features.whitener
            unseen = np.maximum(kernel.diagonal(points) - np.sum(seen**2, axis=1), 0.0)
            variance[rows] = np.sum(((seen - centre) @ root) ** 2, axis=1) + unseen / self.ridge
        return np.sqrt(np.outer(variance + of_intercept, self.scale))


@dataclass
class LowRankPosterior(Posterior, tag="posterior.low_rank"):
    """Keeps the moments, since it cannot keep the rows."""

    features: LandmarkFeatures
    weight: float
    mean: Array
    scatter: Array

    def information(self) -> tuple[LandmarkFeatures, Moments]:
        return self.features, Moments(0, self.weight, self.mean, self.scatter)


@dataclass
class ExactPosterior(Posterior, tag="posterior.exact"):
    """Keeps the rows, and factorizes their Gram matrix when first asked."""

    kernel: BoundKernel
    anchors: Array
    precision: Array

    def information(self) -> tuple[LandmarkFeatures, Moments]:
        anchors = self.anchors
        factor = pivoted_cholesky(self.kernel.gram(anchors, anchors))
        moments = DenseDesign(factor.features).moments(np.empty((len(anchors), 0)), self.precision)
        return spanned_by(self.kernel, anchors, np.arange(len(anchors)), factor), moments


def posterior_of(attempt: Attempt, fit: Fit) -> Posterior | None:
    """Return the posterior at the chosen ``lam``, if the model has one."""
    loss: Any = fit.loss
    quadratic, problem = loss.kind == "quadratic", attempt.tuned.solver.problems[0]
    likelihood = getattr(loss, "likelihood", False) and loss.separable and problem.outputs == 1
    if not (quadratic or likelihood) or loss.classifies:
        return None
    if not fit.lam or attempt.kernel.kernel.pairwise:
        return None
    point, space = attempt.tuned.solution.at([attempt.tuned.chosen]), attempt.space

    def linearized(block: Block) -> tuple[Array, Array]:
        """Return each row's precision, and Pearson's statistic."""
        f = point.predict(block)[0]
        if quadratic:
            return block.weights, block.weights @ (block.y - f) ** 2
        curvature = loss.curvature(block.y, f).clip(1e-300)
        pearson = loss.terms(block.y, f).gradient ** 2 / curvature
        return block.weights * curvature[:, 0], block.weights @ pearson

    def summarize(block: Block) -> tuple[Moments, Array]:
        precision, pearson = linearized(block)
        return block.design.moments(block.y[:, :0], precision), pearson

    def common(pearson: Array) -> tuple[Array, float, bool]:
        scale = pearson / max(fit.rows - fit.df - problem.fit_intercept, 1e-8)
        known = likelihood and loss.known_scale
        return np.ones(1) if known else scale, fit.rows * fit.lam, problem.fit_intercept

    if isinstance(space, Grams):
        precision, pearson = linearized(problem.rows.whole())
        return ExactPosterior(*common(pearson), space.kernel, space.anchors, precision)
    if quadratic:  # the solver has left the moments, which hold the residuals too
        moments = problem.moments
        weights = np.vstack([-point.coef_on(np.arange(space.rank))[0], np.eye(problem.outputs)])
        bias = moments.mean @ weights - point.intercept[0]
        pearson = np.sum(weights * (moments.scatter @ weights), axis=0).clip(0)
        pearson += moments.weight * bias**2
    else:
        moments, pearson = problem.rows.sum(summarize)
    return LowRankPosterior(*common(pearson), space, moments.weight, moments.mean, moments.scatter)
