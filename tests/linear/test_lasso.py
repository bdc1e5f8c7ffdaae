import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import enet_path
from support.linear import Elastic, kkt_violation, regression, spread

import hoerl
from hoerl import Regressor
from hoerl.penalties import ElasticNet, Lasso, Ridge
from hoerl.solvers.separable import SeparableMinimizer


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    shape=st.sampled_from([(40, 6), (15, 30), (25, 200), (6, 6)]),
    l1_ratio=st.sampled_from([0.0, 0.1, 0.9, 1.0]),
    lam=st.sampled_from([1e-3, 0.05, 1.0]),
    box=st.sampled_from([(None, None), (0.0, None), (-0.2, 0.3), (0.01, 0.5)]),
    flags=st.tuples(*[st.booleans()] * 5),
    seed=st.integers(0, 1000),
)
def test_any_combination_of_options_reaches_the_optimum(shape, l1_ratio, lam, box, flags, seed):
    weighted, factored, standardize, fit_intercept, as_sparse = flags
    rng = np.random.default_rng(seed)
    X, y = regression(*shape, seed)
    weights = rng.uniform(0.1, 3, len(y)) if weighted else None
    factors = np.r_[0, 0, rng.uniform(0.5, 2, shape[1] - 2)] if factored else 1.0
    penalty = ElasticNet(l1_ratio, weights=factors, lower=box[0], upper=box[1])
    model = Regressor(
        penalty=penalty, lam=lam, standardize=standardize, fit_intercept=fit_intercept
    )
    model.fit(sparse.csr_array(X) if as_sparse else X, y, sample_weight=weights)

    oracle = Elastic(X, y, lam, l1_ratio, weights, factors, standardize)
    reached = oracle.value(model.coef_, model.intercept_)
    null = oracle.null if fit_intercept else oracle.w @ y**2 / 2
    assert model.gap_ <= 1e-6
    assert model.objective_ == pytest.approx(reached, rel=1e-8, abs=1e-10 * null)
    assert reached - oracle.minimum(*box, fit_intercept) <= (model.gap_ + 1e-8) * max(null, reached)
    assert box[0] is None or model.coef_.min() >= box[0]
    assert box[1] is None or model.coef_.max() <= box[1]


@pytest.mark.parametrize("shape", [(200, 30), (60, 1500), (300, 280)])
@pytest.mark.parametrize("correlation", [0.0, 0.99])
def test_lasso_path_is_exact(shape, correlation):
    X, y = regression(*shape, correlation=correlation)
    path = hoerl.path(X, y, penalty="lasso")
    assert len(path.lam) == 100
    assert path.lam[-1] / path.lam[0] == pytest.approx(1e-2 if shape[0] < shape[1] else 1e-4)
    assert path.df[0] == 0 < path.df[1]
    assert path.gap.max() < 1e-9
    assert kkt_violation(X, y, path) < 1e-6


@pytest.mark.parametrize(("density", "l1_ratio"), [(0.02, 1.0), (0.02, 0.3), (1.0, 0.05)])
def test_coordinate_descent_matches_scikit_learn(density, l1_ratio):
    X = sparse.random_array((400, 1500), density=density, rng=1, format="csc")
    y = X[:, :30].sum(axis=1) + 0.3 * np.random.default_rng(1).standard_normal(400)
    path = hoerl.path(X if density < 1 else X.toarray(), y, penalty=ElasticNet(l1_ratio))
    Z = X.toarray()
    Z = (Z - Z.mean(axis=0)) / np.maximum(spread(Z), 1e-300)
    some = slice(9, 70, 20)
    expected = enet_path(Z, y - y.mean(), l1_ratio=l1_ratio, alphas=path.lam[some], tol=1e-9)[1].T
    assert path.gap.max() <= 1e-6
    for i, coef in zip(range(100)[some], expected, strict=True):
        oracle = Elastic(Z, y, path.lam[i], l1_ratio, standardize=False)
        reached = oracle.value(path.coef[i] * spread(X.toarray()), y.mean())
        assert reached == pytest.approx(path.objective[i])
        assert reached - oracle.value(coef, y.mean()) <= (path.gap[i] + 1e-12) * oracle.null


def test_a_loose_gap_still_bounds_the_distance_to_the_optimum():
    X = sparse.random_array((500, 1200), density=0.02, rng=2, format="csc")
    y = np.random.default_rng(2).standard_normal(500)
    loose, tight = (hoerl.path(X, y, penalty="lasso", tol=tol) for tol in (1e-2, 1e-9))
    distance = (loose.objective - tight.objective) / (y.var() / 2)
    assert distance.max() > 1e-7
    assert (distance <= loose.gap + 1e-12).all()


