"""From a problem and the user's settings to a path and the chosen point on it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from hoerl.core import progress
from hoerl.core.arrays import Array
from hoerl.solvers import table
from hoerl.solvers.problem import PathSolver, Problem, Solution
from hoerl.tuning import criteria
from hoerl.tuning.bound import solve_bounded
from hoerl.tuning.folds import Round, rounds, seed_of
from hoerl.tuning.held_out import FoldFits, LeftOutFits, Unseen
from hoerl.tuning.path import Path
from hoerl.tuning.pivotal import pivotal_lam
from hoerl.tuning.scores import Score, across_folds, own_score
from hoerl.tuning.search import Trial, descend, search
from hoerl.tuning.settings import Settings

Start = Callable[[list[Problem], float], PathSolver]


@dataclass
class Tuned:
    """A path with the chosen point.

    Attributes
    ----------
    solution : Solution
        The fits to all rows, which ``path`` presents.
    chosen : int
    solver : PathSolver
        It still holds its factorizations.
    worst_gap : float
        Over every fit that was made, those of folds included.
    unseen : Unseen
        What tuning saw of the rows that it held out.
    """

    path: Path
    solution: Solution
    chosen: int
    solver: PathSolver
    solver_name: str
    worst_gap: float
    unseen: Unseen = field(default_factory=Unseen)


def tune(
    problem: Problem,
    settings: Settings,
    route: table.Route | None = None,
    review: Callable[[Trial], Trial] = lambda trial: trial,
) -> Tuned:
    """Solve a problem at the settings' values of ``lam``, and choose one if there is a choice.

    ``review`` sees each stretch of scored fits before the search does.
    """
    route = route or table.choose(problem, settings.solver, settings.asked_tuning)
    grid, tol = settings.grid, settings.tol
    if settings.tuning == "pivotal":
        lam = pivotal_lam(problem, settings)
        tuned = tune(problem, replace(settings, lam=lam, tuning="auto"), route)
        return replace(tuned, path=replace(tuned.path, tuning="pivotal"))
    if settings.fixed or not settings.tuned:
        settings.refuse_tuning_options()
        solver = route.start([problem], tol)
        if settings.bound is None:
            grid = solver.grid() if grid is None else grid
            progress.expect(len(grid))
            solution = solver.solve(grid)[0]
        else:
            solution = solve_bounded(solver, settings.bound)
        if settings.tuned:
            solver.vet(solution.trimmed())
        path = present(solution, problem)
        return Tuned(path, solution, 0, solver, solver.name or route.solver, solution.gap.max())

    method = route.tunings[0] if settings.asked_tuning == "auto" else settings.asked_tuning
    if method == "loo" and problem.rows.relearn is not None:
        if settings.tuning == "loo":
            raise ValueError("tuning='loo' cannot impute anew for each row; use tuning='cv'.")
        method = "cv"
    score = settings.scoring or own_score(problem.loss)
    judge: _Judge
    if method == "cv":
        judge = _CrossValidation(problem, settings, route.start, score)
    else:
        judge = _Judge(route.start([problem], tol), method, score)
    solver = judge.solver

    def evaluate(lams: Array) -> Trial:
        return review(judge.evaluate(lams))

    if grid is None and route.frugal:
        trial = descend(evaluate, solver.grid(), tol)
    else:
        trial = search(evaluate, solver.grid() if grid is None else grid, tol, grid is None)
    if np.isnan(trial.cost).all():
        raise ValueError(
            f"The score {score.name} is NaN for every fit, so none can be chosen. A fold may have "
            "too few rows or classes for it: change scoring or cv."
        )
    if settings.rule == "1se" and np.isnan(trial.error).all():
        raise ValueError("rule='1se' needs a standard error; use cv with at least two folds.")

    held_out = method in ("cv", "loo")
    path = replace(
        present(trial.solution, problem),
        tuning=method,
        scoring=score.name if held_out else method.upper(),
        score=-trial.cost if held_out and score.greater_is_better else trial.cost,
        score_se=trial.error,
        lam_min=float(trial.solution.lam[trial.best(tol)]),
        lam_1se=float(trial.solution.lam[trial.best(tol, "1se")]),
    )
    chosen, name = trial.best(tol, settings.rule), solver.name or route.solver
    solver.vet(trial.solution.at([chosen]).trimmed())
    return Tuned(path, trial.solution, chosen, solver, name, trial.gap.max(), judge.unseen)


def present(solution: Solution, problem: Problem) -> Path:
    """Return fits as users see them."""
    s = solution
    path = Path(s.lam, problem.features, s.columns, s.coef, s.intercept, s.df, s.gap, s.objective)
    return replace(path, noise_level=s.loss) if problem.loss.kind == "root" else path


class _Judge:
    """Scores the fits to all rows from those fits alone."""

    def __init__(self, solver: PathSolver, method: str, score: Score) -> None:
        self.solver, self.method, self.score = solver, method, score
        self.sign = -1 if score.greater_is_better else 1
        self.unseen: Any = {"cv": FoldFits, "loo": LeftOutFits}.get(method, Unseen)()

    def evaluate(self, lams: Array) -> Trial:
        progress.expect(len(lams))
        solver, problem = self.solver, self.solver.problems[0]
        solution = solver.solve(lams)[0]
        if self.method == "loo":
            predict = solver.leave_one_out(solution)
            self.unseen.add(problem, solution, predict)
            mean, error = self.score.left_out(problem, predict, len(lams))
            return Trial(solution, self.sign * mean, error, solution.gap)
        return Trial(solution, self._criterion(solution), np.full(len(lams), np.nan), solution.gap)

    def _criterion(self, solution: Solution) -> Array:
        solver, problem = self.solver, self.solver.problems[0]
        n, intercept = problem.rows.shape[0], int(problem.fit_intercept)
        responses = problem.outputs if problem.loss.kind == "quadratic" else 1
        if self.method == "reml":
            determinant, free = solver.log_determinant(solution.lam)
            return criteria.reml(solution.objective, determinant, n, free + intercept, responses)
        df = solver.effective_df(solution) + intercept
        if self.method == "gcv":
            return criteria.gcv(solution.loss / responses, df, n)
        misfit = criteria.misfit(problem, solution.loss)
        return criteria.information(self.method, misfit, df, problem.rows.shape)


class _CrossValidation(_Judge):
    """Scores each fold's fits on the rows that it left out."""

    def __init__(self, problem: Problem, settings: Settings, start: Start, score: Score) -> None:
        self.problem, self.start, self.tol = problem, start, settings.tol
        settings = replace(settings, random_state=seed_of(settings.random_state))
        self.rounds = lambda: rounds(problem.rows, settings, problem.loss.classifies)
        first = next(self.rounds())
        super().__init__(self._solver(first), "cv", score)
        self.alone = first.last

    def _solver(self, work: Round) -> PathSolver:
        return self.start(self.problem.folds(work.rows, work.held_out), self.tol)

    def evaluate(self, lams: Array) -> Trial:
        # Later rounds are started anew each time, so that only one is ever in memory.
        later = () if self.alone else map(self._solver, islice(self.rounds(), 1, None))
        scores, weights, gaps, whole = [], [], [], None
        for solver in chain([self.solver], later):
            progress.expect(len(lams) * len(solver.problems))
            problems, solutions = list(solver.problems), solver.solve(lams)
            gaps += [solution.gap for solution in solutions]
            if whole is None:
                problems, whole = problems[1:], solutions.pop(0)
            if problems:
                scores.append(self.score.in_folds(problems, solutions))
                self.unseen.add(problems, solutions)
                parts = problems[0].rows.parts(diagonal=True)
                weights += [parts[problem.held_out or 0].weight for problem in problems]
        mean, error = across_folds(np.concatenate(scores), np.array(weights))
        assert whole is not None
        return Trial(whole, self.sign * mean, error, np.max(gaps, axis=0))
