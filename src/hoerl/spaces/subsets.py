"""Least squares on the best few columns."""

import time
import warnings
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from hoerl.core.arrays import EPS, Array
from hoerl.core.errors import check_choice
from hoerl.design.columns import Columns
from hoerl.design.sample import Sample
from hoerl.solvers.problem import Problem
from hoerl.solvers.table import CRITERIA, Route
from hoerl.spaces.linear import LinearFit, linear_problem
from hoerl.tuning.path import Path
from hoerl.tuning.settings import Settings
from hoerl.tuning.tune import Tuned, present, tune

METHODS = ("auto", "exhaustive", "forward", "backward", "swap")

_TIME_LIMIT = 60.0
_AUTO_BUDGET = 4e8  # arithmetic, not seconds, so that the result does not depend on the machine
_EVERY_SIZE = 100  # up to this many columns, every size is tried
_FIRST_SIZES = 30
_PROVEN = 1e-12  # a gap that is rounding
_PERFECT = 1e-13  # the same for the share of the variance of y that a model leaves


@dataclass(repr=False)
class SubsetPath(Path, tag="path.subsets"):
    """The best model found of each size. Its ``lam`` is the number of columns left out.

    Attributes
    ----------
    size : ndarray of shape (L,)
    support : ndarray of shape (L, columns)
        Marks the columns of each model.
    proven : ndarray of shape (L,)
        Marks the models that are known to be the best of their size.
    bound : ndarray of shape (L,)
        No model of that size has a lower ``objective``, half the mean squared residual.
    """

    support: Array = field(kw_only=True)
    bound: Array = field(kw_only=True)

    @property
    def size(self) -> Array:
        return self.support.sum(axis=1)

    @property
    def proven(self) -> Array:
        return self.gap <= _PROVEN

    def __repr__(self) -> str:
        return f"SubsetPath(sizes {self.size[0]} to {self.size[-1]}, {self.proven.sum()} proven)"


@dataclass
class SubsetFit(LinearFit, tag="fit.subset"):
    """A fit that knows which columns it uses, and whether others could do better."""

    path: SubsetPath

    def attributes(self) -> dict[str, Any]:
        path, names = self.path, np.array(self.basis.columns.names, dtype=object)
        chosen = int(np.argmax(path.lam == self.lam))
        return super().attributes() | {
            "support": path.support[chosen],
            "selected": names[path.support[chosen]],
            "size": int(path.size[chosen]),
            "proven": bool(path.proven[chosen]),
            "bound": float(path.bound[chosen]),
        }


@dataclass
class SubsetOptions:
    """The arguments of ``BestSubset`` that no other estimator has."""

    size: Any
    method: str
    max_size: Any
    force: Any
    time_limit: Any

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        if self.max_size is not None and not self.automatic:
            raise ValueError("Give size or max_size, not both: max_size limits size='auto'.")
        if self.time_limit is not None:
            if not (isinstance(self.time_limit, Real) and float(self.time_limit) > 0):
                raise ValueError(f"time_limit must be positive seconds, not {self.time_limit!r}.")
            if self.method not in ("auto", "exhaustive"):
                raise ValueError(f"time_limit limits the exact search, not method={self.method!r}.")

    @property
    def automatic(self) -> bool:
        return isinstance(self.size, str) and self.size == "auto"

    @property
    def budget(self) -> float:
        return _AUTO_BUDGET if self.method == "auto" and self.time_limit is None else np.inf

    @property
    def seconds(self) -> float:
        return self.time_limit or (_TIME_LIMIT if self.method == "exhaustive" else np.inf)

    def forced(self, columns: Columns) -> Array:
        given = [] if self.force is None else self.force
        given = [given] if np.isscalar(given) else list(given)
        if not all(isinstance(c, str | Integral) and not isinstance(c, bool) for c in given):
            raise ValueError(f"force takes column names or positions, not {self.force!r}.")
        return np.unique([columns.position(column) for column in given]).astype(np.intp)

    def given_sizes(self, least: int, most: int) -> Array | None:
        """Return the sizes that the user asked for, if any, in increasing order."""
        if self.automatic and self.max_size is None:
            return None
        name, given = ("max_size", self.max_size) if self.automatic else ("size", self.size)
        sizes = np.unique(given)
        if sizes.dtype.kind not in "iu" or not sizes.size or np.ndim(given) > (name == "size"):
            forms = "a whole number" if self.automatic else "'auto', a whole number or a list"
            raise ValueError(f"{name} must be {forms}, not {given!r}.")
        if sizes[0] < least:
            raise ValueError(f"{name} must be at least {least}, counting the columns forced in.")
        if self.automatic:
            return np.arange(least, min(sizes[0], most) + 1)
        if sizes[-1] > most:
            raise ValueError(f"size is {sizes[-1]}, but X has only {most} feature(s).")
        return sizes


