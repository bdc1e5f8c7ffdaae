"""A fitted kernel machine: f(x) = intercept + sum_j a_j k(x, anchor_j)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.columns import Table
from hoerl.design.gram import Grams
from hoerl.design.kernel_values import KernelDesign
from hoerl.design.landmarks import asked_rank
from hoerl.design.points import BoundKernel
from hoerl.design.sample import Sample
from hoerl.spaces.fit import Basis, Fit
from hoerl.spaces.kernel.attempts import Attempt
from hoerl.spaces.kernel.posterior import Posterior, posterior_of
from hoerl.tuning.settings import Settings


@dataclass
class KernelBasis(Basis, tag="basis.kernel"):
    """The kernel's values against the support vectors or landmarks, which are held as points."""

    kernel: BoundKernel
    anchors: Array

    def design(self, table: Table) -> KernelDesign:
        return KernelDesign(self.kernel, self.anchors, table)


@dataclass
class KernelFit(Fit, tag="fit.kernel"):
    """A fit whose coefficients, and those of its path, are dual.

    Attributes
    ----------
    support : ndarray
        The position of each anchor among the training rows, or among the landmarks given.
    rank : int or None
        None for the exact fit.
    left_out : float
        The share of the trace of the Gram matrix that a low rank misses.
    dual : ndarray of shape (rows, K) or None
        For least squares on a singular Gram matrix, the solution of (G + n lam I) a = y. It gives
        the same f as ``coef``, with more anchors and fewer digits.
    """

    basis: KernelBasis
    support: Array
    rank: int | None
    left_out: float
    dual: Array | None
    posterior: Posterior | None

    @classmethod
    def of(cls, attempt: Attempt, sample: Sample, settings: Settings) -> "KernelFit":
        """Keep what predictions need of an attempt."""
        space, tuned = attempt.space, attempt.tuned
        coef = tuned.solution.coef_on(np.arange(len(space.anchors)))
        if isinstance(space, Grams):
            index, rank = space.block.index, None
        else:
            index, rank = space.index, space.rank
            coef = np.einsum("ij,ljk->lik", space.whitener, coef, optimize=True)
        given = asked_rank(settings.kernel)
        count = len(given) if np.ndim(given) == 2 else settings.given_rows or 0
        order = np.argsort(index)
        path = replace(tuned.path, features=count, columns=index[order], values=coef[:, order])
        used = order[coef[tuned.chosen, order].any(axis=1)]
        used = used if len(used) else order[:1]
        fit = cls.chosen(
            KernelBasis(attempt.kernel, space.anchors[used]),
            replace(tuned, path=path),
            support=index[used],
            rank=rank,
            left_out=attempt.left_out,
            dual=None,
            posterior=None,
        )
        fit.coef = coef[tuned.chosen, used]
        if isinstance(space, Grams) and sample.loss.kind == "quadratic" and len(used) < len(index):
            fit.dual = fit._textbook_dual(space, used)
        fit.posterior = posterior_of(attempt, fit)
        return fit

    def _textbook_dual(self, grams: Grams, used: Array) -> Array | None:
        if not self.lam:
            return None
        block = grams.block
        dual = np.zeros((self.path.features, self.coef.shape[1]))
        residual = block.target - grams.whole[:, used] @ self.coef - self.intercept
        dual[block.index] = residual * block.weights[:, None] / (len(block) * self.lam)
        return dual

    def standard_error(self, table: Table) -> Array:
        if self.posterior is None:
            raise ValueError(
                "return_std needs squared error or a likelihood with one output, lam above 0, "
                "and a kernel that is not precomputed."
            )
        return self.posterior.standard_error(table)

    def attributes(self) -> dict[str, Any]:
        dual = self.dual
        if dual is None:
            dual = np.zeros((self.path.features, self.coef.shape[1]))
            dual[self.support] = self.coef
        kernel = self.basis.kernel.kernel
        attributes = super().attributes() | {
            "dual_coef": dual.T,
            "support": self.support,
            "kernel": kernel,
            "rank": self.rank,
            "left_out": self.left_out,
        }
        del attributes["coef"]
        if len(terms := kernel.expand()) > 1:
            attributes["term_weights"] = np.array([term.scale for term in terms])
        return attributes
