"""The conversions of lam in docs/coming-from.md."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import kernel_ridge, svm
from sklearn import linear_model as linear

from hoerl import Classifier, Regressor
from hoerl.kernels import Gaussian
from hoerl.losses import Quantile
from hoerl.penalties import ElasticNet

DATA = np.loadtxt(Path(__file__).parents[1] / "examples/diabetes.csv", delimiter=",", skiprows=1)
X, Y, N = DATA[:, :10], DATA[:, 10], len(DATA)
AGE = X[:, :1]


# The numbers are predictions for the first three rows, from glmnet 5.0, mgcv 1.9.4 and R 4.5.3.
@pytest.mark.parametrize(
    ("alpha", "glmnet"),
    [
        (1.0, [202.8278, 73.52, 175.42401]),
        (0.5, [203.62018, 70.86369, 175.22352]),
        (0.0, [203.06998, 70.75004, 174.37212]),
    ],
)
def test_glmnet_least_squares_at_lambda_2(alpha, glmnet):
    m = alpha + (1 - alpha) / Y.std()
    model = Regressor(penalty=ElasticNet(alpha / m), lam=2 * m).fit(X, Y)
    assert_allclose(model.predict(X[:3]), glmnet, atol=1e-4)


def test_glmnet_binomial():
    model = Classifier(penalty=ElasticNet(0.5), lam=0.02, tol=1e-12).fit(X, Y > 140)
    assert_allclose(model.decision_function(X[:3]), [1.387224, -2.170152, 0.575045], atol=1e-5)


def test_smooth_spline_at_lambda_001():
    model = Regressor(kernel="spline", lam=0.01 / N).fit(AGE, Y)
    assert_allclose(model.predict(AGE[:3]), [167.70007, 146.32935, 176.02808], atol=2e-3)


def test_mgcv_at_sp_1000():
    model = Regressor(kernel="spline", lam=1000 / (N * np.ptp(AGE) ** 3)).fit(AGE, Y)
    assert_allclose(model.predict(AGE[:3]), [168.39525, 145.08499, 174.88191], atol=1e-4)


BANDWIDTH = (2 * 0.05) ** -0.5


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (linear.Ridge(30), Regressor(lam=30 / N)),
        (linear.Lasso(0.5, tol=1e-12), Regressor(penalty="lasso", lam=0.5)),
        (linear.ElasticNet(2, l1_ratio=0.3, tol=1e-12), Regressor(penalty=ElasticNet(0.3), lam=2)),
        (linear.PoissonRegressor(alpha=5, tol=1e-12), Regressor("poisson", lam=5)),
        (
            linear.QuantileRegressor(quantile=0.8, alpha=0.02),
            Regressor(Quantile(0.8), "lasso", lam=0.02),
        ),
        (linear.LogisticRegression(C=0.1, tol=1e-12), Classifier(lam=1 / (0.1 * N))),
        (
            svm.SVC(C=2, gamma=0.05, tol=1e-9),
            Classifier("hinge", kernel=Gaussian(bandwidth=BANDWIDTH), lam=1 / (2 * N)),
        ),
        (
            kernel_ridge.KernelRidge(3, kernel="rbf", gamma=0.05),
            Regressor(kernel=Gaussian(bandwidth=BANDWIDTH), lam=3 / N, fit_intercept=False),
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learn(theirs, ours):
    Z = (X - X.mean(axis=0)) / X.std(axis=0) * np.linspace(0.5, 2, 10)
    y, method = (Y > 140, "decision_function") if isinstance(ours, Classifier) else (Y, "predict")
    theirs.fit(Z, y)
    ours.set_params(standardize=False, tol=1e-10).fit(Z, y)
    assert_allclose(getattr(ours, method)(Z), getattr(theirs, method)(Z), rtol=1e-4, atol=1e-4)
