import tracemalloc
from types import SimpleNamespace
from typing import NamedTuple

import dask.array as da
import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from support.kernels import gaussian_gram, surface

from hoerl import Classifier, Regressor
from hoerl.kernels import Gaussian
from hoerl.spaces.kernel import attempts, procedure
from hoerl.spaces.kernel.search import grow_rank


@pytest.fixture
def small_machine(monkeypatch):
    """Make a few thousand rows take the route of a million."""
    budget = procedure._Budget(fixed=200, path=200, step=100, pilot=1200, scored=1100, gain=0.01)
    monkeypatch.setattr(procedure, "_BUDGETS", dict.fromkeys(procedure._BUDGETS, budget))
    monkeypatch.setattr(attempts, "_STORED_FEATURES", 160_000)


@pytest.mark.parametrize("as_positions", [False, True])
def test_given_landmarks_equal_nystroem_and_ridge(as_positions):
    X, y = surface(300)
    X /= X.std(axis=0)
    kernel = Gaussian(bandwidth=1, landmarks=np.arange(30) if as_positions else X[:30])
    model = Regressor(kernel=kernel, lam=1e-3).fit(X, y)
    features = Nystroem(gamma=0.5, n_components=30).fit(X[:30]).transform(X)
    np.testing.assert_allclose(model.predict(X), Ridge(0.3).fit(features, y).predict(features))
    assert model.left_out_ == pytest.approx(1 - np.mean(np.sum(features**2, axis=1)))
    f = gaussian_gram(X, X, 1)[:, :30] @ model.dual_coef_[:30] + model.intercept_
    np.testing.assert_allclose(f, model.predict(X))


def test_moments_keep_the_weakest_directions():
    X, y = surface(4000)
    kernel, lam = "gaussian(bandwidth=6, rank=150)", 1e-12
    squared, rooted = (
        Regressor(kernel=kernel, lam=grid, **options).fit(X, y)
        for grid, options in (([lam], {"tuning": "gcv"}), ([lam], {"solver": "qr"}))
    )
    assert squared.objective_ == pytest.approx(rooted.objective_, abs=1e-6 * y.var() / 2)


@pytest.mark.usefixtures("small_machine")
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile", "logistic", "hinge"])
def test_landmarks_lose_little_against_the_exact_fit(loss):
    (X, y), (new, truth) = surface(1400, 2), surface(10_000, 2, seed=1)
    estimator = Regressor
    if loss in ("logistic", "hinge"):
        estimator, y, truth = Classifier, y > 0.5, truth > 0.5
    model = estimator(loss, kernel="gaussian").fit(X, y)
    exact = estimator(loss, kernel="gaussian(bandwidth=1, rank=exact)", lam=1e-4)
    assert_as_good(model, exact.fit(X, y), new, truth)
    assert model.rank_ <= 256
    assert model.gap_ <= 1e-6


def assert_as_good(model, exact, new, truth):
    """Allow the model less extra error than a test set as large as its training set could show."""
    own, least = (np.abs(1.0 * fitted.predict(new) - truth) for fitted in (model, exact))
    assert own.mean() <= least.mean() + least.std() / np.sqrt(len(exact.dual_coef_.T))


@pytest.mark.usefixtures("small_machine")
def test_rank_grows_only_while_it_pays():
    rng = np.random.default_rng(0)
    X, noise = rng.random((3000, 4)), 0.05 * rng.standard_normal(3000)
    ranks = []
    for y in (X[:, 0] + noise, np.sin(4 * X.sum(axis=1)) + noise):
        model, exact = (
            Regressor(kernel=Gaussian(bandwidth=1.5, rank=rank)).fit(X[:1200], y[:1200])
            for rank in ("auto", "exact")
        )
        assert_as_good(model, exact, X[1200:], y[1200:])
        assert model.left_out_ > 0
        ranks.append(model.rank_)
    assert ranks[0] < ranks[1] < 1200


@pytest.mark.usefixtures("small_machine")
def test_a_short_grid_moves_to_the_best_lam():
    X, y = surface(1200, 1, noise=1e-3)
    kernel = "matern(rank=30)"
    short = Regressor("quantile", kernel=kernel, cv=3).fit(X, y)
    grid = np.geomspace(1e-2, 1e-12, 11)
    whole = Regressor("quantile", kernel=short.kernel_, lam=grid, cv=3).fit(X, y)
    assert len(short.path_.lam) < len(grid)
    assert short.path_.score.min() <= whole.path_.score.min() + whole.path_.score_se.min()


def test_a_higher_rank_corrects_too_narrow_a_bandwidth():
    class Scored(NamedTuple):
        cost: float
        octaves: float
        left_out: float = 0.1

        def gain_over(self, other):
            return 1 - self.cost / other.cost

    def attempt(steps, rank, guide):
        best = 0 if rank < 512 else 1
        return Scored((1 + (steps[0] - best) ** 2) / rank, steps[0])

    shapes = SimpleNamespace(count=1, bandwidths=1, kernel=np.copy, isolates=lambda steps: False)
    best, rank = grow_rank(shapes, attempt, 1024, 0.01)
    assert (best.octaves, rank) == (1, 1024)


def test_fine_detail_is_found_past_a_plateau():
    rng = np.random.default_rng(0)
    x = rng.random((1500, 1))
    f = np.sin(300 * x[:, 0])
    model = Regressor(kernel="gaussian").fit(x, f + 0.3 * rng.standard_normal(1500))
    assert model.rank_ is None
    assert np.mean((model.predict(x) - f) ** 2) < 0.02


def test_neither_gram_nor_features_are_held():
    X, y = surface(150_000)
    tracemalloc.start()
    model = Regressor(kernel="gaussian(bandwidth=1, rank=256)", n_jobs=2).fit(X, y)
    error = np.mean((model.predict(X) - y) ** 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error < 0.1
    assert peak < 150_000 * 256 * 8 / 3


def test_an_exact_fit_that_is_too_large_is_refused_unless_its_rank_is_low():
    X, y = surface(30_000)
    with pytest.raises(ValueError, match=r"7\.2 GB"):
        Regressor(kernel="laplacian(rank=exact)").fit(X, y)
    with pytest.raises(ValueError, match="30,000 landmarks are too many"):
        Regressor(kernel="laplacian(rank=300000)").fit(X, y)
    model = Regressor(kernel="linear(rank=exact)", lam=0.1).fit(X, y)
    np.testing.assert_allclose(model.predict(X), Regressor(lam=0.1).fit(X, y).predict(X))


def test_threads_change_nothing():
    X, y = surface(12_000)
    one, two = (Regressor(kernel="gaussian(rank=64)", n_jobs=k).fit(X, y) for k in (1, 2))
    np.testing.assert_array_equal(one.support_, two.support_)
    np.testing.assert_allclose(one.predict(X[:50]), two.predict(X[:50]), atol=1e-8)


@pytest.mark.usefixtures("small_machine")
def test_dask_input_is_tuned_as_arrays_are():
    X, y = surface(2500, 2)
    expected = Regressor(kernel="gaussian").fit(X, y)
    model = Regressor(kernel="gaussian").fit(da.from_array(X, (900, 2)), da.from_array(y, 900))
    assert model.kernel_.bandwidth == pytest.approx(expected.kernel_.bandwidth)
    np.testing.assert_array_equal(model.support_, expected.support_)
    assert np.mean((model.predict(X) - expected.predict(X)) ** 2) < 1e-3
