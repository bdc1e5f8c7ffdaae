"""Fitting a density: each group finds its basis and smoothing, then all share one path."""

import math
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import blas_threads
from hoerl.design.columns import Columns
from hoerl.design.density.features import Features
from hoerl.design.density.quadrature import Quadrature
from hoerl.design.rows import Rows
from hoerl.solvers.density import Optimum, Silverman
from hoerl.spaces.density.evidence import gather
from hoerl.spaces.density.fit import DensityFit, Group
from hoerl.spaces.density.layout import MOST_FEATURES, Layout, Resolution, lay_out
from hoerl.spaces.density.terms import grouped_terms
from hoerl.tuning.density import Criterion, Evidence, Point
from hoerl.tuning.folds import seed_of
from hoerl.tuning.path import Path
from hoerl.tuning.settings import Settings

_FITTING_ERROR, _MASS_ERROR = 1e-7, 1e-6  # of the quadrature, before its correction
_CROWDED = 0.6  # degrees of freedom for each function of a part, beyond which its basis grows
_POINTS_PER_GAIN = 2**18  # a basis that was dear to integrate must have gained more to grow again
_STRETCHES = 2.0 ** np.arange(1, -7, -1)  # of the usual bandwidth
_MULTIPLES = 10 ** (np.arange(8, -3, -1) / 4)  # of the best lam, which make up the path


@dataclass
class Candidate:
    """A basis for one group, and its best fit."""

    criterion: Criterion
    point: Point

    @property
    def features(self) -> Features:
        return self.criterion.quadrature.features

    @property
    def crowded(self) -> Array:
        """Which parts use most of their functions."""
        sizes = np.bincount(self.features.part + 1, minlength=len(self.point.lams) + 1)[1:]
        return self.point.freedom > _CROWDED * sizes

    def beats(self, other: "Candidate", by: float = 0.05) -> bool:
        """Say whether the held-out log-likelihood of all the rows is higher ``by`` some margin."""
        gain = (other.point.score - self.point.score) * self.criterion.evidence.rows
        return self.point.sound and gain > by


Search = Generator[Features, Evidence, Candidate]  # it asks for the evidence on some features


def fit_density(
    rows: Rows, columns: Columns, settings: Settings, domain: Any, warp: bool
) -> DensityFit:
    """Fit and tune. One pass lays out the axes, and one more serves each basis that is tried."""
    if settings.tuning not in ("auto", "loo", "cv"):
        raise ValueError(f"A density is tuned by 'loo' or 'cv', not by {settings.tuning!r}.")
    if settings.fixed:
        settings.refuse_tuning_options()
    layouts = lay_out(grouped_terms(settings.kernel, columns), rows, columns, domain, warp)
    # Small products alternate between NumPy's BLAS and SciPy's, whose threads would fight.
    with blas_threads(1):
        return _fit(layouts, rows, settings)


def _fit(layouts: list[Layout], rows: Rows, settings: Settings) -> DensityFit:
    found = _run([_search(layout, settings) for layout in layouts], layouts, rows, settings)

    lams = np.concatenate([candidate.point.lams for candidate in found])
    least = float(lams.min()) if len(lams) else 0.0
    grid = settings.grid
    if grid is None:
        grid, steps = least * _MULTIPLES, [np.outer(_MULTIPLES, c.point.lams) for c in found]
    else:
        steps = [np.outer(grid, np.ones(len(candidate.point.lams))) for candidate in found]
    in_full = settings.grid is not None
    points = [_walk(candidate, own, in_full) for candidate, own in zip(found, steps, strict=True)]
    grid = grid[: min(map(len, points))]
    points = [own[: len(grid)] for own in points]
    path, chosen = _path(grid, points, found, layouts, settings)

    groups, optima, weights = [], [], dict[str, float]()
    for candidate, own in zip(found, points, strict=True):
        group, optimum = _finish(candidate.criterion, own[chosen], settings)
        groups.append(group)
        optima.append(optimum)
        for label, lam in zip(group.features.labels, own[chosen].lams, strict=True):
            weights[label] = weights.get(label, 0.0) + (float(grid[chosen] / lam) if lam else 1.0)
    # Each group's loss counts the mass 1 once.
    objective = 1 + sum(
        optimum.objective - 1 - candidate.criterion.evidence.observed.log_slope
        for optimum, candidate in zip(optima, found, strict=True)
    )
    return DensityFit(
        groups=groups,
        lam=float(grid[chosen]),
        gap=sum(optimum.gap for optimum in optima),
        objective=objective,
        df=sum(optimum.posterior.df - 1 for optimum in optima),
        path=path,
        term_weights=weights,
        rows=rows.shape[0],
        worst_gap=float(path.gap.max()),
    )


