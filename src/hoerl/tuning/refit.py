"""Tuning with the selected features refitted, wholly or as a blend with the penalized fit."""

from dataclasses import replace

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import thread_map
from hoerl.solvers import table
from hoerl.solvers.problem import PathSolver, Problem, Solution
from hoerl.solvers.refit import refitted
from hoerl.tuning.held_out import FoldFits
from hoerl.tuning.search import Trial
from hoerl.tuning.settings import Settings
from hoerl.tuning.tune import Tuned, present, tune

_BLENDS = np.array([1.0, 0.75, 0.5, 0.25, 0.0])  # shares of the penalized fit; ties go to the first


def tune_refitted(problem: Problem, settings: Settings, route: table.Route | None = None) -> Tuned:
    """Tune a model with ``refit`` set. Held-out rows score the refits, not the selecting fits."""
    relax, plain = settings.refit == "relax", replace(settings, refit=False)
    route = route or table.choose(problem, settings.solver, settings.asked_tuning)
    _check(problem, settings)
    if not relax and (settings.fixed or not settings.tuned or settings.tuning == "pivotal"):
        return _refit_afterwards(tune(problem, plain, route), settings)
    if settings.bound is not None:
        untuned = replace(plain, tuning="auto", cv=None, scoring=None, rule="min")
        plain = replace(plain, bound=None, lam=tune(problem, untuned, route).path.lam)
    elif settings.fixed:
        plain = replace(plain, lam=settings.grid)
    blends = _Blends(route, _BLENDS if relax else _BLENDS[-1:], settings.tol)
    tuned = tune(problem, plain, replace(route, code=blends.start), blends.best)
    path = tuned.path
    if not relax and path.lam[tuned.chosen] in blends.missing:
        raise _no_refit(path.lam[tuned.chosen])
    if relax:
        tuned.path = replace(path, blend=np.array([blends.chosen[lam] for lam in path.lam]))
        assert isinstance(tuned.unseen, FoldFits)
        tuned.unseen.variant = int(
            np.argmax(blends.shares == blends.chosen[path.lam[tuned.chosen]])
        )
    return tuned


def _check(problem: Problem, settings: Settings) -> None:
    if problem.penalty.kind not in table.SELECTING:
        raise ValueError(
            f"refit needs a penalty that selects features, and {problem.penalty.label} keeps them "
            "all. Use penalty='lasso', or lam=0 for the unpenalized fit."
        )
    if settings.tuning == "loo":
        raise ValueError("tuning='loo' cannot refit for each row left out; use tuning='cv'.")
    if settings.refit == "relax" and not (settings.tuned and settings.tuning in ("auto", "cv")):
        raise ValueError(
            "refit='relax' tunes its blend on held-out rows, so it needs an estimator with "
            "tuning='cv'. Otherwise use refit=True."
        )


def _no_refit(lam: float) -> ValueError:
    return ValueError(
        f"The features selected at lam={lam:g} separate the rows, so no unpenalized fit exists. "
        "Leave refit out, or raise lam if fewer features can be selected."
    )


def _refit_afterwards(tuned: Tuned, settings: Settings) -> Tuned:
    """Refit a path on which nothing was scored. An automatic one ends with its last refit."""
    problem = tuned.solver.problems[0]
    solution, exists = refitted(problem, tuned.solution, settings.tol, 1)
    if not exists.all():
        if settings.grid is not None or not exists[0]:
            raise _no_refit(solution.lam[exists.argmin()])
        solution = solution.at(slice(int(exists.argmin())))
    path = replace(present(solution, problem), tuning=tuned.path.tuning)
    return replace(tuned, path=path, solution=solution, worst_gap=solution.gap.max())


class _Blends:
    """Has solvers return every blend at each ``lam``, and keeps the one that scores best.

    Attributes
    ----------
    missing : set of float
        The values of ``lam`` at which some fold has no refit.
    chosen : dict
        The best share at each ``lam``.
    """

    def __init__(self, route: table.Route, shares: Array, tol: float) -> None:
        self.route, self.shares, self.tol = route, shares, tol
        self.missing: set[float] = set()
        self.chosen: dict[float, float] = {}

    def start(self, problems: list[Problem], tol: float) -> PathSolver:
        return _Blending(self.route.start(problems, tol), self)

    def of(self, problem: Problem, path: Solution, fits: int) -> Solution:
        refit, exists = refitted(problem, path, self.tol, fits)
        self.missing.update(path.lam[~exists])
        if len(self.shares) == 1:
            return refit
        path = path.trimmed() if len(refit.columns) < len(path.columns) else path
        index = np.repeat(np.arange(len(path.lam)), len(self.shares))
        share, power = np.tile(self.shares, len(path.lam)), 1 + (problem.loss.kind == "root")
        path, refit = path.at(index), refit.at(index)
        rise = share**2 * (path.loss**power - refit.loss**power)  # the refit is the minimum
        return replace(
            refit,
            coef=share[:, None, None] * path.coef + (1 - share)[:, None, None] * refit.coef,
            intercept=share[:, None] * path.intercept + (1 - share)[:, None] * refit.intercept,
            loss=(refit.loss**power + rise) ** (1 / power),
            gap=np.where(share == 1, path.gap, refit.gap),
            df=np.where(share == 1, path.df, refit.df),
        )

    def best(self, trial: Trial) -> Trial:
        count, lams = len(self.shares), trial.solution.lam
        absent = np.isin(lams, list(self.missing)) & np.resize(self.shares < 1, len(lams))
        if absent.all() and not self.chosen:
            raise _no_refit(lams[0])
        trial = replace(trial, cost=np.where(absent, np.nan, trial.cost))
        best = trial.eligible_cost(self.tol).reshape(-1, count).argmin(axis=1)
        index = best + np.arange(0, len(lams), count)
        self.chosen.update(zip(lams[index], self.shares[best], strict=True))
        return Trial(
            trial.solution.at(index), trial.cost[index], trial.error[index], trial.gap[index]
        )


class _Blending(PathSolver):
    def __init__(self, selecting: PathSolver, blends: _Blends) -> None:
        super().__init__(selecting.problems, selecting.tol)
        self.selecting, self.blends = selecting, blends

    @property
    def name(self) -> str | None:
        return self.selecting.name

    def grid(self) -> Array:
        return self.selecting.grid()

    def solve(self, lams: Array) -> list[Solution]:
        pairs = list(zip(self.problems, self.selecting.solve(lams), strict=True))
        work = sum(float(len(path.columns)) ** 3 for _, path in pairs)
        return thread_map(lambda pair: self.blends.of(*pair, len(pairs)), pairs, work)
