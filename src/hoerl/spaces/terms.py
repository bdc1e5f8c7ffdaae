"""Multiple kernel learning: a penalty on the norms of a kernel's terms, which drops whole terms.

Each term becomes features in which its norm is the Euclidean one, so this is a group penalty.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.base import Design
from hoerl.design.columns import Table
from hoerl.design.dense import DenseDesign
from hoerl.design.moments import Moments
from hoerl.design.rows import Block
from hoerl.design.sample import Sample
from hoerl.design.splines.axes import CurveAxis, KernelAxis, SplineAxis
from hoerl.design.splines.design import BasisDesign, SplineDesign, expand
from hoerl.design.splines.margins import KernelMargin
from hoerl.design.splines.plan import Plan, PlannedTerm
from hoerl.design.splines.terms import FREE, TermBasis
from hoerl.penalties.base import Layout
from hoerl.solvers import table
from hoerl.solvers.problem import Problem
from hoerl.spaces.splines.fit import SplineBasis, SplineFit
from hoerl.tuning.folds import seed_of
from hoerl.tuning.refit import tune_refitted
from hoerl.tuning.settings import Settings
from hoerl.tuning.tune import Tuned, tune

_SMOOTH_DF = 4  # the curves of a spline, besides its line, that cost about as little as the line
_LANDMARKS = {True: 4000, False: 1000}  # in all, by whether lam is fixed
_LEAST_LANDMARKS, _LEAST_KNOTS = 32, 12
_MOST_WIDTH_STEPS = 4
_STORED_FEATURES = 2**25  # 256 MB; more are computed again in each pass


@dataclass
class TermFit(SplineFit, tag="fit.terms"):
    """A sum of terms of which some are exactly 0. ``term_df`` counts their features in use."""

    def attributes(self) -> dict[str, Any]:
        margins = (margin for term in self.basis.terms for margin in term.margins)
        found = [margin.features for margin in margins if isinstance(margin, KernelMargin)]
        if not found:
            return super().attributes()
        rank, left_out = sum(f.rank for f in found), max(f.left_out for f in found)
        return super().attributes() | {"rank": rank, "left_out": left_out}


class _Features(NamedTuple):
    """The columns of each term's transform, with the term and the training mean of each."""

    terms: list[TermBasis]
    transforms: list[Array]
    owner: Array
    means: Array

    def design(self, table: Table) -> Design:
        return SplineDesign(BasisDesign(table, self.terms), self.transforms)


def fit_terms(sample: Sample, settings: Settings) -> TermFit:
    """Fit and tune a kernel under a penalty that selects among its terms."""
    _check(settings)
    settings = replace(settings, random_state=seed_of(settings.random_state))
    options = settings.standardize, settings.fit_intercept, settings.random_state
    plan = Plan.of(settings.kernel, sample.rows, sample.columns, *options)
    _resize(plan, settings.fixed)
    if settings.tuned and any(axis.width for axis in plan.axes):
        features, tuned = _search_width(plan, sample, settings)
        if not settings.fixed and settings.tuning != "pivotal":
            return _assemble(plan, features, tuned, sample)
        settings = settings if settings.tuning == "pivotal" else _untuned(settings)
    return _assemble(plan, *_attempt(plan, sample, settings), sample)


def _check(settings: Settings) -> None:
    penalty = settings.penalty
    if penalty.kind not in table.SELECTING or penalty.kind == "proximal":
        raise ValueError(
            f"The penalty {penalty.label} does not apply to a kernel. Use 'ridge' to smooth its "
            "terms, or 'lasso' to drop whole terms."
        )
    if settings.tuning == "loo":
        raise ValueError("tuning='loo' does not apply to the selection of terms; use tuning='cv'.")
    if settings.kernel.pairwise:
        raise ValueError(
            "A precomputed kernel is a single term, with nothing to select. Use penalty='ridge', "
            "or give each Gram matrix as a Similarity and add those."
        )