def _run(
    searches: list[Search], layouts: list[Layout], rows: Rows, settings: Settings
) -> list[Candidate]:
    """Advance all the searches together, so that they share each pass over the rows."""
    asked, found = dict(enumerate(map(next, searches))), {}
    while asked:
        answers = gather(rows, [(layouts[g], features) for g, features in asked.items()], settings)
        for group, evidence in zip(list(asked), answers, strict=True):
            try:
                asked[group] = searches[group].send(evidence)
            except StopIteration as finished:
                found[group] = finished.value
                del asked[group]
    return [found[group] for group in range(len(searches))]


def _search(layout: Layout, settings: Settings) -> Search:
    """Tune any bandwidth, then grow the basis while it limits the fit."""
    seed, resolution = seed_of(settings.random_state), Resolution()
    position = int(np.argmax(_STRETCHES == 0.5))
    quadrature = layout.quadrature(resolution, _STRETCHES[position], seed)
    if not _affordable(quadrature):
        raise ValueError(
            f"The density of {', '.join(layout.columns.names)} needs {quadrature.features.size:,} "
            f"features on {quadrature.points:,} points, which is too large. Use fewer knots, "
            "levels or landmarks, or fewer interactions."
        )
    best = _tuned(quadrature, (yield quadrature.features), settings)
    for step in (1, -1) if layout.tunes_bandwidth else ():
        start = position
        while 0 <= position + step < len(_STRETCHES):
            quadrature = layout.quadrature(resolution, _STRETCHES[position + step], seed)
            if not _affordable(quadrature):
                break
            trial = _tuned(quadrature, (yield quadrature.features), settings)
            if not trial.beats(best):
                break
            best, position = trial, position + step
        if position != start:
            break
    while best.crowded.any() and not best.criterion.limited:
        interactions = bool((best.crowded & best.features.thinned).any())
        resolution = Resolution(resolution.margins + 1, resolution.products + interactions)
        quadrature = layout.quadrature(resolution, _STRETCHES[position], seed)
        if quadrature.features.size <= best.features.size or not _affordable(quadrature):
            break
        trial = _tuned(quadrature, (yield quadrature.features), settings, best.point.lams)
        if not (settings.fixed or trial.beats(best)):
            break
        best, before = trial, best
        if not (settings.fixed or best.beats(before, quadrature.points / _POINTS_PER_GAIN)):
            break
    return best


def _affordable(quadrature: Quadrature) -> bool:
    return quadrature.features.size <= MOST_FEATURES and quadrature.fits_in(1)


def _tuned(
    quadrature: Quadrature, evidence: Evidence, settings: Settings, direction: Array | None = None
) -> Candidate:
    criterion, parts = (
        Criterion(quadrature, evidence, settings.tol),
        len(quadrature.features.labels),
    )
    if settings.grid is None:
        known = direction is not None and len(direction) == parts
        return Candidate(criterion, criterion.best(direction if known else None))
    points = [criterion.at(np.full(parts, lam)) for lam in settings.grid]
    return Candidate(
        criterion, min(points, key=lambda point: point.score if point.sound else np.inf)
    )


def _walk(candidate: Candidate, steps: Array, in_full: bool) -> list[Point]:
    """Return the fits at each row of ``steps``, or only down to the last that is sound."""
    criterion, start = candidate.criterion, int((steps > candidate.point.lams).any(axis=1).sum())
    points = [criterion.at(lams) for lams in steps[: start + 1][::-1]][::-1]
    for lams in steps[start + 1 :]:
        if not (point := criterion.at(lams)).sound and not in_full:
            break
        points.append(point)
    return points


