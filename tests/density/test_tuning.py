"""Tuning, and the data that misleads held-out likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import KFold, ShuffleSplit

from hoerl import DensityEstimator
from hoerl.tuning.density import CAUTION

rng = np.random.default_rng(0)
Z = rng.standard_normal(2000)
UNIT = rng.beta(3, 2, (120, 1))
LAMS = [1e-2, 1e-3, 1e-4]


def smooth(**options):
    return DensityEstimator(domain=[0, 1], warp=False, **options)


@pytest.mark.parametrize("cv", [KFold(4), ShuffleSplit(3, test_size=30, random_state=0)])
def test_fold_scores_are_those_of_refitting(cv):
    path = smooth(lam=LAMS, cv=cv).fit(UNIT).path_
    scores = np.array(
        [
            [-smooth(lam=lam).fit(UNIT[train]).score(UNIT[test]) / 30 for lam in LAMS]
            for train, test in cv.split(UNIT)
        ]
    )
    assert_allclose(path.score, scores.mean(axis=0), atol=1e-4)  # the refits have their own knots
    assert_allclose(path.score_se, stats.sem(scores), atol=1e-4)
    assert path.lam_min == LAMS[scores.mean(axis=0).argmin()]


def test_leave_one_out_is_close_to_leaving_each_row_out():
    model = smooth(lam=[1e-3]).fit(UNIT)
    training = -model.score(UNIT) / len(UNIT)
    refits = (smooth(lam=1e-3).fit(np.delete(UNIT, i, axis=0)) for i in range(len(UNIT)))
    exact = -np.mean([refit.score(row[None]) for refit, row in zip(refits, UNIT, strict=True)])
    assert (model.path_.score[0] - training) / CAUTION == pytest.approx(exact - training, rel=0.05)


@pytest.mark.parametrize("cv", [None, 5])
def test_the_chosen_lam_is_the_best_and_reproduces_the_fit(cv):
    model = smooth(cv=cv).fit(UNIT)
    grid = smooth(cv=cv, lam=model.lam_ * np.geomspace(1e-2, 1e2, 41)).fit(UNIT)
    assert model.path_.score.min() <= grid.path_.score.min() + 1e-5
    assert_allclose(smooth(lam=model.lam_).fit(UNIT).pdf(UNIT), model.pdf(UNIT), rtol=1e-6)
    assert smooth(cv=cv, rule="1se").fit(UNIT).lam_ == model.path_.lam_1se > model.lam_


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize(
    "x",
    [
        Z.round(),
        (2 * Z).round() / 2,
        np.tile(Z, 30).round(1),
        np.repeat(Z[:100], 20),
        np.r_[Z[:1000].round(), Z[1000:]],
    ],
    ids=["integers", "halves", "tenths", "copies", "half rounded"],
)
def test_ties_do_not_become_spikes(x, cv):
    grid = np.linspace(-1.5, 1.5, 601)
    density = DensityEstimator(cv=cv).fit(x[:, None]).pdf(grid)
    assert_allclose(density, stats.norm.pdf(grid), atol=0.08)


def test_ratings_are_flat_and_a_heap_is_a_bump():
    ratings = DensityEstimator().fit(np.arange(5000)[:, None] % 5 + 1)
    assert_allclose(ratings.pdf(np.linspace(1, 5, 41)), 0.2, atol=0.02)
    heaped = DensityEstimator().fit(np.r_[np.zeros(800), Z][:, None])
    assert 0.4 < heaped.pdf(np.linspace(-1, 1, 201)).max() < 1


@pytest.mark.parametrize("far", [[50], [1e6], [-1e30, 1e12], [9999] * 40, 1e3 + Z[:60]])
def test_far_rows_do_not_flatten_the_bulk(far):
    grid = np.linspace(-3, 3, 61)
    model = DensityEstimator().fit(np.r_[Z, far][:, None])
    assert_allclose(model.pdf(grid), stats.norm.pdf(grid), atol=0.05)


@pytest.mark.parametrize(
    "truth", [stats.lognorm(2), stats.cauchy(), stats.pareto(1), stats.uniform(), stats.expon()]
)
def test_skewed_and_bounded_densities_are_recovered(truth):
    train, test = truth.rvs((2, 2000), random_state=1)
    logs = DensityEstimator().fit(train[:, None]).score_samples(test[:, None])
    assert np.mean(truth.logpdf(test) - logs) < 0.02


def test_the_basis_grows_for_many_modes():
    x = rng.integers(0, 25, 40_000) + 0.15 * rng.standard_normal(40_000)
    model = DensityEstimator().fit(x[:, None])
    assert model.df_ > 60
    assert_allclose(model.pdf(np.arange(25)), stats.norm(0, 0.15).pdf(0) / 25, rtol=0.2)


@pytest.mark.parametrize(
    "X",
    [
        [[1.0]],
        [[1.0], [2.0]],
        [[3.0]] * 9,
        Z[:4].reshape(2, 2),
        np.column_stack([Z[:99], np.ones(99)]),
        np.column_stack([Z[:99], Z[:99]]),
    ],
    ids=["one row", "two rows", "constant", "two pairs", "constant column", "duplicated column"],
)
def test_degenerate_rows_give_a_fit(X):
    model = DensityEstimator().fit(X)
    assert model.gap_ <= 1e-6
    assert (model.score_samples(X) > model.score_samples(np.add(X, 50))).all()
    assert np.isfinite(model.sample(10, 0)).all()
