"""Folds of a smooth loss are solved by conjugate gradients; single fits by Newton's method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from support.models import Model

from hoerl import Classifier, Regressor
from hoerl.solvers.gram import smooth
from hoerl.solvers.gram.features import FeatureMachine

OPTIONS = {"kernel": "laplacian(bandwidth=2)", "lam": [0.1, 1e-3, 1e-5], "cv": 3, "tol": 1e-9}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "estimator", [Classifier(), Classifier("squared_hinge"), Regressor("poisson"), Regressor("cox")]
)
def test_scores_are_newtons(estimator, intercept, monkeypatch):
    X, y = Model(estimator).data(60)
    rng, estimator = np.random.default_rng(0), clone(estimator).set_params(**OPTIONS)
    estimator.set_params(fit_intercept=intercept)
    if isinstance(estimator, Classifier):
        y += X[:, 1] > 0.5
    extras = {"sample_weight": rng.uniform(0.2, 3, 60), "offset": rng.normal(0, 0.3, 60)}
    expected = clone(estimator).set_params(solver="newton").fit(X, y, **extras).path_.score
    solve = FeatureMachine.solve

    def only_for_all_rows(self, gram, lams):
        assert self.problem.held_out is None
        return solve(self, gram, lams)

    monkeypatch.setattr(FeatureMachine, "solve", only_for_all_rows)
    assert_allclose(estimator.fit(X, y, **extras).path_.score, expected, rtol=1e-3)


@pytest.mark.parametrize("origin", [3, 1e6])
def test_the_origin_of_y_changes_no_score(origin):
    X, y = Model(Regressor()).data(60)
    expected = Regressor("huber", solver="newton", **OPTIONS).fit(X, y).path_.score
    score = Regressor("huber", **OPTIONS).fit(X, y + origin).path_.score
    assert_allclose(score, expected, rtol=1e-3)


def test_newton_takes_over_where_the_steps_run_out(monkeypatch):
    X, y = Model(Classifier()).data(60)
    expected = Classifier(**OPTIONS).fit(X, y).path_.score
    monkeypatch.setattr(smooth, "_STEPS", 1)
    assert_allclose(Classifier(**OPTIONS).fit(X, y).path_.score, expected, rtol=1e-3)
