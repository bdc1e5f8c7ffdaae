"""The group lasso, the sparse-group lasso, and selection for several responses at once."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import MultiTaskElasticNet
from support.linear import regression, spread
from support.penalties import Objective, group_lasso

import hoerl
from hoerl.penalties import GroupLasso


@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(40, 9), (12, 30)]),
    l1_ratio=st.sampled_from([0.0, 0.4, 1.0]),
    responses=st.integers(1, 2),
)
@settings(max_examples=12, deadline=None, derandomize=True)
def test_any_groups_and_weights_agree_with_cvxpy(seed, shape, l1_ratio, responses):
    X, y = regression(*shape, seed, correlation=0.9)
    rng = np.random.default_rng(seed)
    y = y if responses == 1 else np.column_stack([y, X[:, -1] + rng.standard_normal(len(y))])
    groups, weights = rng.integers(0, 5, shape[1]), rng.uniform(0.2, 2, shape[0])
    factors = np.append(rng.uniform(0.5, 2, len(set(groups)) - 1), shape[0] < shape[1])
    model = hoerl.Regressor(penalty=GroupLasso(groups, l1_ratio, weights=factors), lam=0.2)
    objective = Objective(X, y, "squared", group_lasso(groups, l1_ratio, factors), 0.2, weights)
    assert objective.excess(model.fit(X, y, weights)) < 1e-5
    assert model.objective_ == pytest.approx(objective.value(model.coef_, model.intercept_))


@pytest.mark.parametrize(("n", "p", "kind"), [(150, 2500, np.array), (300, 1500, sparse.csr_array)])
def test_a_wide_path_meets_the_optimality_conditions(n, p, kind):
    X, y = regression(n, p)
    X = X if kind is np.array else X * (np.random.default_rng(0).random(X.shape) < 0.05)
    groups = np.arange(p) % (p // 20)
    path = hoerl.path(kind(X), y, penalty=GroupLasso(groups))
    pull = (y - path.coef @ X.T - path.intercept[:, None]) @ X / spread(X) / n
    norms = np.sqrt((pull**2).reshape(100, 20, -1).sum(axis=1) / 20) / path.lam[:, None]
    used = path.coef.reshape(100, 20, -1) != 0
    assert not used[0].any()
    assert used[1].any()
    assert (used.all(axis=1) == used.any(axis=1)).all()
    assert norms.max() < 1 + 1e-3
    assert norms[used[:, 0]].min() > 1 - 1e-3


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-30, 1e40), (1e30, 1e-40)])
def test_units_beyond_the_range_of_single_precision_change_nothing(x_unit, y_unit):
    X, y = regression(40, 120)
    options = {"penalty": GroupLasso(np.arange(120) // 6), "standardize": False, "tol": 1e-11}
    plain, scaled = hoerl.path(X, y, **options), hoerl.path(X * x_unit, y * y_unit, **options)
    assert scaled.gap.max() <= 1e-11
    np.testing.assert_allclose(scaled.coef * x_unit / y_unit, plain.coef, atol=1e-7)


@pytest.mark.parametrize(("lam", "l1_ratio"), [(0.0, 0.0), (0.1, 0.0), (0.1, 0.5)])
@pytest.mark.parametrize("responses", [1, 3])
def test_columns_of_one_group_may_differ_wildly_in_units(lam, l1_ratio, responses):
    rng = np.random.default_rng(7)
    X, Y = rng.standard_normal((20, 40)), rng.standard_normal((20, responses))
    units, groups = 10.0 ** rng.choice([-18, 0, 0, 0, 0, 9, 18], 40), np.arange(40) // 4
    penalty = GroupLasso(groups, l1_ratio)
    model = hoerl.Regressor(penalty=penalty, lam=lam, standardize=False, tol=1e-8)
    model.fit(X * units, Y.squeeze())
    assert model.gap_ <= 1e-8
    # Huge columns are as good as free, and tiny ones as good as absent.
    size = group_lasso(groups, l1_ratio)
    coef, kept = cp.Variable((40, responses)), (units >= 1) | (lam == 0)
    loss = cp.sum_squares(Y - Y.mean(axis=0) - ((X - X.mean(axis=0)) * kept) @ coef) / 40
    least = cp.Problem(cp.Minimize(loss + lam * size(cp.multiply((units == 1)[:, None], coef))))
    assert model.objective_ == pytest.approx(least.solve(cp.CLARABEL), abs=1e-7)
    left = np.sum((model.predict(X * units) - Y.squeeze()) ** 2) / 40
    assert left <= model.objective_ + 1e-9


def test_a_wide_logistic_path_with_a_common_factor_is_certified():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250, 2400)) + 0.7 * rng.normal(size=(250, 1))
    y = X[:, :60] @ rng.normal(size=60) + 3 * rng.normal(size=250) > 0
    path = hoerl.path(X, y, loss="logistic", penalty=GroupLasso(np.arange(2400) // 6))
    assert path.gap.max() <= 1e-6


def test_a_path_in_stretches_is_optimal_and_the_same_on_any_threads():
    X, y = regression(120, 900)
    Y = np.column_stack([y, X[:, 7] - y, X[:, 9]]) + np.random.default_rng(0).normal(size=(120, 3))
    one, two = (hoerl.path(X, Y, penalty="lasso", n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_allclose(one.coef, two.coef, atol=1e-9)
    pull = (Y.T - two.coef @ X.T - two.intercept[..., None]) @ X / spread(X) / 120
    norms = np.linalg.norm(pull, axis=1) / two.lam[:, None]
    assert norms.max() < 1 + 1e-3
    assert norms[two.coef.any(axis=1)].min() > 1 - 1e-3


def test_the_levels_of_a_category_enter_together():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(list("abcd"), 200) for name in ("soil", "noise")})
    frame["rain"] = rng.standard_normal(200)
    y = 2.0 * (frame.soil == "a") + frame.rain + 0.3 * rng.standard_normal(200)
    model = hoerl.Regressor(penalty="group_lasso", lam=0.1).fit(frame, y)
    kept = model.coef_names_[model.coef_ != 0].tolist()
    assert kept == ["soil=a", "soil=b", "soil=c", "soil=d", "rain"]
    by_name = GroupLasso({"noise": "both", "rain": "both"})
    assert hoerl.Regressor(penalty=by_name, lam=0.1).fit(frame, y).coef_.all()


@pytest.mark.parametrize(
    "named", [{"x0": "x3", "x1": "x3", "x2": "z"}, {"x0": 2, "x1": 2, "x2": 10}]
)
def test_columns_left_out_of_a_dict_stand_alone_and_come_last(named):
    X, y = regression(40, 4)
    ours, listed = (
        hoerl.Regressor(penalty=GroupLasso(groups, weights=[1, 2, 3]), lam=0.05).fit(X, y)
        for groups in (named, [0, 0, 1, 2])
    )
    np.testing.assert_allclose(ours.coef_, listed.coef_)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_several_responses_share_their_features(l1_ratio):
    X, y = regression(60, 200)
    Y = np.column_stack([y, X[:, 7] - y, X[:, 9]])
    model = hoerl.Regressor(penalty=f"elastic_net({l1_ratio})", lam=0.2).fit(X, Y)
    oracle = MultiTaskElasticNet(0.2, l1_ratio=l1_ratio, tol=1e-12).fit(X / spread(X), Y)
    np.testing.assert_allclose(model.coef_ * spread(X), oracle.coef_, atol=1e-4)
    assert (model.coef_.any(axis=0) == model.coef_.all(axis=0)).all()


def test_a_ridge_term_that_units_make_negligible_leaves_the_gap_small():
    X, y = regression(40, 12)
    Y = 1e-25 * np.column_stack([y, X[:, 7] - y, X[:, 9]])
    assert hoerl.path(X, Y, penalty="elastic_net(0.5)").gap.max() <= 1e-6


def test_a_group_spans_the_classes():
    X, y = regression(90, 6)
    labels, groups = np.digitize(y, np.quantile(y, [1 / 3, 2 / 3])), np.array([0, 1, 0, 1, 2, 2])
    model = hoerl.Classifier(penalty=GroupLasso(groups), lam=0.05).fit(X, labels)
    coef = cp.Variable((6, 3))
    f = X / spread(X) @ coef + np.ones((90, 1)) @ cp.Variable((1, 3))
    loss = cp.sum(cp.log_sum_exp(f, axis=1)) - cp.sum(cp.multiply(np.eye(3)[labels], f))
    least = cp.Problem(cp.Minimize(loss / 90 + 0.05 * group_lasso(groups)(coef))).solve(cp.CLARABEL)
    assert model.objective_ == pytest.approx(least, rel=1e-5)


def test_criteria_count_the_divergence_of_the_fit():
    X, y = regression(50, 6, correlation=0.0)
    X = np.linalg.qr(X - X.mean(axis=0))[0]
    model = hoerl.Regressor(penalty=GroupLasso([0, 0, 0, 1, 1, 1]), lam=[0.3], tuning="aic")
    fitted = model.fit(X, y).predict(X)
    df = (model.path_.score[0] - 50 * np.log(np.mean((y - fitted) ** 2))) / 2
    nudged = [model.fit(X, y + 1e-4 * e).predict(X) @ e for e in np.eye(50)]
    assert df == pytest.approx(np.sum(nudged - fitted) / 1e-4, abs=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [0, 1]}, "2 labels, but X has 3 columns"),
        ({"groups": [[0, 1], [2]]}, "one label"),
        ({"groups": [0, np.nan, 1]}, "no label may be missing"),
        ({"groups": {"x9": 1}}, "Unknown column 'x9'"),
        ({"groups": [0, 0, 1], "weights": [1, 1, 1]}, "there are 2 groups"),
        ({"l1_ratio": 2}, "between 0 and 1"),
    ],
)
def test_bad_groups_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        hoerl.Regressor(penalty=GroupLasso(**options), lam=1).fit(*regression(10, 3))
