import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score
from support.kernels import GAUSSIAN, gaussian_gram, kernel_ridge, surface

import hoerl
from hoerl import Classifier, Regressor
from hoerl.cli import main
from hoerl.kernels import Gaussian, General, Similarity, atom

LOSSES = ["squared", "huber(delta=0.5)", "quantile(tau=0.7)"]
KERNELS = [GAUSSIAN, "gaussian(bandwidth=1.5, rank=100)"]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("loss", LOSSES)
class TestEquivalentInputs:
    @pytest.fixture
    def fitted(self, loss, kernel):
        def predictions(X, y, weights=None, new=None, tol=1e-10):
            model = Regressor(loss, kernel=kernel, lam=0.01, tol=tol).fit(X, y, weights)
            return model.predict(X if new is None else new)

        return predictions

    def test_weights_are_repeated_rows(self, fitted):
        X, y = surface(41)
        counts = np.arange(41) % 3
        repeated = fitted(X.repeat(counts, axis=0), y.repeat(counts), new=X)
        np.testing.assert_allclose(fitted(X, y, 1000 * counts), repeated, atol=1e-5)

    def test_units_origin_and_constant_columns_change_nothing(self, fitted):
        X, y = surface(41)
        moved = np.c_[X * [1e-9, 1, 1e9] + [0, 1e8, 0], np.full(41, 0.1)]
        # No gap can be finer than the rounding of the intercept.
        shifted = fitted(moved, y + 1e6, tol=8 * np.spacing(1e6))
        np.testing.assert_allclose(shifted - 1e6, fitted(X, y), atol=1e-5)

    def test_storage_changes_nothing(self, fitted):
        X, y = surface(41)
        X = X.round()
        X.flags.writeable = False
        forms = [X.astype(int), np.asfortranarray(X, np.float32), sparse.coo_array(X)]
        for form in [*forms, pd.DataFrame(X), X.repeat(2, axis=1)[:, ::2]]:
            np.testing.assert_allclose(fitted(form, y), fitted(X, y), atol=1e-8)


@pytest.mark.parametrize("kernel", ["gaussian", "matern(rank=5)", "polynomial"])
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
@pytest.mark.filterwarnings("error")
def test_degenerate_data_fits(loss, kernel):
    X, y = surface(13)
    model = Regressor(loss, kernel=kernel)
    np.testing.assert_allclose(model.fit(X, np.full(13, 3.0)).predict(X), 3)
    assert np.ptp(model.fit(np.ones((13, 2)), y).predict(X[:, :2])) < 1e-9
    assert np.isfinite(model.fit(X[:2], y[:2]).predict(X)).all()
    assert np.isfinite(model.fit(np.tile(X, 40)[:6], y[:6]).predict(np.tile(X, 40))).all()
    huge = Regressor(loss, kernel=kernel, lam=1e15).fit(X, y)
    assert np.ptp(huge.predict(X)) < 1e-9


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_separable_and_rare_classes_fit(loss):
    X = np.r_[np.random.default_rng(0).random((97, 2)), [[3, 3], [3.1, 3], [3, 3.1]]]
    y = np.arange(100) >= 97
    np.testing.assert_array_equal(Classifier(loss, kernel="gaussian").fit(X, y).predict(X), y)


def test_the_tuned_fit_ignores_units():
    X, y = surface(80)
    model = Regressor(kernel="gaussian", standardize=False)
    expected = model.fit(X, y).predict(X)
    moved = model.fit(1e-6 * X + 1, 1e8 * y).predict(1e-6 * X + 1)
    np.testing.assert_allclose(moved / 1e8, expected, atol=1e-5)


def test_a_row_is_predicted_whatever_the_others():
    X, y = surface(50)
    model = Regressor(kernel="matern(nu=0.5)").fit(X, y)
    together = model.predict(np.r_[X[:3], np.full((1, 3), 1e200)])
    alone = [model.predict(row[None])[0] for row in X[:3]]
    np.testing.assert_allclose(together, [*alone, model.intercept_], atol=1e-12)


def test_columns_of_a_frame_enter_their_own_terms():
    X, y = surface(60)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": list("uvw") * 20, "unused": X[:, 2]})
    model = Regressor(kernel="2*gaussian(a, bandwidth=1)*linear(b) + linear(g)", lam=0.01)
    b, g = ((v - v.mean(0)) / v.std(0) for v in (X[:, 1], np.tile(np.eye(3), (20, 1))))
    gram = 2 * gaussian_gram(X[:, :1], X[:, :1], 1) * np.outer(b, b) + g @ g.T
    dual, intercept = kernel_ridge(gram, y, 0.01)
    np.testing.assert_allclose(model.fit(frame, y).predict(frame), gram @ dual + intercept)
    np.testing.assert_array_equal(model.term_weights_, [2, 1])


def test_each_term_gets_its_own_bandwidth_and_weight():
    rng = np.random.default_rng(0)
    X = rng.random((200, 3))
    y = np.sin(25 * X[:, 0]) + X[:, 1] ** 2 + 0.1 * rng.standard_normal(200)
    model = Regressor(kernel="gaussian(0) + gaussian(1)").fit(X, y)
    fine, smooth = model.kernel_.atoms()
    assert fine.bandwidth < smooth.bandwidth / 2
    assert model.path_.score.min() < 0.015


def test_a_new_kernel_is_one_small_class():
    @atom
    class Cauchy(General):
        def gram(self, a, b):
            return 1 / (1 + ((a[:, None] - b) ** 2).sum(axis=2))

    X, y = surface(40)
    gram = Cauchy().gram(X, X)
    dual, intercept = kernel_ridge(gram, y, 0.01)
    model = Regressor(kernel=Cauchy(), lam=0.01, standardize=False).fit(X, y)
    np.testing.assert_allclose(model.predict(X), gram @ dual + intercept)


