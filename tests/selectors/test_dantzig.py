import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.linear import regression, spread
from support.selectors import DESIGNS, awkward, dantzig_norm, squared_error

from hoerl import DantzigSelector
from hoerl.design.base import Design


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(DESIGNS), st.integers(0, 999), st.integers(1, 99), st.booleans())
def test_path_agrees_with_linprog(kind, seed, position, standardize):
    X, y = awkward(kind, 16, seed)
    path = DantzigSelector(tuning="aic", standardize=standardize).fit(X, y).path_
    scale = np.where(spread(X) > 1e-12, spread(X) if standardize else 1, 1)
    Z, lam, coef = (X - X.mean(axis=0)) / scale, path.lam[position], path.coef[position]
    pull = Z.T @ (y - X @ coef - path.intercept[position]) / len(y)
    assert np.abs(pull).max() <= lam * (1 + 1e-7)
    assert np.abs(coef * scale).sum() == pytest.approx(dantzig_norm(Z, y - y.mean(), lam))
    assert path.gap.max() <= 1e-8
    assert path.df[0] == 0 < path.df[1]


@pytest.mark.parametrize("kind", DESIGNS)
def test_lam_zero_is_least_squares(kind):
    X, y = awkward(kind, 20, 1)
    model = DantzigSelector(0).fit(X, y)
    assert np.mean((y - model.predict(X)) ** 2) == pytest.approx(squared_error(X, y), abs=1e-10)


def test_wide_data_never_forms_the_gram_matrix(monkeypatch):
    moments = Design.moments

    def only_diagonals(self, y, weights, rows=None, diagonal=False):
        assert diagonal
        return moments(self, y, weights, rows, diagonal)

    monkeypatch.setattr(Design, "moments", only_diagonals)
    X, y = regression(25, 160)
    Z = (X - X.mean(axis=0)) / spread(X)
    assert DantzigSelector(0.1).fit(X, y).objective_ == pytest.approx(dantzig_norm(Z, y, 0.1))


@pytest.mark.parametrize("refit", [False, True])
def test_tuning_scores_each_folds_own_fit(refit):
    X, y = regression(30, 50)
    folds, grid, errors = np.arange(30) % 3, [2.0, 0.8], np.zeros((2, 30))
    for row, lam in zip(errors, grid, strict=True):
        for held in folds == np.arange(3)[:, None]:
            fit = DantzigSelector(lam, refit=refit).fit(X[~held], y[~held])
            row[held] = y[held] - fit.predict(X[held])
    model = DantzigSelector(grid, refit=refit, cv=folds).fit(X, y)
    assert_allclose(model.path_.score, (errors**2).mean(axis=1))


def test_refit_is_least_squares_on_the_selection():
    X, y = regression(30, 50)
    support = DantzigSelector(1.0).fit(X, y).support_
    model = DantzigSelector(1.0, refit=True).fit(X, y)
    assert (model.support_ == support).all()
    assert np.mean((y - model.predict(X)) ** 2) == pytest.approx(squared_error(X[:, support], y))
    with pytest.raises(ValueError, match="True or False"):
        DantzigSelector(refit="relax").fit(X, y)
