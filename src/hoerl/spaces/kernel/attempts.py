"""One tuned path for one kernel: exact, or on landmarks."""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.design.dense import DenseDesign
from hoerl.design.gram import GramDesign, Grams
from hoerl.design.landmarks import LandmarkFeatures, choose_landmarks
from hoerl.design.points import BoundKernel
from hoerl.design.rows import Rows
from hoerl.design.sample import Sample
from hoerl.penalties.base import Layout
from hoerl.solvers import table
from hoerl.solvers.gram.path import GramRoute
from hoerl.solvers.problem import PathSolver, Problem, Solution
from hoerl.solvers.ridge import RidgePath
from hoerl.tuning.settings import Settings
from hoerl.tuning.tune import Tuned, tune

_STORED_FEATURES = 2**27  # 1 GB; more are computed again in each pass


@dataclass
class Attempt:
    """A tuned path with the space that it lies in, and its best score.

    Attributes
    ----------
    cost : float
        The best score, turned so that less is better; NaN if nothing was tuned.
    size : float
        What a change in that cost is measured against.
    """

    kernel: BoundKernel
    space: Grams | LandmarkFeatures
    tuned: Tuned
    cost: float
    size: float

    @classmethod
    def of(cls, space: Grams | LandmarkFeatures, tuned: Tuned, settings: Settings) -> "Attempt":
        path = tuned.path
        if path.score is None:
            return cls(space.kernel, space, tuned, np.nan, 1.0)
        sign = -1 if settings.scoring is not None and settings.scoring.greater_is_better else 1
        cost = sign * float(path.score[np.argmax(path.lam == path.lam_min)])
        if path.tuning not in ("cv", "loo", "gcv"):  # a log-likelihood, summed over rows
            return cls(space.kernel, space, tuned, cost, tuned.solver.problems[0].rows.shape[0])
        # Without noise the score falls for ever; a millionth of its range is as good as 0.
        spread = abs(sign * path.score[0] - cost)
        size = max(abs(cost), 1e-6 * spread if np.isfinite(spread) else 0.0, 1e-300)
        return cls(space.kernel, space, tuned, cost, size)

    @property
    def left_out(self) -> float:
        return self.space.left_out if isinstance(self.space, LandmarkFeatures) else 0.0

    @property
    def rows(self) -> int:
        return self.tuned.solver.problems[0].rows.shape[0]

    def gain_over(self, other: "Attempt") -> float:
        """Return the share by which this attempt improves on another."""
        return (other.cost - self.cost) / other.size if np.isfinite(other.cost) else 1.0


def exact(kernel: BoundKernel, sample: Sample, settings: Settings) -> Attempt:
    """Tune the fit in the whole space."""
    rows = sample.rows.mapped(partial(GramDesign.over, kernel))
    problem = _problem(rows, sample, settings)
    route, grid = _route(problem, settings), settings.grid
    tuning = route.tunings[0] if settings.asked_tuning == "auto" else settings.asked_tuning
    on_gram = GramRoute(
        **{field.name: getattr(route, field.name) for field in fields(route)},
        direct=settings.solver == "auto" and (grid is None or grid[-1] > 0),
        tuning="fixed" if settings.fixed else tuning,
    )
    return Attempt.of(rows.whole().design.grams, tune(problem, settings, on_gram), settings)


def low_rank(
    kernel: BoundKernel, sample: Sample, settings: Settings, rank: Any, scouting: bool = False
) -> Attempt:
    """Tune the fit in the span of ``rank`` landmarks, or of those in an array.

    Of a ``scouting`` attempt only the scores count.
    """
    features = choose_landmarks(kernel, sample.rows, rank, settings.random_state)
    rows, quadratic = sample.rows, sample.loss.kind == "quadratic"
    one_pass = quadratic and (settings.fixed or settings.asked_tuning not in ("auto", "loo"))
    stored = rows.in_memory and not one_pass and rows.shape[0] * features.rank <= _STORED_FEATURES
    design = (lambda table: DenseDesign(features.transform(table))) if stored else features.design
    problem = _problem(rows.with_design(design), sample, settings)
    route = _route(problem, settings)
    if quadratic and settings.solver == "auto" and settings.grid is None and not settings.fixed:
        route = replace(route, code=_EigenRidge)
    if scouting and not quadratic:
        route = replace(route, code=partial(_folds_alone, route))
    return Attempt.of(features, tune(problem, settings, route), settings)


class _EigenRidge(RidgePath):
    """Ends an automatic grid where the moments do, instead of reading the rows again for an SVD."""

    method = "eigen"


def _folds_alone(route: table.Route, problems: list[Problem], tol: float) -> PathSolver:
    if len(problems) == 1 or problems[0].held_out is not None:
        return route.start(problems, tol)
    return _StandIn(problems, route.start(problems[1:], tol))


class _StandIn(PathSolver):
    """Spares cross-validation the fit to all rows, by giving the first fold's in its place."""

    def __init__(self, problems: list[Problem], solver: PathSolver) -> None:
        super().__init__(problems, solver.tol)
        self.solver = solver

    def grid(self) -> Array:
        return self.solver.grid()

    def solve(self, lams: Array) -> list[Solution]:
        solutions = self.solver.solve(lams)
        progress.advance(len(lams))
        return [solutions[0], *solutions]


def _problem(rows: Rows, sample: Sample, settings: Settings) -> Problem:
    joint = sample.outputs if sample.loss.kind == "quadratic" else 1
    layout = Layout(np.arange(rows.shape[1]), None, joint)
    return Problem(
        rows, sample.loss, settings.penalty, layout, sample.outputs, False, settings.fit_intercept
    )


def _route(problem: Problem, settings: Settings) -> table.Route:
    route = table.choose(problem, settings.solver, settings.asked_tuning)
    return replace(route, frugal=problem.loss.kind != "quadratic")
