import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as process
from sklearn.metrics import pairwise

from hoerl.kernels import Gaussian, General, Laplacian, Linear, Matern, Polynomial
from hoerl.kernels.distances import exp_in_place

ORACLES = [
    (Linear(), pairwise.linear_kernel),
    (Polynomial(degree=3, constant=2), lambda a, b: pairwise.polynomial_kernel(a, b, 3, 1, 2)),
    (Gaussian(bandwidth=1.5), process.RBF(1.5)),
    (Laplacian(bandwidth=2), lambda a, b: pairwise.laplacian_kernel(a, b, 0.5)),
    *[(Matern(bandwidth=2, nu=nu), process.Matern(2, nu=nu)) for nu in (0.5, 0.8, 1.5, 2.5, 7)],
]


@pytest.mark.parametrize(("kernel", "oracle"), ORACLES, ids=[str(k) for k, _ in ORACLES])
def test_values_match_scikit_learn(kernel, oracle):
    a = np.random.default_rng(0).normal(size=(40, 3))
    np.testing.assert_allclose(kernel.gram(a, a[:17]), oracle(a, a[:17]), atol=1e-12)
    np.testing.assert_allclose(kernel.diagonal(a), General.diagonal(kernel, a), atol=1e-12)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(origin=st.floats(-1e9, 1e9), apart=st.floats(0, 1e8), seed=st.integers(0, 99))
def test_far_rows_lose_no_digits(origin, apart, seed):
    a = np.random.default_rng(seed).normal(size=(30, 4)) + origin
    a[::2] += apart
    for kernel, exact in [
        (Gaussian(bandwidth=1), np.exp(-cdist(a, a, "sqeuclidean") / 2)),
        (Matern(bandwidth=1, nu=0.5), np.exp(-cdist(a, a))),
    ]:
        np.testing.assert_allclose(kernel.gram(a, a), exact, rtol=0, atol=2e-12)


def test_exponential_is_as_exact_as_numpy():
    x = np.r_[0, np.geomspace(1e-12, 1e4, 5000), np.inf]
    np.testing.assert_allclose(exp_in_place(x.copy(), -1), np.exp(-x), rtol=0, atol=5e-16)
