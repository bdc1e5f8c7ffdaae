"""Multiple kernel learning, and the sparse additive model."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from support.linear import regression, spread

import hoerl
from hoerl.kernels import Similarity


def curves(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, p))
    f = 1.5 * X[:, 0] + 3 * X[:, 1] ** 2 + np.sin(5 * X[:, 2]) + 2 * np.exp(-9 * X[:, 3] ** 2)
    return X, f + 0.5 * rng.standard_normal(n), f


def test_the_sparse_additive_model_finds_4_curves_among_100_columns():
    (X, y, _), (new, _, f) = curves(300, 100), curves(500, 100, seed=1)
    model = hoerl.Regressor(kernel="additive", penalty="lasso", cv=5, rule="1se").fit(X, y)
    weights = model.term_weights_
    assert weights[:4].min() > 5 * weights[4:].max()
    assert np.count_nonzero(weights) <= 15
    assert np.mean((model.predict(new) - f) ** 2) < 0.05 * f.var()


@pytest.mark.parametrize("penalty", ["mcp", "adaptive_lasso"])
def test_other_selecting_penalties_keep_just_the_curves(penalty):
    X, y, _ = curves(300, 12)
    model = hoerl.Regressor(kernel="additive", penalty=penalty, cv=3, rule="1se").fit(X, y)
    assert np.flatnonzero(model.term_weights_).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("l1_ratio", [1.0, 0.6])
def test_a_sum_of_kernels_agrees_with_cvxpy(l1_ratio):
    X, y, _ = curves(50, 5)
    Z = (X - X.mean(axis=0)) / spread(X)
    grams = [
        np.outer(Z[:, 0], Z[:, 0]),
        2 * rbf_kernel(Z[:, 1:3], gamma=0.5),
        rbf_kernel(Z[:, 4:], gamma=0.125),
    ]
    roots = [vectors * np.sqrt(values.clip(0)) for values, vectors in map(np.linalg.eigh, grams)]
    coef = cp.Variable((3, 50))
    f, norms = sum(root @ coef[j] for j, root in enumerate(roots)), cp.norm(coef, axis=1)
    penalty = l1_ratio * cp.sum(norms) + (1 - l1_ratio) * cp.sum_squares(coef) / 2
    least = cp.Problem(cp.Minimize(cp.sum_squares(y - f - cp.Variable()) / 100 + 0.15 * penalty))
    kernel = "linear(0) + 2*gaussian(1, 2, bandwidth=1) + gaussian(4, bandwidth=2)"
    model = hoerl.Regressor(kernel=kernel, penalty=f"elastic_net({l1_ratio})", lam=0.15).fit(X, y)
    assert model.objective_ == pytest.approx(least.solve(cp.CLARABEL), rel=1e-5)
    np.testing.assert_allclose(model.term_weights_, norms.value * [1, 2, 1], atol=2e-3)
    assert (model.term_weights_[2] == 0) == (l1_ratio == 1)


def test_linear_terms_give_the_lasso():
    X, y = regression(40, 3)
    terms = hoerl.Regressor(kernel="linear(0)+linear(1)+linear(2)", penalty="lasso", lam=0.5)
    plain = hoerl.Regressor(penalty="lasso", lam=0.5).fit(X, y)
    np.testing.assert_allclose(terms.fit(X, y).coef_, plain.coef_, atol=1e-4)
    np.testing.assert_allclose(terms.predict(X), plain.predict(X), atol=1e-4)


def test_bandwidths_left_out_are_tuned():
    X, y, _ = curves(120, 4)
    y = np.sin(9 * X[:, 0]) + 0.01 * y
    model = hoerl.Regressor(kernel="gaussian(0) + gaussian(1)", penalty="lasso", cv=3).fit(X, y)
    assert model.score(X, y) > 0.99


def test_similarities_between_objects_are_selected():
    words = ["ab" * (k % 7) + "c" * (k % 5) + "d" for k in range(35)]
    first, second = (Similarity(lambda a, b, c=c: a.count(c) * b.count(c)) for c in "ac")
    y = np.array([word.count("a") for word in words])
    model = hoerl.Regressor(kernel=first + second, penalty="lasso", lam=0.1).fit(words, y)
    np.testing.assert_allclose(model.term_weights_, [1 - 0.1 / 4, 0], atol=1e-5)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_classes_with_categories_constants_and_few_values(loss):
    X, y, _ = curves(200, 4)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(one=1.0, two=np.arange(200) % 2)
    frame["kind"] = np.random.default_rng(0).choice(list("uvw"), 200)
    labels = y + 3 * (frame.kind == "u") > 2.5
    model = hoerl.Classifier(loss, "lasso", "additive", lam=0.03).fit(frame, labels)
    assert (model.term_weights_[[0, 1, 4, 6]] > 0).tolist() == [True, True, False, True]
    assert model.score(frame, labels) > 0.85


@pytest.mark.parametrize(
    ("penalty", "message"),
    [("lasso(lower=0)", "do not apply to a kernel"), ("lasso(weights=[1, 2])", "has 4 terms")],
)
def test_refusals(penalty, message):
    with pytest.raises(ValueError, match=message):
        hoerl.Regressor(kernel="additive", penalty=penalty, lam=1).fit(*curves(30, 4)[:2])


def test_leave_one_out_is_refused():
    with pytest.raises(ValueError, match="use tuning='cv'"):
        hoerl.Regressor("huber", "lasso", "additive", tuning="loo").fit(*curves(30, 4)[:2])
