import cvxpy as cp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from support.kernels import GAUSSIAN, gaussian_gram, surface

from hoerl import Classifier, Regressor

RESPONSES = {
    "squared": lambda y: y,
    "huber": lambda y: y,
    "quantile(tau=0.8)": lambda y: y,
    "poisson": lambda y: np.round(np.exp(y / 2)),
    "gamma": lambda y: np.exp(y / 2),
    "tweedie(power=1.5)": lambda y: np.maximum(y, 0),
    "cox": lambda y: np.c_[np.exp(-y), np.arange(len(y)) % 4 > 0],
}
LABELS = [
    *[(loss, 2) for loss in ("logistic", "hinge", "squared_hinge", "exponential")],
    *[(loss, 3) for loss in ("logistic", "hinge")],
]


def labels(y, count):
    return np.array(list("abc"))[np.argsort(np.argsort(y)) * count // len(y)]


CASES = [
    *[pytest.param(Regressor, loss, make, id=loss) for loss, make in RESPONSES.items()],
    *[
        pytest.param(Classifier, loss, lambda y, k=k: labels(y, k), id=f"{loss}-{k}")
        for loss, k in LABELS
    ],
]


def function(model, X):
    f = getattr(model, "decision_function", model.predict)(X)
    return f / f[0] if model.loss == "cox" else f  # only ratios of risks mean anything


@pytest.mark.parametrize(("estimator", "loss", "make"), CASES)
@pytest.mark.parametrize("kernel", ["linear", "linear(rank=10)"])
def test_linear_kernel_equals_the_linear_model(estimator, loss, make, kernel):
    (X, y), new = surface(70), surface(10, seed=1)[0]
    weights = np.arange(70) % 5 * np.linspace(1, 2, 70)
    linear, machine = (
        estimator(loss, kernel=k, lam=0.03, tol=1e-10).fit(X, make(y), weights)
        for k in (None, kernel)
    )
    np.testing.assert_allclose(function(machine, new), function(linear, new), atol=2e-5)
    assert machine.objective_ == pytest.approx(linear.objective_, rel=1e-8)


@pytest.mark.parametrize(("estimator", "loss", "make"), CASES)
def test_kernel_machine_is_the_linear_model_on_a_root_of_the_gram(estimator, loss, make):
    X, y = surface(60)
    root = np.linalg.cholesky(gaussian_gram(X, X))
    linear = estimator(loss, lam=0.003, standardize=False, tol=1e-10).fit(root, make(y))
    machine = estimator(loss, kernel=GAUSSIAN, lam=0.003).fit(X, make(y))
    np.testing.assert_allclose(function(machine, X), function(linear, root), atol=1e-3)
    assert machine.objective_ == pytest.approx(linear.objective_, rel=1e-6)


@pytest.mark.parametrize(("estimator", "loss", "make"), CASES)
def test_default_fit_is_tuned_and_beats_the_linear_model(estimator, loss, make):
    X, y = surface(100, 2)
    machine, linear = (estimator(loss, kernel=k, cv=3).fit(X, make(y)) for k in ("gaussian", None))
    assert machine.gap_ <= 1e-6
    assert machine.path_.score.min() < linear.path_.score.min()
    again = estimator(loss, kernel=machine.kernel_, lam=machine.lam_).fit(X, make(y))
    null = estimator(loss, lam=1e12).fit(X, make(y)).objective_
    certified = machine.tol * abs(null)
    assert again.objective_ == pytest.approx(machine.objective_, abs=certified)


@pytest.mark.parametrize("lam", [1, 1e-2, 1e-5])
def test_support_vector_machine_equals_libsvm(lam):
    X, y = surface(300)
    signs, gram = np.sign(y - 0.5), gaussian_gram(X, X)
    oracle = SVC(C=1 / (300 * lam), kernel="precomputed", tol=1e-9).fit(gram, signs)
    dual, support = oracle.dual_coef_[0], oracle.support_
    penalty = lam * dual @ gram[support][:, support] @ dual / 2
    # libsvm keeps its Gram matrix in single precision, which its dual objective feels the least.
    expected = lam * np.abs(dual).sum() - penalty
    model = Classifier("hinge", kernel=GAUSSIAN, lam=lam).fit(X, signs)
    dual, f = model.dual_coef_[0], model.decision_function(X)
    objective = np.maximum(1 - signs * f, 0).mean() + lam * dual @ gram @ dual / 2
    assert objective == pytest.approx(expected, abs=1e-6)
    assert model.objective_ == pytest.approx(objective)
    assert len(np.setxor1d(model.support_, support)) <= 2


def test_quantile_regression_equals_cvxpy():
    X, y = surface(60)
    root, coef, intercept = np.linalg.cholesky(gaussian_gram(X, X)), cp.Variable(60), cp.Variable()
    residual = y - root @ coef - intercept
    loss = cp.sum(cp.maximum(0.9 * residual, -0.1 * residual)) / 60
    expected = cp.Problem(cp.Minimize(loss + 1e-3 * cp.sum_squares(coef) / 2)).solve(cp.CLARABEL)
    model = Regressor("quantile(tau=0.9)", kernel=GAUSSIAN, lam=1e-3).fit(X, y)
    assert model.objective_ == pytest.approx(expected, rel=1e-6)


def test_several_quantiles_never_cross():
    X, y = surface(80)
    model = Regressor("quantile(tau=[0.4, 0.5, 0.6])", kernel=GAUSSIAN, lam=1e-5).fit(X, y)
    assert (np.diff(model.predict(surface(200, seed=1)[0]), axis=1) >= 0).all()


def test_multinomial_probabilities_equal_scikit_learns():
    X, y = surface(90)
    root = np.linalg.cholesky(gaussian_gram(X, X))
    oracle = LogisticRegression(C=1 / 0.9, solver="newton-cg", tol=1e-10).fit(root, labels(y, 3))
    model = Classifier(kernel=GAUSSIAN, lam=0.01).fit(X, labels(y, 3))
    np.testing.assert_allclose(model.predict_proba(X), oracle.predict_proba(root), atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "poisson", "quantile"])
def test_offsets_reach_every_fold(loss):
    X, y = surface(60)
    y, offset, options = (
        RESPONSES["poisson"](y),
        np.linspace(0, 1, 60),
        {"lam": [0.1, 0.01], "cv": 3},
    )
    linear, machine = (
        Regressor(loss, kernel=k, **options).fit(X, y, offset=offset) for k in (None, "linear")
    )
    np.testing.assert_allclose(machine.path_.score, linear.path_.score, rtol=1e-4)