def fit_subset(sample: Sample, settings: Settings, options: SubsetOptions) -> SubsetFit:
    """Search for the best model of each size, and choose a size."""
    deadline = time.monotonic() + options.seconds
    check_choice("tuning for subsets", settings.tuning, ("auto", "cv", *CRITERIA))
    fixed = not options.automatic and np.ndim(options.size) == 0
    if fixed:
        settings.refuse_tuning_options("size")
    # Subsets do not depend on scale, and any of them may be chosen, proven or not.
    settings = replace(settings, standardize=False, tol=1 - EPS, tuned=not fixed)
    basis, problem = linear_problem(sample, settings)
    n, units = problem.rows.shape[0], sample.columns.count
    if options.method == "backward" and units >= n:
        raise ValueError(
            f"method='backward' starts from all {units} columns, which {n} sample(s) cannot fit. "
            "Use 'forward' or 'swap'."
        )
    forced = options.forced(sample.columns)
    run = partial(_tuned, problem, settings, options, forced, deadline)
    sizes = options.given_sizes(len(forced), units)
    if sizes is None:
        tuned = _with_enough_sizes(run, len(forced), units, _most(n, units, settings.tuning))
    else:
        tuned = run(sizes)
    if tuned.worst_gap > _PROVEN and options.method == "exhaustive":
        _warn_of_time(options.seconds, float(tuned.path.gap[tuned.chosen]))
    fit = SubsetFit.chosen(basis, tuned)
    assert isinstance(fit, SubsetFit)
    return fit


def _most(n: int, units: int, tuning: str) -> int:
    """Return the largest size that the rows can support.

    Among many columns, about n / log(columns) of them fit noise so well that no criterion holds.
    """
    most = min(units, int(0.8 * n) - 1)
    if tuning in CRITERIA and 2 * units >= n:
        return min(most, int(n / np.log(units + 1)))
    return most


def _with_enough_sizes(run: Any, least: int, units: int, most: int) -> Tuned:
    """Try every size or, with many columns, twice as many while the best is among the largest."""
    most = max(most, least)
    largest = most if most == units <= _EVERY_SIZE else min(least + _FIRST_SIZES, most)
    while True:
        tuned = run(np.arange(least, largest + 1))
        if largest == most or units - tuned.path.lam_min - least <= 0.7 * (largest - least):
            return tuned
        largest = min(2 * largest - least, most)


def _tuned(
    problem: Problem,
    settings: Settings,
    options: SubsetOptions,
    forced: Array,
    deadline: float,
    sizes: Array,
) -> Tuned:
    from hoerl.solvers.subsets.path import SubsetSolver
    from hoerl.solvers.subsets.search import Search

    source = problem.layout.source
    starts = np.searchsorted(source, np.arange(source[-1] + 2))
    search = Search(options.method, starts, forced, sizes - len(forced), options.budget)
    route = Route(search.method, partial(SubsetSolver, search=search, deadline=deadline), (), ())
    tuned = tune(problem, replace(settings, lam=search.free - search.sizes), route)
    tuned = _no_larger_than_perfect(tuned)
    assert isinstance(tuned.solver, SubsetSolver)
    solution, exact = tuned.solution, search.method == "exhaustive"
    rationed = exact and options.budget < np.inf and len(sizes) > 1
    if rationed and solution.gap[tuned.chosen] > _PROVEN:
        solution = tuned.solver.concentrate(solution, tuned.chosen)
    leaders, fits = tuned.solver.leaders, present(solution, problem)
    known = {entry.name: getattr(fits, entry.name) for entry in fields(Path)}
    path = SubsetPath(
        **{name: getattr(tuned.path, name) if own is None else own for name, own in known.items()},
        support=leaders.member[search.sizes],
        bound=np.minimum(leaders.bound[search.sizes].clip(0) / 2, solution.objective),
    )
    name = "swap" if options.method == "auto" and exact else search.method
    name = search.method if path.proven[tuned.chosen] else f"{name} (heuristic)"
    return replace(tuned, path=path, solution=solution, solver_name=name)


def _no_larger_than_perfect(tuned: Tuned) -> Tuned:
    """Beyond a model that fits y exactly, scores differ by rounding alone."""
    problem, path = tuned.solver.problems[0], tuned.path
    perfect = np.flatnonzero(2 * path.objective <= _PERFECT * problem.spread.variance[-1])
    if not len(perfect) or path.lam_min is None or path.lam_1se is None:
        return tuned
    lam = float(path.lam[perfect[0]])
    path = replace(path, lam_min=max(path.lam_min, lam), lam_1se=max(path.lam_1se, lam))
    return replace(tuned, path=path, chosen=min(tuned.chosen, int(perfect[0])))


def _warn_of_time(seconds: float, gap: float) -> None:
    from sklearn.exceptions import ConvergenceWarning

    outcome = (
        f"Another model of this size may explain up to {gap:.2g} more of the variance"
        if gap > _PROVEN
        else "The model is the best of its size, but other sizes or folds were not finished"
    )
    warnings.warn(
        f"The exhaustive search reached its time limit of {seconds:g} s. {outcome}. "
        "Raise time_limit, lower the size, or use method='swap'.",
        ConvergenceWarning,
        stacklevel=4,
    )
