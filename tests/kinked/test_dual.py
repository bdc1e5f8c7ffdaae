import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from hoerl.losses.hinge import Hinge
from hoerl.losses.quantile import Quantile
from hoerl.solvers.kinked.dual import DualSolver


def sample(n, seed=0, bandwidth=1.5, p=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = np.sin(2 * X[:, :1]) + 0.4 * rng.normal(size=(n, 1))
    return X, y, np.exp(-cdist(X, X, "sqeuclidean") / (2 * bandwidth**2))


def solve(gram, loss, y, lams, weights=None, offset=None, free=None):
    weights = np.ones(len(y)) if weights is None else weights
    free = np.ones((len(y), 1)) if free is None else free
    return DualSolver(gram, loss, y, weights, offset, free, 1e-6).solve(np.array(lams))


@pytest.mark.parametrize("balanced", [False, True])
def test_the_support_vector_machine_equals_libsvm(balanced):
    _, y, gram = sample(700)
    labels = np.where(y > (np.median(y) if balanced else 0.5), 1.0, -1.0)
    lams = [10.0, 1e-2, 1e-3, 1e-4]
    path = solve(gram, Hinge(), labels, lams)
    for lam, fitted, objective in zip(lams, path.fitted, path.objective, strict=True):
        peer = SVC(kernel="precomputed", C=1 / (700 * lam), tol=1e-9).fit(gram, labels[:, 0])
        f, a, support = peer.decision_function(gram), peer.dual_coef_[0], peer.support_
        norm = a @ gram[np.ix_(support, support)] @ a
        assert objective == pytest.approx(Hinge().value(labels, f[:, None]).mean() + lam * norm / 2)
        np.testing.assert_allclose(fitted[:, 0], f, atol=5e-4)


@pytest.mark.parametrize("width", [0, 1, 3])
def test_quantiles_with_free_functions_agree_with_cvxpy(width):
    X, y, gram = sample(60)
    weights, offset = np.arange(60) % 3 * 1.0, 0.3 * X[:, 2:]
    free = np.column_stack([np.ones(60), X])[:, :width]
    path = solve(gram, Quantile([0.8, 0.3]), y, [1e-3], weights, offset, free)
    root, total = np.linalg.cholesky(gram + 1e-12 * np.eye(60)), 0.0
    for tau in (0.8, 0.3):
        b = cp.Variable(60 + width)
        u = (y - offset)[:, 0] - np.hstack([root, free]) @ b
        loss = weights @ cp.maximum(tau * u, (tau - 1) * u) / weights.sum()
        total += cp.Problem(cp.Minimize(loss + 1e-3 * cp.sum_squares(b[:60]) / 2)).solve("CLARABEL")
    assert path.objective[0] == pytest.approx(total, rel=1e-6)
    rebuilt = gram @ path.coef[0] + free @ path.free_coef[0] + offset
    np.testing.assert_allclose(path.fitted[0], rebuilt, atol=1e-9)
    assert not path.coef[0, weights == 0].any()


@pytest.mark.parametrize("bandwidth", [0.05, 20.0])
def test_a_tiny_lam_at_once_equals_the_end_of_a_path(bandwidth):
    _, y, gram = sample(400, bandwidth=bandwidth)
    alone = solve(gram, Quantile(0.3), y, [1e-9])
    path = solve(gram, Quantile(0.3), y, np.geomspace(1, 1e-9, 20))
    assert alone.gap[0] <= 1e-6
    assert alone.objective[0] == pytest.approx(path.objective[-1], abs=1e-6)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([2, 7, 120]),
    bandwidth=st.sampled_from([0.2, 2.0, 50.0]),
    width=st.integers(0, 3),
)
def test_ties_duplicates_and_singular_grams_are_certified(seed, n, bandwidth, width):
    X, y, gram = sample(n, seed, bandwidth, p=1)
    rows = np.random.default_rng(seed).integers(n, size=n)
    free = np.column_stack([np.ones(n), X[rows], 2 * X[rows]])[:, :width]
    lams = np.geomspace(1e3, 1e-7, 6)
    path = solve(gram[np.ix_(rows, rows)], Quantile(0.7), y[rows].round(), lams, free=free)
    assert path.gap.max() <= 1e-6
