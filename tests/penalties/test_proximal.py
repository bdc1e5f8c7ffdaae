"""The gradient solver, and penalties that users bring."""

import cvxpy as cp
import numpy as np
import pytest
from support.linear import regression
from support.penalties import SOFT, Objective

import hoerl
from hoerl.penalties import Proximal


def shrink_singular_values(v, step):
    left, values, right = np.linalg.svd(v, full_matrices=False)
    return left * np.maximum(values - step, 0) @ right


def test_a_users_lasso_has_the_grid_and_the_tuning_of_the_lasso():
    X, y = regression(60, 8)
    own, usual = (hoerl.Regressor(penalty=p, cv=3).fit(X, y) for p in (SOFT, "lasso"))
    assert own.solver_ == "gradient"
    np.testing.assert_allclose(own.path_.lam, usual.path_.lam, rtol=1e-5)
    np.testing.assert_allclose(own.path_.coef, usual.path_.coef, atol=1e-4)
    np.testing.assert_allclose(own.path_.score, usual.path_.score, rtol=1e-4)


def test_the_nuclear_norm_ties_responses_or_classes_together():
    X, y = regression(60, 6)
    Y = np.outer(y, [1, -1, 2]) + np.random.default_rng(0).standard_normal((60, 3))
    nuclear = Proximal(lambda b: np.linalg.norm(b, "nuc"), shrink_singular_values)
    model = hoerl.Regressor(penalty=nuclear, lam=0.8).fit(X, Y)
    assert Objective(X, Y, "squared", cp.normNuc, 0.8).excess(model) < 1e-5
    assert np.linalg.matrix_rank(model.coef_, 1e-9) == 1
    classifier = hoerl.Classifier(penalty=nuclear, lam=0.2).fit(X, np.digitize(y, [1, 5]))
    assert np.linalg.matrix_rank(classifier.coef_, 1e-9) == 1


def test_a_constraint_is_a_penalty_with_infinite_values():
    X, y = regression(60, 10)
    positive = Proximal(lambda b: 0.0 if b.min() >= 0 else np.inf, lambda v, step: v.clip(0))
    own, usual = (
        hoerl.Regressor(penalty=p, lam=lam).fit(X, y)
        for p, lam in [(positive, 1), ("ridge(lower=0)", 0)]
    )
    np.testing.assert_allclose(own.coef_, usual.coef_, atol=1e-4)


@pytest.mark.parametrize(
    ("value", "prox", "message"),
    [
        (SOFT.value, lambda v, step: SOFT.prox(v, step / 2), "does not minimize"),
        (np.count_nonzero, lambda v, step: v * (v * v > 2 * step), "not convex"),
        (np.abs, SOFT.prox, "one number"),
        (SOFT.value, lambda v, step: v[1:], "shape of v"),
        (SOFT.value, None, "two functions"),
    ],
)
def test_functions_that_do_not_fit_together_are_refused(value, prox, message):
    with pytest.raises(ValueError, match=message):
        hoerl.Regressor(penalty=Proximal(value, prox), lam=0.1).fit(*regression(30, 12))