@pytest.mark.parametrize("loss", LOSSES)
def test_precomputed_equals_the_named_kernel(loss):
    (X, y), new = surface(50), surface(5, seed=1)[0]
    weights = np.arange(50) % 4
    named = Regressor(loss, kernel=GAUSSIAN, lam=0.01).fit(X, y, weights)
    given = Regressor(loss, kernel="precomputed", lam=0.01)
    given.fit(gaussian_gram(X, X, weights=weights), y, weights)
    predictions = given.predict(gaussian_gram(new, X, weights=weights))
    np.testing.assert_allclose(predictions, named.predict(new), atol=1e-6)


def test_scikit_learn_slices_a_precomputed_gram():
    X, y = surface(90, 2)
    model = Classifier("hinge", kernel="precomputed", lam=1e-3)
    assert cross_val_score(model, gaussian_gram(X, X), y > 0.5, cv=3).mean() > 0.7


@pytest.mark.parametrize("loss", LOSSES)
def test_a_gram_that_rounding_made_indefinite_fits(loss):
    X, y = surface(80, 1)
    gram = gaussian_gram(X, X)
    assert np.linalg.eigvalsh(gram.astype(np.float32).astype(float))[0] < -1e-8
    model = Regressor(loss, kernel="precomputed", lam=1e-3)
    expected = model.fit(gram, y).predict(gram)
    np.testing.assert_allclose(
        model.fit(gram.astype(np.float32), y).predict(gram), expected, atol=1e-3
    )


@pytest.mark.parametrize("kernel", ["precomputed", "precomputed(rank=5)"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (np.triu, "not symmetric"),
        (lambda gram: 1 - gram, "not positive semidefinite"),
        (np.negative, "not positive semidefinite"),
        (lambda gram: gram[:, :5], "square"),
        (lambda gram: np.where(gram < 0.1, np.nan, gram), "NaN"),
    ],
)
def test_an_invalid_gram_is_refused_with_the_cause(kernel, spoil, cause):
    X, y = surface(20)
    with pytest.raises(ValueError, match=cause):
        Regressor(kernel=kernel).fit(spoil(gaussian_gram(X, X)), y)


def shared_letters(a, b):
    return len(set(a) & set(b))


@pytest.mark.parametrize("options", [{}, {"rank": 20}])
def test_similarity_compares_any_objects(options):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), rng.integers(1, 7))) for _ in range(80)]
    y = np.array(["a" in word for word in words])
    model = Classifier("hinge", kernel=Similarity(shared_letters, **options)).fit(words, y)
    assert model.predict(["bad", "bed", "a", "h"]).tolist() == [True, False, True, False]
    gram = np.array([[shared_letters(a, b) for b in words] for a in words])
    given = Classifier("hinge", kernel="precomputed", lam=model.lam_).fit(gram, y)
    assert model.objective_ == pytest.approx(given.objective_, abs=1e-6)


@pytest.mark.parametrize(
    ("function", "cause"),
    [(lambda a, b: len(a), "not symmetric"), (lambda a, b: None, "finite number")],
)
def test_an_invalid_similarity_is_refused(function, cause):
    with pytest.raises(ValueError, match=cause):
        Regressor(kernel=Similarity(function)).fit(["a", "bb", "ccc"], [1, 2, 3])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"penalty": "ridge(weights=[1, 2, 3])"}, "speaks of coefficients"),
        ({"penalty": "ridge(lower=0)"}, "do not apply to a kernel"),
        ({"refit": True}, "refit"),
        ({"lam": 0.1, "cv": 3}, "nothing is tuned"),
        ({"kernel": "gaussian(rank=3) + linear(rank=4)"}, "share their landmarks"),
        ({"kernel": Gaussian(landmarks=[[0.0]])}, "not those of X"),
        ({"kernel": Gaussian(landmarks=[99])}, "Landmark 99"),
        ({"kernel": "polynomial(degree=20, constant=1e300)"}, "overflow"),
        ({"kernel": "polynomial(degree=20, constant=1e300, rank=5)"}, "overflow"),
    ],
)
def test_what_cannot_apply_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Regressor(**{"kernel": GAUSSIAN} | options).fit(*surface(20))


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian(0, rank=9) + 2*polynomial(1, 2)"])
def test_model_files_keep_predictions_and_errors(kernel, tmp_path):
    X, y = surface(40)
    model = Regressor(kernel=kernel).fit(X, y)
    hoerl.save(model, tmp_path / "m.hoerl")
    loaded = hoerl.load(tmp_path / "m.hoerl")
    expected = model.predict(X + 1, return_std=True)
    np.testing.assert_allclose(loaded.predict(X + 1, return_std=True), expected, rtol=1e-10)
    assert str(loaded.kernel_) == str(model.kernel_)


def test_command_line_fits_and_predicts(tmp_path, capsys):
    X, y = surface(60)
    data, file = str(tmp_path / "data.csv"), str(tmp_path / "m.hoerl")
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv(data, index=False)
    main(["fit", data, "--target", "y", "--kernel", "gaussian", "--output", file, "--json"])
    model = Regressor(kernel="gaussian").fit(X, y)
    assert json.loads(capsys.readouterr().out)["lam"] == pytest.approx(model.lam_)
    main(["predict", file, data])
    predictions = np.array(capsys.readouterr().out.split()[1:], dtype=float)
    np.testing.assert_allclose(predictions, model.predict(X), atol=1e-6)
