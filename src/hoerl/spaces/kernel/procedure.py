"""From a sample to a kernel machine: what is searched, on which rows, and by which route."""

from dataclasses import replace
from math import ceil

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
from hoerl.spaces.kernel.search import Shapes, Walk, grow_rank
from hoerl.tuning.folds import DEFAULT_FOLDS, automatic_folds, seed_of
from hoerl.tuning.settings import Settings

# The most rows, by kind of loss, that are fitted exactly: at one lam, along a tuned path, and at
# each step of a search. Each is a matter of seconds.
_EXACT_ROWS = {"quadratic": (8000, 5000, 1000), "kinked": (12_000, 10_000, 2000)}
_EXACT_ROWS_OTHERWISE = (3000, 1000, 400)
_MOST_EXACT_ROWS = 25_000  # where the Gram matrix takes 5 GB

_PILOT_ROWS = {"quadratic": 12_000}
_PILOT_ROWS_OTHERWISE = 4000
_PILOT_ROWS_PER_CLASS = 100
_FIRST_RANK, _MOST_PILOT_RANK, _MOST_RANK = 128, 512, 4096

_MOST_LEFT_OUT_ROWS = 50_000  # beyond which leave-one-out costs more than it tells


def fit_kernel(sample: Sample, settings: Settings) -> Fit:
    """Fit a kernel machine, tuning ``lam`` and whatever the kernel leaves open."""
    given_rows = settings.given_rows or sample.rows.shape[0]
    settings = replace(settings, random_state=seed_of(settings.random_state), given_rows=given_rows)
    _check(sample, settings)
    return KernelFit.of(_Procedure(sample, settings).run(), sample, settings)


def _check(sample: Sample, settings: Settings) -> None:
    if settings.penalty.arguments():
        raise ValueError(
            f"The penalty {settings.penalty} speaks of coefficients, which a kernel machine does "
            "not have. Use plain ridge, and weigh terms by multiples, as in 2*gaussian(a)."
        )
    if settings.refit:
        raise ValueError("refit applies to penalties that select features, not to a kernel.")
    rows, count = settings.given_rows, sample.columns.count
    if settings.kernel.pairwise and (sample.columns.levels or rows != count):
        raise ValueError(
            f"A precomputed kernel needs a square matrix of numbers, but X is {rows} x {count}."
        )