def _path(
    grid: Array,
    points: list[list[Point]],
    found: list[Candidate],
    layouts: list[Layout],
    settings: Settings,
) -> tuple[Path, int]:
    """Return the path of the product of the groups, and the position of the chosen fit."""

    def total(name: str) -> Array:
        return np.sum([[getattr(point, name) for point in own] for own in points], axis=0)

    coef = np.hstack([[point.coef[1:] for point in own] for own in points])
    levels = np.sum([[point.coef[:1] for point in own] for own in points], axis=0)
    objective = total("objective") - (len(points) - 1)
    size = coef.shape[1]
    path = Path(
        grid, size, np.arange(size), coef[..., None], levels, total("df"), total("gap"), objective
    )
    if settings.fixed:
        return path, 0
    folds = found[0].criterion.evidence.folds
    path.tuning, path.scoring = "cv" if folds else "loo", "negative log density"
    path.score = total("score")
    if folds:
        deviations = total("fold_scores") - path.score[:, None]
        variance = np.average(deviations**2, axis=1, weights=[test.weight for _, test in folds])
        path.score_se = np.sqrt(variance / (len(folds) - 1)) if folds[1:] else np.nan * variance
    else:
        path.score_se = _row_errors(points, found, layouts)
    usable = np.where(total("sound") == len(points), path.score, np.inf)
    best = int(np.argmin(usable))
    within = int(np.argmax(usable <= usable[best] + np.nan_to_num(path.score_se[best])))
    path.lam_min, path.lam_1se = float(grid[best]), float(grid[within])
    return path, within if settings.rule == "1se" else best


def _row_errors(points: list[list[Point]], found: list[Candidate], layouts: list[Layout]) -> Array:
    """Return the standard error of the mean log density of the rows, at each point of the path."""
    some = slice(None, None, math.ceil(len(layouts[0].sample) / 4096))
    weights, logs = layouts[0].sample.weights[some], 0.0
    for own, candidate, layout in zip(points, found, layouts, strict=True):
        features = candidate.features.matrix(layout.sample.design.values[some])
        logs = logs + np.array([point.coef for point in own]) @ features.T + layout.logs[some]
    weights = weights / weights.sum()
    variance = (logs - (logs @ weights)[:, None]) ** 2 @ weights**2
    return np.sqrt(variance * len(weights) / max(layouts[0].rows.shape[0] - 1, 1))


def _finish(criterion: Criterion, point: Point, settings: Settings) -> tuple[Group, Optimum]:
    """Fit the rows as they are, and make the mass 1."""
    quadrature, coef, before = criterion.quadrature, point.coef, np.inf
    while True:
        solver = Silverman(quadrature, criterion.evidence.observed.features, (coef, point.lams))
        optimum = solver.solve(point.lams, 1e-3 * settings.tol)
        coef, check = optimum.coef.copy(), quadrature.check(optimum.coef)
        # An error in the integral costs its square in the objective, so large grids can stop early.
        enough = _FITTING_ERROR if quadrature.points < 2**14 else 0.1 * math.sqrt(settings.tol)
        stalled = before / 8 < check.error < math.sqrt(settings.tol)  # on a rough kernel
        if check.error <= enough or stalled or not (finer := quadrature.refined(check)).fits_in(1):
            break
        quadrature, before = finer, check.error
    creased = quadrature.with_creases()
    if (
        check.error > _MASS_ERROR
        and quadrature.points < creased.points <= creased.grid.most_evaluations
    ):
        quadrature, check = creased, creased.check(coef)
    while check.error > _MASS_ERROR:  # evaluating a fit can afford more points than finding it
        finer = quadrature.refined(check)
        if finer.points > finer.grid.most_evaluations:
            break
        quadrature, check = finer, finer.check(optimum.coef)
    # The mass has been corrected by the error, which leaves a small share of it.
    if check.error > 10 * _MASS_ERROR:
        from sklearn.exceptions import ConvergenceWarning

        names = ", ".join(quadrature.features.columns.names)
        message = (
            f"The density of {names} is too sharp to integrate well: its mass may be off by "
            f"{check.error:.0e}. A larger lam or a smoother kernel makes it easier."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    coef[0] -= np.log(check.mass)
    return Group(quadrature.features, quadrature.rules, coef), optimum
