import pickle

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.linear import regression

from hoerl import Regressor
from hoerl.penalties import ElasticNet


@parametrize_with_checks([Regressor(), Regressor(penalty="lasso")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_search_clone_and_pickle():
    X, y = regression(60, 3)
    pipeline = make_pipeline(PolynomialFeatures(2), Regressor(penalty=ElasticNet(), lam=0.3))
    search = GridSearchCV(pipeline, {"regressor__penalty__l1_ratio": [0.01, 1.0]}, cv=3).fit(X, y)
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0
    assert pipeline[-1].penalty.l1_ratio == 0.5
    best = search.best_estimator_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(best)).predict(X), best.predict(X))
    np.testing.assert_array_equal(clone(best).fit(X, y).predict(X), best.predict(X))
