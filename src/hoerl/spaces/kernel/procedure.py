"""From a sample to a kernel machine: what is searched, on which rows, and by which route."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.landmarks import asked_rank, choose_landmarks
from hoerl.design.points import BoundKernel
from hoerl.design.rows import MemoryRows
from hoerl.design.sample import Sample
from hoerl.design.subsample import classes, subsample
from hoerl.spaces.fit import Fit
from hoerl.spaces.kernel.attempts import Attempt, exact, low_rank
from hoerl.spaces.kernel.fit import KernelFit
from hoerl.spaces.kernel.search import Shapes, Walk, grow_rank, tune_near
from hoerl.tuning.folds import DEFAULT_FOLDS, automatic_folds, seed_of
from hoerl.tuning.settings import Settings


class _Budget(NamedTuple):
    """Limits for one kind of loss. Each number of rows makes its task a matter of seconds."""

    fixed: int  # fitted exactly at one lam
    path: int  # fitted exactly along a tuned path
    step: int  # fitted exactly at each step of a search
    pilot: int  # on which a search on landmarks runs
    scored: int  # held out, beyond which more folds tell little
    gain: float  # the share of the score for which a higher rank is worth its time

    def shared_by(self, parts: float) -> "_Budget":
        fixed, path, step = (int(rows / parts) for rows in self[:3])
        return self._replace(fixed=fixed, path=path, step=step)


_BUDGETS = {
    "quadratic": _Budget(8000, 5000, 1200, 50_000, 10_000, 0.005),
    "kinked": _Budget(12_000, 10_000, 2000, 20_000, 3000, 0.015),
    "smooth": _Budget(3000, 1000, 400, 20_000, 3000, 0.015),
}
_MOST_EXACT_ROWS = 25_000  # where the Gram matrix takes 5 GB
_MOST_RANK = 12_000  # where choosing the landmarks takes as much
_MOST_SEARCHED_RANK = 1024  # on the way to an exact fit
_PILOT_ROWS_PER_CLASS = 200
_ROWS_FOR_DISTANCES = 12_000
_LEAST_FOLDS = 3  # that give a standard error
_SEARCH_FOLDS, _SEARCH_TOL = 5, 1e-4


def fit_kernel(sample: Sample, settings: Settings) -> Fit:
    """Fit a kernel machine, tuning ``lam`` and whatever the kernel leaves open."""
    given_rows = settings.given_rows or sample.rows.shape[0]
    settings = replace(settings, random_state=seed_of(settings.random_state), given_rows=given_rows)
    _check(sample, settings)
    return KernelFit.of(_Procedure(sample, settings).run(), sample, settings)


def _check(sample: Sample, settings: Settings) -> None:
    if settings.penalty.name != "ridge":
        raise ValueError(
            f"The penalty {settings.penalty} does not apply to the kernel {settings.kernel}. Use "
            "ridge, or the lasso on a sum of kernels to select among its terms."
        )
    if settings.penalty.arguments():
        raise ValueError(
            f"The penalty {settings.penalty} speaks of coefficients, which a kernel machine does "
            "not have. Use plain ridge, and weigh terms by multiples, as in 2*gaussian(a)."
        )
    if settings.refit:
        raise ValueError("refit applies to penalties that select features, not to a kernel.")
    rank = asked_rank(settings.kernel)
    if not isinstance(rank, str):
        landmarks = len(rank) if np.ndim(rank) else min(rank, sample.rows.shape[0])
        if landmarks > _MOST_RANK:
            raise ValueError(
                f"{landmarks:,} landmarks are too many: the limit is {_MOST_RANK:,}, at which "
                "they take about 5 GB. Leave rank out, and it grows for as long as that pays."
            )
    rows, count = settings.given_rows, sample.columns.count
    if settings.kernel.pairwise and (sample.columns.levels or rows != count):
        raise ValueError(
            f"A precomputed kernel needs a square matrix of numbers, but X is {rows} x {count}."
        )


class _Procedure:
    """Searches on a pilot sample for what the kernel leaves open, then fits all the rows once."""

    def __init__(self, sample: Sample, settings: Settings) -> None:
        self.sample, self.settings, self.n = sample, settings, sample.rows.shape[0]
        self.quadratic = sample.loss.kind == "quadratic"
        self.budget = _BUDGETS.get(sample.loss.kind, _BUDGETS["smooth"])
        if sample.loss.kind == "smooth" and sample.outputs > 2:  # a Hessian spans all classes
            self.budget = self.budget.shared_by(sample.outputs / 2)
        self.chooses_lam = settings.tuned and not settings.fixed
        self.rank = asked_rank(settings.kernel)
        # Whether each further value of an automatic grid costs a further fit.
        self.pays_per_lam = not self.quadratic and settings.grid is None

    @cached_property
    def pilot(self) -> Sample:
        return self._subsample(self.budget.pilot)

    @cached_property
    def shapes(self) -> Shapes:
        sample, settings = self.sample, self.settings
        kernel, columns = settings.kernel, sample.columns
        asked = BoundKernel.of(
            kernel, sample.rows, columns, settings.standardize, settings.fit_intercept
        )
        some = subsample(self.pilot.rows, _ROWS_FOR_DISTANCES, settings.random_state)
        return Shapes(asked, some, weighs_terms=self.chooses_lam and settings.grid is None)

    def run(self) -> Attempt:
        if not isinstance(self.rank, str):
            return self._with_given_rank()
        quick = self.budget.fixed if self.settings.fixed else self.budget.path
        if self.rank == "auto" and not (self.sample.rows.in_memory and self.n <= quick):
            return self._from_pilot(*self._grown(self.n))
        return self._exactly()

    def _with_given_rank(self) -> Attempt:
        if not self.shapes.count:
            return self._on_landmarks(self.shapes.typical, self.rank)
        # Row positions may name rows that the pilot lacks.
        pilot = self.sample if np.ndim(self.rank) == 1 else self.pilot
        scoring = self._searching(pilot)
        walk = Walk(self.shapes, lambda k: low_rank(k, pilot, scoring, self.rank, scouting=True))
        return self._from_pilot(walk.explore().best, self.rank)

    def _exactly(self) -> Attempt:
        sample, kernel, guide = self.sample, self.shapes.typical, None
        holds_gram = sample.rows.in_memory and self.n <= _MOST_EXACT_ROWS
        if not holds_gram:
            self._require_low_rank(kernel)
        if self.shapes.count:
            if self.n <= self.budget.step or sample.loss.kind == "kinked":
                pilot = self._subsample(self.budget.step)
                scoring = self._searching(pilot)
                guide = Walk(self.shapes, lambda k: exact(k, pilot, scoring)).explore().best
                if self._is_final(guide):
                    return guide
            else:
                guide = self._grown(min(_MOST_SEARCHED_RANK, self.n // 2))[0]
            kernel = guide.kernel
        if not holds_gram:
            self._require_low_rank(kernel)
            return self._on_landmarks(kernel, _MOST_SEARCHED_RANK, guide)
        if self.settings.bound is not None:  # it is a bound on coefficients, so it needs features
            return self._on_landmarks(kernel, self.n, guide)
        costly = not self.quadratic and self.n > self.budget.scored
        return self._finish(partial(exact, kernel, sample), guide, thrifty=costly)

    def _require_low_rank(self, kernel: BoundKernel) -> None:
        if choose_landmarks(kernel, self.pilot.rows, _MOST_SEARCHED_RANK, 0).left_out:
            raise ValueError(
                f"The exact fit needs the whole Gram matrix of {self.n:,} rows in memory "
                f"({8e-9 * self.n**2:,.1f} GB), and takes at most {_MOST_EXACT_ROWS:,} rows. "
                "Leave rank out, or give a count."
            )

    def _grown(self, most: int) -> tuple[Attempt, int]:
        pilot, scoring = self.pilot, self._searching(self.pilot)

        def attempt(kernel: BoundKernel, rank: int, guide: Attempt | None) -> Attempt:
            def on(lam: Any) -> Attempt:
                return low_rank(kernel, pilot, replace(scoring, lam=lam), rank, scouting=True)

            if guide is None or not self.pays_per_lam:
                return on(scoring.lam)
            return tune_near(guide, on, guide.rows, 2, self.settings.rule)

        return grow_rank(self.shapes, attempt, min(most, pilot.rows.shape[0]), self.budget.gain)

    def _is_final(self, best: Attempt) -> bool:
        """Return whether the search has already made the fit that was asked for."""
        return self.quadratic and self.chooses_lam and best.rows == self.n

    def _from_pilot(self, best: Attempt, rank: Any) -> Attempt:
        return best if self._is_final(best) else self._on_landmarks(best.kernel, rank, best)

    def _on_landmarks(
        self, kernel: BoundKernel, rank: Any, guide: Attempt | None = None
    ) -> Attempt:
        return self._finish(partial(low_rank, kernel, self.sample, rank=rank), guide)

    def _finish(
        self, fit: Callable[[Settings], Attempt], guide: Attempt | None, thrifty: bool = True
    ) -> Attempt:
        """Fit all the rows, after the search that ended with ``guide``, if there was one."""
        settings = self.settings
        if not self.chooses_lam:
            if guide is not None:  # these options were for the search
                settings = replace(settings, tuning="auto", cv=None, scoring=None, rule="min")
            return fit(settings)
        if thrifty:
            settings = self._with_enough_folds(self.sample, settings, DEFAULT_FOLDS)
        if guide is None or not self.pays_per_lam or self.n <= self.budget.scored:
            return fit(settings)
        margin = 1 if self.sample.loss.kind == "kinked" else 2
        return tune_near(
            guide, lambda lams: fit(replace(settings, lam=lams)), self.n, margin, settings.rule
        )

    def _subsample(self, size: int) -> Sample:
        sample = self.sample
        if sample.rows.in_memory and self.n <= size:
            return sample
        least = _PILOT_ROWS_PER_CLASS * sample.loss.classifies
        # Samples of this one use the fit's own seed, with which all of its rows would be drawn.
        block = subsample(sample.rows, size, self.settings.random_state + 1, least)
        return replace(sample, rows=MemoryRows(block))

    def _searching(self, pilot: Sample) -> Settings:
        """Return the settings that score each step of a search."""
        settings, grid = self.settings, self.settings.grid
        settings = replace(settings, lam="auto" if grid is None else grid, bound=None, tuned=True)
        if not self.quadratic:
            settings = replace(settings, tol=max(settings.tol, _SEARCH_TOL))
        return self._with_enough_folds(pilot, settings, _SEARCH_FOLDS)

    def _with_enough_folds(self, sample: Sample, settings: Settings, folds: int) -> Settings:
        """Where the user left tuning open, score only as many folds as hold enough rows."""
        n, enough = sample.rows.shape[0], self.budget.scored
        if settings.asked_tuning != "auto" or (self.quadratic and n <= enough) or n < folds:
            return settings
        if not sample.rows.in_memory:
            return replace(settings, cv=_LEAST_FOLDS)
        folds = folds if n <= enough else _SEARCH_FOLDS
        block = sample.rows.whole()
        strata: Array | None = classes(block.y) if sample.loss.classifies else None
        labels = automatic_folds(n, folds, settings.random_state, strata)
        least = _LEAST_FOLDS if settings.rule == "1se" else 1
        used = min(folds, max(round(enough * folds / n), least))
        splits = [(block.index[labels != k], block.index[labels == k]) for k in range(used)]
        return replace(settings, cv=splits)