class _Procedure:
    def __init__(self, sample: Sample, settings: Settings) -> None:
        self.sample, self.settings, self.n = sample, settings, sample.rows.shape[0]
        kernel, self.kind = settings.kernel, sample.loss.kind
        self.rank = asked_rank(kernel)
        self.wish = self.rank if isinstance(self.rank, str) else "given"
        self.limits = _EXACT_ROWS.get(self.kind, _EXACT_ROWS_OTHERWISE)
        asked = BoundKernel.of(
            kernel, sample.rows, sample.columns, settings.standardize, settings.fit_intercept
        )
        self.pilot = self._subsample(_PILOT_ROWS.get(self.kind, _PILOT_ROWS_OTHERWISE))
        block = self.pilot.rows.whole()
        points = np.empty((0, 0)) if asked.coding is None else asked.points(block.design)
        weighs_terms = settings.grid is None and settings.bound is None and settings.tuned
        self.shapes = Shapes(asked, points, weighs_terms)

    def run(self) -> Attempt:
        settings = self.settings
        if (settings.fixed or not settings.tuned) and (self.shapes.count or self._grows()):
            # The options of tuning serve the search, and leave the last fit nothing to refuse.
            settings = replace(settings, tuning="auto", cv=None, scoring=None, rule="min")
        if self._grows():
            return self._with_growing_rank(settings)
        kernel = self._search().best.kernel if self.shapes.count else self.shapes.typical
        if self.wish == "given":
            return low_rank(kernel, self.sample, self._final(settings), self.rank)
        if self._needs_features():
            return self._exact_by_landmarks(kernel, settings)
        return exact(kernel, self.sample, settings)

    def _grows(self) -> bool:
        quick = self.limits[0 if self.settings.fixed else 1]
        return self.wish == "auto" and not (self.sample.rows.in_memory and self.n <= quick)

    def _needs_features(self) -> bool:
        too_large = self.n > _MOST_EXACT_ROWS or not self.sample.rows.in_memory
        return too_large or self.settings.bound is not None

    def _exact_by_landmarks(self, kernel: BoundKernel, settings: Settings) -> Attempt:
        rank = self.n if self.n <= _MOST_EXACT_ROWS and self.sample.rows.in_memory else 1024
        if rank < self.n and choose_landmarks(kernel, self.sample.rows, rank, 0).left_out:
            raise ValueError(
                f"The exact fit needs the whole Gram matrix of {self.n:,} rows in memory "
                f"({8e-9 * self.n**2:,.1f} GB), and takes at most {_MOST_EXACT_ROWS:,} rows. "
                "Leave rank out, or give a count."
            )
        return low_rank(kernel, self.sample, self._final(settings), rank)

    def _search(self) -> Walk:
        """Search the shapes for a last fit that is exact, or has a given rank."""
        if self.wish == "given":
            # Row positions may name rows that the pilot lacks.
            pilot = self.sample if np.ndim(self.rank) == 1 else self.pilot
            scoring = self._scoring(pilot, 5, 1000)
            walk = Walk(self.shapes, lambda kernel: low_rank(kernel, pilot, scoring, self.rank))
        elif self.n <= self.limits[2] or self.kind == "kinked":
            pilot = self._subsample(self.limits[2])
            scoring = self._scoring(pilot, 5, 1000)
            walk = Walk(self.shapes, lambda kernel: exact(kernel, pilot, scoring))
        else:
            return self._search_with_rank()[0]
        return walk.scan().refine(1, 0.5)

    def _search_with_rank(self) -> tuple[Walk, int]:
        """Search the shapes on the pilot, anew at each rank, since more rank allows more detail."""
        pilot, walks = self.pilot, {}
        scoring = self._scoring(pilot, 5, 1000)

        def best_at(rank: int) -> Attempt:
            steps = walks[max(walks)].steps if walks else None
            walk = Walk(self.shapes, lambda kernel: low_rank(kernel, pilot, scoring, rank), steps)
            walks[rank] = walk.scan().refine(1, 0.5) if steps is None else walk.refine(0.5)
            return walk.best

        rank = grow_rank(best_at, _FIRST_RANK, _MOST_PILOT_RANK)[1]
        return walks[rank], rank

    def _with_growing_rank(self, settings: Settings) -> Attempt:
        kernel, rank = self.shapes.typical, _FIRST_RANK
        if self.shapes.count:
            walk, rank = self._search_with_rank()
            kernel, rank = walk.best.kernel, max(_FIRST_RANK, rank // 2)
        scoring = self._scoring(self.sample, DEFAULT_FOLDS, 5000)
        best, rank = grow_rank(
            lambda rank: low_rank(kernel, self.sample, scoring, rank), rank, min(_MOST_RANK, self.n)
        )
        if settings.tuned and not settings.fixed:
            return best
        return low_rank(kernel, self.sample, settings, rank)

    def _subsample(self, size: int) -> Sample:
        sample = self.sample
        least = _PILOT_ROWS_PER_CLASS * sample.loss.classifies
        block = subsample(sample.rows, size, self.settings.random_state, least)
        return replace(sample, rows=MemoryRows(block))

    def _final(self, settings: Settings) -> Settings:
        tuned = settings.tuned and not settings.fixed
        return self._scoring(self.sample, DEFAULT_FOLDS, 5000) if tuned else settings

    def _scoring(self, sample: Sample, folds: int, enough: int) -> Settings:
        """Return settings that score a fit, on no more folds than hold ``enough`` rows."""
        settings, n = self.settings, sample.rows.shape[0]
        grid = settings.grid
        settings = replace(settings, lam="auto" if grid is None else grid, bound=None, tuned=True)
        left_out = self.kind == "quadratic" and n <= _MOST_LEFT_OUT_ROWS
        if settings.asked_tuning != "auto" or left_out or not sample.rows.in_memory or n < folds:
            return settings
        block = sample.rows.whole()
        strata: Array | None = classes(block.y) if sample.loss.classifies else None
        labels = automatic_folds(n, folds, settings.random_state, strata)
        used = min(folds, max(ceil(enough * folds / n), 3 if settings.rule == "1se" else 1))
        splits = [(block.index[labels != k], block.index[labels == k]) for k in range(used)]
        return replace(settings, cv=splits)