def test_a_tiny_lam_on_wide_data_interpolates_with_at_most_n_features():
    X, y = regression(30, 400)
    model = Regressor(penalty="lasso", lam=1e-7).fit(X, y)
    assert np.count_nonzero(model.coef_) <= 29
    np.testing.assert_allclose(model.predict(X), y, atol=1e-4)


@pytest.mark.parametrize("shape", [(50, 8), (30, 400)])
def test_the_grid_starts_where_the_first_penalized_feature_enters(shape):
    X, y = regression(*shape)
    path = hoerl.path(X, y, penalty=Lasso(weights=np.r_[0, 0, np.ones(shape[1] - 2)]))
    assert np.flatnonzero(path.coef[0]).tolist() == [0, 1]
    assert path.df[1] > 2


@pytest.mark.parametrize("shape", [(50, 8), (30, 400)])
@pytest.mark.parametrize(("penalty", "power"), [(Lasso(), 1), (Ridge(), 2)])
def test_the_constraint_form_meets_its_bound_at_the_matching_lam(shape, penalty, power):
    X, y = regression(*shape)
    model = Regressor(penalty=penalty, bound=0.5).fit(X, y)
    assert np.sum(np.abs(model.coef_ * spread(X)) ** power) == pytest.approx(0.5, rel=1e-9)
    same = Regressor(penalty=penalty, lam=model.lam_).fit(X, y)
    np.testing.assert_allclose(model.coef_, same.coef_, atol=1e-9)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_bounds_that_are_slack_or_zero(penalty):
    X, y = regression(50, 4)
    slack = Regressor(penalty=penalty, bound=1e6).fit(X, y)
    assert slack.lam_ == 0
    np.testing.assert_allclose(slack.coef_, np.linalg.lstsq(np.c_[X, np.ones(50)], y)[0][:4])
    np.testing.assert_allclose(Regressor(penalty=penalty, bound=0).fit(X, y).coef_, 0, atol=1e-50)


def test_an_offset_is_a_known_part_of_f():
    X, y = regression(60, 5)
    offset = np.sin(np.arange(60))
    model = Regressor(penalty="lasso").fit(X, y, offset=offset)
    expected = Regressor(penalty="lasso").fit(X, y - offset).predict(X) + offset
    np.testing.assert_allclose(model.predict(X, offset=offset), expected)


@pytest.mark.parametrize("shape", [(60, 6), (20, 200)])
def test_a_refit_counts_the_rank_of_its_features(shape):
    X, y = regression(*shape)
    X = np.hstack([X, X[:, :3]])
    path = hoerl.path(X, y, penalty=ElasticNet(0.2), refit=True)
    supports = hoerl.path(X, y, penalty=ElasticNet(0.2)).coef != 0
    ranks = [np.linalg.matrix_rank((X - X.mean(axis=0)) * used) for used in supports]
    assert path.df.tolist() == ranks
    assert ranks[-1] < supports[-1].sum()


@pytest.mark.parametrize("factors", [1, 5])
def test_common_factors_do_not_stall_an_elastic_net(factors, monkeypatch):
    rng = np.random.default_rng(0)
    common = rng.random((500, factors)) @ rng.normal(0, 6, (factors, 300))
    X = common + rng.standard_normal((500, 300))
    y = X[:, :20] @ rng.standard_normal(20) + rng.standard_normal(500)
    monkeypatch.delattr(SeparableMinimizer, "_exact")  # the rescue of steps that stall
    path = hoerl.path(X, y, penalty="elastic_net")
    Z, half = (X - X.mean(axis=0)) / spread(X), path.lam[:, None] / 2
    b = path.coef * spread(X)
    pull = (y - y.mean() - b @ Z.T) @ Z / len(y)
    conjugate = np.maximum(np.abs(pull) - half, 0) ** 2 / (2 * half)
    gap = (half * (np.abs(b) + b**2 / 2) + conjugate - pull * b).sum(axis=1)
    assert gap.max() <= 1e-6 * y.var() / 2


def test_an_elastic_net_in_tiny_units_is_certified_as_the_lasso_that_it_is():
    X, y = regression(40, 100)
    net, lasso = hoerl.path(X, 1e-25 * y, penalty="elastic_net"), hoerl.path(X, y, penalty="lasso")
    assert net.gap.max() <= 1e-6
    assert 1e25 * net.coef == pytest.approx(lasso.coef, abs=1e-6)


def test_sparse_columns_some_way_from_zero_keep_their_digits():
    X, y = regression(60, 300)
    X[:, 10:] *= np.random.default_rng(0).random((60, 290)) < 0.05
    moved = X.copy()
    moved[:, :10] += 5e3 * np.ptp(X[:, :10], axis=0)
    path = hoerl.path(sparse.csr_array(moved), y, penalty="lasso")
    assert path.coef == pytest.approx(hoerl.path(X, y, penalty="lasso").coef, abs=1e-9)