def _resize(plan: Plan, fixed: bool) -> None:
    """Size each lone spline and kernel. The penalty, not the basis, is what limits the fit."""
    lone = [term.axes[0] for term in plan.terms if len(term.axes) == 1]
    general = [axis for axis in lone if isinstance(axis, KernelAxis)]
    for axis in lone:
        if isinstance(axis, KernelAxis):
            axis.resize(max(_LANDMARKS[fixed] // len(general), _LEAST_LANDMARKS))
        else:  # by distinct values, so that a repeated row is the same as a weight
            axis.resize(max(4 * axis.most**0.2, _LEAST_KNOTS))


def _untuned(settings: Settings) -> Settings:
    """Drop the options of tuning once they have served the search for a bandwidth."""
    if settings.refit == "relax":
        return settings
    return replace(settings, tuning="auto", cv=None, scoring=None, rule="min")


def _search_width(plan: Plan, sample: Sample, settings: Settings) -> tuple[_Features, Tuned]:
    """Halve or double all bandwidths left out, while the best score improves."""
    lam = "auto" if settings.grid is None else settings.grid
    tuning = "auto" if settings.tuning == "pivotal" else settings.tuning
    scored = replace(settings, lam=lam, bound=None, tuning=tuning)
    sign = -1 if settings.scoring is not None and settings.scoring.greater_is_better else 1
    open_axes, tried = [axis for axis in plan.axes if axis.width], {}

    def set_width(width: float) -> None:
        for axis in open_axes:
            axis.width = width

    def cost(width: float) -> float:
        if width not in tried:
            set_width(width)
            tried[width] = _attempt(plan, sample, scored)
        return float(np.nanmin(sign * tried[width][1].path.score))

    width, step = 1.0, 0.5 if cost(0.5) < cost(1.0) else 2.0
    for _ in range(_MOST_WIDTH_STEPS):
        if not cost(width * step) < cost(width):
            break
        width *= step
    set_width(width)
    return tried[width]


def _attempt(plan: Plan, sample: Sample, settings: Settings) -> tuple[_Features, Tuned]:
    features, rows = _features(plan, sample, settings.fit_intercept), sample.rows
    if rows.in_memory and rows.shape[0] * len(features.owner) <= _STORED_FEATURES:
        rows = rows.with_design(lambda block: DenseDesign(features.design(block).dense()))
    else:
        rows = rows.with_design(features.design)
    layout = Layout(features.owner, [term.label for term in features.terms], by_norm=True)
    problem = Problem(
        rows, sample.loss, settings.penalty, layout, sample.outputs, False, settings.fit_intercept
    )
    route = replace(table.choose(problem, settings.solver, settings.asked_tuning), frugal=True)
    return features, (tune_refitted if settings.refit else tune)(problem, settings, route)


def _features(plan: Plan, sample: Sample, centred: bool) -> _Features:
    bases = [Plan([term], plan.survey).bases() for term in plan.terms]
    terms = [own[0] for own, _ in bases]
    plain = [coordinates.transforms[0] for _, coordinates in bases]
    # A term with no features, such as a spline of a constant, keeps one that is 0.
    plain = [t if t.size else np.zeros((len(t), 1)) for t in plain]
    moments = sample.rows.sum(partial(_moments, terms, plain))
    transforms, means = [], []
    for planned, (_, coordinates), transform, own in zip(
        plan.terms, bases, plain, moments, strict=True
    ):
        change = np.eye(transform.shape[1])
        if _is_spline(planned) and transform.any():
            change = _sobolev(own.products(centred)[:-1, :-1], coordinates.part == FREE, planned)
        transforms.append(transform @ change)
        means.append(own.mean[:-1] @ change)
    owner = np.repeat(np.arange(len(terms)), [len(mean) for mean in means])
    return _Features(terms, transforms, owner, np.concatenate(means))


def _moments(terms: Sequence[TermBasis], transforms: list[Array], block: Block) -> list[Moments]:
    return [
        SplineDesign(BasisDesign(block.design, [term]), [transform]).moments(
            block.y[:, :1], block.weights
        )
        for term, transform in zip(terms, transforms, strict=True)
    ]


def _is_spline(term: PlannedTerm) -> bool:
    return any(isinstance(axis, SplineAxis | CurveAxis) for axis in term.axes)


def _sobolev(covariance: Array, free: Array, term: PlannedTerm) -> Array:
    """Return features of the norm ‖f‖² = d (variance + t roughness), which leaves nothing free.

    t lets a few degrees of freedom through almost unsmoothed, and d brings the total variance of
    the features to the term's multiple, so that it competes evenly with a standardized column.
    """
    size = max(covariance.diagonal()[~free].sum(), 1e-6 * covariance.trace())
    if not size > 1e-24 * term.scale:
        return np.zeros((len(free), 1))
    both = covariance + np.diag(size * np.where(free, 1e-10, 1e-3))
    whitener = np.linalg.inv(np.linalg.cholesky(both))
    variance, vectors = np.linalg.eigh(whitener @ covariance @ whitener.T)
    seen = variance > 1e-7 * variance.max()
    variance, vectors = variance[seen], whitener.T @ vectors[:, seen]
    roughness = 1e-3 * size * (vectors[~free] ** 2).sum(axis=0)

    prices = np.geomspace(1e6, 1e-6, 121)
    freedom = (variance / (variance + prices[:, None] * roughness)).sum(axis=1)
    wanted = min(free.sum() + _SMOOTH_DF * len(term.axes), 0.9 * len(variance))
    norms = variance + np.interp(wanted, freedom, prices) * roughness
    return vectors * np.sqrt(term.scale / norms / (variance / norms).sum())


def _assemble(plan: Plan, features: _Features, tuned: Tuned, sample: Sample) -> TermFit:
    path, owner, count = tuned.path, features.owner, len(features.terms)
    along = tuned.solution.coef_on(np.arange(len(owner)))
    coef, (length, _, outputs) = along[tuned.chosen], along.shape
    values = expand(features.transforms, np.hstack(list(along))).reshape(-1, length, outputs)
    path = replace(
        path, features=len(values), columns=np.arange(len(values)), values=values.transpose(1, 0, 2)
    )
    shiftable = tuned.solver.problems[0].fit_intercept or not sample.loss.has_intercept
    means = features.means * np.array([t.centred and shiftable for t in features.terms])[owner]
    norms = np.sqrt(np.bincount(owner, (coef**2).sum(axis=1), count))
    weights = norms * [term.scale for term in plan.terms]
    lams = np.divide(path.lam[tuned.chosen], weights, out=np.full(count, np.inf), where=weights > 0)
    fit = TermFit.chosen(
        SplineBasis(sample.columns, features.terms),
        replace(tuned, path=path),
        centers=np.array([np.bincount(owner, means * one, count) for one in coef.T]).T,
        term_df=np.bincount(owner, coef.any(axis=1), count),
        term_lams=lams,
        term_weights=weights,
        uncertainty=None,
    )
    fit.coef = values[:, tuned.chosen].copy()
    return fit
