"""Fitting a spline model: its basis, the smoothing of each term, and then one ``lam`` for all."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import blas_threads
from hoerl.design.rows import Block
from hoerl.design.sample import Sample
from hoerl.design.splines.axes import SplineAxis
from hoerl.design.splines.margins import LinearMargin
from hoerl.design.splines.plan import Plan
from hoerl.penalties.base import Layout
from hoerl.solvers.problem import PATH_LENGTH, Problem, Solution
from hoerl.solvers.smoothing.newton import Settled
from hoerl.solvers.smoothing.path import SmoothingPath, solution_of
from hoerl.solvers.smoothing.smoother import Smoother
from hoerl.solvers.table import Route
from hoerl.spaces.splines.fit import SplineBasis, SplineFit
from hoerl.spaces.splines.search import Search, Stage
from hoerl.tuning import smoothing
from hoerl.tuning.folds import rounds, seed_of
from hoerl.tuning.path import Path
from hoerl.tuning.settings import Settings
from hoerl.tuning.tune import Tuned, tune

_AMPLE_KNOTS = 64  # to start from where nothing is to be chosen, so that size costs little
_AROUND = np.geomspace(1e3, 1e-2, 21)  # the multiples of a first choice that held-out rows judge
_SEPARATED = 1e-5  # of the null misfit


class _Choice(NamedTuple):
    """The smoothing of each part is ``lam`` times its ratio."""

    stage: Stage
    lam: float
    ratios: Array
    tuned: Tuned | None = None


# NumPy's and SciPy's pools alternate here, and would spin against each other and the passes.
@blas_threads(1)
def fit_splines(sample: Sample, settings: Settings) -> SplineFit:
    """Fit and tune a model with spline, factor or functional terms under the ridge penalty."""
    method = _method(sample, settings)
    settings = replace(settings, random_state=seed_of(settings.random_state))
    intercept = settings.fit_intercept and sample.loss.has_intercept
    plan = Plan.of(
        settings.kernel,
        sample.rows,
        sample.columns,
        settings.standardize,
        settings.fit_intercept,
        settings.random_state,
    )
    if not settings.fit_intercept and sample.loss.has_intercept:
        _refuse_free_constants(plan)
    weights, grid = _term_weights(plan, settings), settings.grid
    shared = grid is not None or settings.fixed or not settings.tuned
    if shared:
        plan.start(_AMPLE_KNOTS)
        plan.complete()
    given = weights * grid[0] if grid is not None and settings.fixed else None
    criterion = method if method in smoothing.CRITERIA else "reml"
    # Free functions that outnumber the rows would fit them in whichever way came first.
    most_free = np.inf if shared or len(plan.terms) == 1 else sample.rows.shape[0] - 1
    stage = Search(sample, plan, intercept, settings.tol, criterion, given, most_free).run()
    if shared:
        ratios = weights[[part.term for part in stage.arrangement.parts]]
        choice = _Choice(stage, 1.0 if grid is None else float(grid[0]), ratios)
    else:
        if method == "cv" and len(stage.arrangement.parts) > 1:
            stage = _by_folds(stage, sample, settings)
        lams = stage.model.lams_of(stage.settled)
        lam = float(lams.min()) if len(lams) else 1.0
        choice = _Choice(stage, lam, lams / lam)
    if settings.bound is not None:
        choice = _within_bound(choice, settings.bound, settings.tol)
    elif not settings.fixed and (shared or method not in smoothing.CRITERIA):
        choice = _along_path(choice, sample, settings, method)
    return _assemble(choice, sample, plan, settings, method)


def _method(sample: Sample, settings: Settings) -> str:
    """Return the way of tuning, after refusing the options that cannot apply."""
    penalty, method = settings.penalty, settings.asked_tuning
    if penalty.kind != "ridge":
        raise ValueError(
            f"The penalty {penalty} does not apply to spline terms. Use 'ridge' to smooth them, "
            "or 'lasso' to drop whole terms."
        )
    if settings.solver != "auto" or settings.refit:
        name = "refit" if settings.refit else "solver"
        raise ValueError(f"{name} does not apply to a smoothed spline model; leave it out.")
    if settings.fixed or not settings.tuned:
        settings.refuse_tuning_options()
    if method == "auto":
        return "cv" if settings.scoring is not None or settings.rule != "min" else "reml"
    exact = sample.loss.kind == "quadratic" and sample.rows.relearn is None
    allowed = [*smoothing.CRITERIA, "cv", *["loo"] * exact]
    if method not in allowed:
        raise ValueError(
            f"tuning={method!r} does not apply to this spline model. "
            f"Choose from: {', '.join(allowed)}."
        )
    return method


def _refuse_free_constants(plan: Plan) -> None:
    for term in plan.terms:
        splined = any(isinstance(axis, SplineAxis) for axis in term.axes)
        if splined and not any(isinstance(axis.margin(), LinearMargin) for axis in term.axes):
            raise ValueError(
                f"fit_intercept=False does not apply to {term.label}, in which the constant is "
                "free. Leave it out."
            )


def _term_weights(plan: Plan, settings: Settings) -> Array:
    """Return what multiplies ``lam`` in each term."""
    given: Any = getattr(settings.penalty, "weights", None)
    if given is not None and settings.tuned and settings.grid is None and not settings.fixed:
        raise ValueError(
            "With lam='auto' each term gets its own smoothing, so the penalty's weights would "
            "have no effect. Give lam as a number or a list, or leave the weights out."
        )
    labels = [term.label for term in plan.terms]
    if np.ndim(given) and np.shape(given) != (len(labels),):
        raise ValueError(f"weights needs a value for each term: {', '.join(labels)}.")
    return Layout(np.arange(len(labels)), labels).per_feature(given, "weights", 1.0)


def _by_folds(stage: Stage, sample: Sample, settings: Settings) -> Stage:
    """Give each part the smoothing that predicts held-out rows best, to second order."""
    model, (estimate, posterior, *_) = stage.model, stage.settled
    systems: list[Any] = []
    for work in rounds(model.rows, settings, sample.loss.classifies):
        for fold in (fold for fold in work.held_out if fold is not None):
            sides = model.on(work.rows, fold), model.on(work.rows.mapped(partial(_only, fold)))
            systems.append(tuple(side.expand(estimate)[0] for side in sides))
    lams = smoothing.by_folds(posterior, systems)
    settled = model.settle(lambda system, last: system.solve(lams), settings.tol, estimate)
    return replace(stage, settled=settled)


def _only(fold: int, block: Block) -> Block:
    return block.rows(np.flatnonzero(block.fold == fold))


def _moved(choice: _Choice, lam: float, tol: float) -> _Choice:
    """Return the choice of another ``lam``."""
    stage = choice.stage
    settled = stage.model.settle(
        stage.model.given(lam * choice.ratios), tol, stage.settled.estimate
    )
    return choice._replace(stage=replace(stage, settled=settled), lam=float(lam))


def _ends(choice: _Choice) -> tuple[float, float]:
    """Return values of ``lam`` that leave almost nothing but the free functions, and almost all."""
    model, settled, used = choice.stage.model, choice.stage.settled, choice.ratios > 0
    if not used.any():
        return 1e2, 1e-2
    spans = settled.posterior.system.span() * model.lams_of(settled) / settled.posterior.lams
    small, _, large = spans[:, used] / choice.ratios[used]
    return 1e2 * float(large.max()), max(1e7 * float(small.min()), 1e-14 * float(large.max()))


def _within_bound(choice: _Choice, bound: float, tol: float) -> _Choice:
    """Find the ``lam`` at which the squared norm is ``bound``."""
    from scipy.optimize import brentq

    model = choice.stage.model
    weights = model.form.spread(choice.ratios)

    def excess(log_lam: float) -> float:
        settled = model.solve(np.exp(log_lam) * choice.ratios, tol / 100)
        return settled.estimate.penalty(weights) - bound

    high, low = np.log(_ends(choice)) + np.array([25.0, -10.0])
    if excess(low) <= 0:
        return _moved(choice, 0.0, tol)
    return _moved(choice, np.exp(high if excess(high) >= 0 else brentq(excess, low, high)), tol)


def _along_path(choice: _Choice, sample: Sample, settings: Settings, method: str) -> _Choice:
    """Solve a grid of ``lam``, and choose on it if that is asked for."""
    model, tol, grid = choice.stage.model, settings.tol, settings.grid
    if grid is None:
        grid = choice.lam * _AROUND if settings.tuned else np.geomspace(*_ends(choice), PATH_LENGTH)
    start = partial(SmoothingPath, model=model, ratios=choice.ratios, grid=grid)
    layout = Layout(choice.stage.arrangement.owner)
    problem = Problem(
        model.rows, sample.loss, settings.penalty, layout, sample.outputs, False, model.intercept
    )
    by_criterion = method in smoothing.CRITERIA
    asked = replace(settings, tuning="auto", tuned=False) if by_criterion else settings
    tuned = tune(problem, asked, Route(model.name, start, (), (), (method,)))
    path, lam = tuned.path, tuned.solution.lam[tuned.chosen]
    if by_criterion and settings.tuned:
        scale = choice.stage.settled.posterior.system.scale
        scores = np.array([_moved(choice, one, tol).stage.score(method, scale) for one in grid])
        lam = grid[np.where(path.gap <= max(tol, path.gap.min()), scores, np.inf).argmin()]
        path = _scored(path, choice.stage, method, scores, lam)
    return _moved(choice, lam, tol)._replace(tuned=replace(tuned, path=path))


def _scored(path: Path, stage: Stage, method: str, scores: Array, lam: float) -> Path:
    if method == "gcv":  # from the scale of a deviance to that of a mean square
        posterior = stage.settled.posterior
        rows = posterior.system.rows
        scores = np.exp(scores / (rows * len(posterior.explained))) / rows
    path = replace(path, tuning=method, scoring=method.upper(), score=scores)
    return replace(path, score_se=np.nan * scores, lam_min=float(lam), lam_1se=float(lam))


def _path_of(s: Solution) -> Path:
    return Path(s.lam, len(s.columns), s.columns, s.coef, s.intercept, s.df, s.gap, s.objective)


def _assemble(
    choice: _Choice, sample: Sample, plan: Plan, settings: Settings, method: str
) -> SplineFit:
    arrangement, model, settled = choice.stage.arrangement, choice.stage.model, choice.stage.settled
    finished = model.finish(settled, settings.tol)
    point = solution_of(model, finished._replace(posterior=settled.posterior), choice.lam)
    _warn_if_separated(model, settled)
    tuned = choice.tuned
    path = tuned.path if tuned else _path_of(point)
    if not (tuned or settings.fixed):
        score = smoothing.criterion(method, settled.posterior)
        path = _scored(path, choice.stage, method, np.array([score]), choice.lam)

    terms, owner, coef = arrangement.terms, arrangement.owner, point.coef[0]
    means = model.form.split(model.totals.features[:, None])[1][:, 0] / model.totals.weight
    shiftable = model.intercept or not sample.loss.has_intercept
    means *= np.array([term.centred and shiftable for term in terms])[owner]
    centers = np.array([np.bincount(owner, means * one, len(terms)) for one in coef.T]).T
    ratios = np.full(len(terms), np.inf)
    np.minimum.at(ratios, owner, np.append(choice.ratios, np.inf)[arrangement.part])
    ratios = np.where(np.isinf(ratios), 1.0, ratios) / [term.scale for term in plan.terms]
    return SplineFit(
        basis=SplineBasis(sample.columns, terms),
        loss=sample.loss,
        coef=arrangement.in_basis(coef),
        intercept=point.intercept[0] if model.intercept else 0.0 - centers.sum(axis=0),
        lam=choice.lam,
        gap=finished.gap,
        objective=float(point.objective[0]),
        df=float(point.df[0]),
        path=arrangement.path_in_basis(path),
        solver=model.name,
        rows=sample.rows.shape[0],
        worst_gap=max(tuned.worst_gap if tuned else 0.0, finished.gap),
        held_out=tuned.unseen.predictions(choice.lam) if tuned else None,
        centers=centers,
        term_df=arrangement.term_df(model, settled.posterior),
        term_lams=choice.lam * ratios,
        term_weights=np.divide(1, ratios, out=np.full(len(terms), np.inf), where=ratios > 0),
        uncertainty=arrangement.uncertainty(model, settled.posterior, means),
    )


def _warn_if_separated(model: Smoother, settled: Settled) -> None:
    if model.loss.classifies and settled.misfit + settled.penalty < _SEPARATED * model.null:
        y = model.rows.probe(1).y
        if (model.loss.escapes(y, y) > 0).any():
            warnings.warn(
                "The classes are perfectly separated, so the loss has no minimum and the "
                "probabilities are close to 0 and 1. To temper them, give lam and use "
                "spline(order=1), which penalizes lines too.",
                stacklevel=2,
            )
