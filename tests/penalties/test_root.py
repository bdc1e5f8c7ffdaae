"""The square-root loss."""

import numpy as np
import pytest
from scipy import optimize, stats
from support.linear import regression, spread
from support.penalties import Objective, group_lasso, lasso

import hoerl
from hoerl.penalties import GroupLasso


def root(**options):
    return hoerl.Regressor(**{"loss": "sqrt", "penalty": "lasso"} | options)


@pytest.mark.parametrize("lam", [0.4, 0.15, 1e-3])
@pytest.mark.parametrize("grouped", [False, True])
def test_wide_fits_agree_with_cvxpy_whether_or_not_they_interpolate(lam, grouped):
    X, y = regression(20, 60)
    groups, weights = np.arange(60) % 20, np.random.default_rng(0).uniform(0.5, 2, 20)
    model = root(penalty=GroupLasso(groups) if grouped else "lasso", lam=lam).fit(X, y, weights)
    objective = Objective(X, y, "sqrt", group_lasso(groups) if grouped else lasso, lam, weights)
    assert objective.value(model.coef_, model.intercept_) < objective.minimum() + 1e-6 * y.std()


def test_the_path_ends_in_basis_pursuit():
    X, y = regression(40, 500)
    Z = (X - X.mean(axis=0)) / spread(X)
    least = optimize.linprog(np.ones(1000), A_eq=np.hstack([Z, -Z]), b_eq=y - y.mean()).fun
    path = hoerl.path(X, y, "sqrt", "lasso", tol=1e-8)  # the norm is the objective over lam
    assert not path.coef[0].any()
    assert path.coef[1].any()
    assert path.noise_level[-1] < 1e-7
    assert np.abs(path.coef[-1] * spread(X)).sum() == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
def test_data_with_almost_no_noise(noise):
    X, y = regression(100, 10, noise=noise)
    model = root(lam=0.1).fit(X, y)
    assert model.noise_level_ == pytest.approx(noise, rel=0.3, abs=1e-6 * y.std())
    assert model.noise_level_ == pytest.approx(np.std(y - model.predict(X)), abs=1e-12)


@pytest.mark.parametrize("noise", [0.05, 1.0])
def test_the_pivotal_lam_needs_no_noise_level_and_estimates_it(noise):
    X, y = regression(400, 600, noise=noise)
    model = root(tuning="pivotal", refit=True).fit(X, y)
    assert model.lam_ == pytest.approx(1.1 * stats.norm.isf(0.05 / 1200) / 20)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1, 2, 3, 4]
    assert model.noise_level_ == pytest.approx(noise, rel=0.1)
    assert model.path_.tuning == "pivotal"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "squared"}, "tuning='pivotal' does not apply"),
        ({"penalty": "ridge"}, "tuning='pivotal' does not apply"),
        ({"lam": 0.1}, "leave lam and bound out"),
        ({"cv": 5}, "cv does not apply"),
    ],
)
def test_pivotal_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        root(tuning="pivotal", **options).fit(*regression(20, 3))


@pytest.mark.parametrize("seed", range(3))
def test_every_fold_is_certified_on_both_sides_of_interpolation(seed):
    model = root().fit(*regression(60, 200, seed))
    assert np.isfinite(model.path_.score).all()
    assert model.fit_.worst_gap <= 1e-6
