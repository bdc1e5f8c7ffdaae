"""Each kind of hard input, against each model that it applies to."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.models import GAUSSIAN, MODELS, values

pytestmark = pytest.mark.filterwarnings("error")


def models(applies=lambda model: True):
    chosen = [pytest.param(model, id=name) for name, model in MODELS.items() if applies(model)]
    return pytest.mark.parametrize("model", chosen)


every = models()
multivariate = models(lambda model: model.width > 1)
supervised = models(lambda model: model.loss != "density")
classifiers = models(lambda model: model.classifies)


def assert_sound(fit, X):
    assert fit.gap_ <= 1e-6
    assert np.isfinite(values(fit, X)).all()


def assert_close(found, expected):
    """A gap of 1e-6 pins a fit down to about its square root."""
    assert_allclose(found, expected, rtol=0, atol=3e-3 * np.ptp(expected) + 1e-6 * abs(expected[0]))


def named(X):
    return pd.DataFrame(X, columns=["dose", "height", "weight"][: X.shape[1]])


@multivariate
def test_a_constant_column_changes_nothing(model):
    X, y = model.data()
    wider = np.column_stack([X, np.full(len(X), 0.1)])
    fit = model.fit(wider, y)
    assert_close(values(fit, wider), values(model.fit(X, y), X))
    assert not model.linear or not fit.coef_[..., -1].any()


@multivariate
def test_duplicated_and_collinear_columns(model):
    X, y = model.data()
    X = np.column_stack([X, X[:, 0], X[:, 0] - 2 * X[:, 1]])
    assert_sound(model.fit(X, y), X)


@multivariate
def test_columns_that_are_constant_or_equal_in_one_fold(model):
    X, y = model.data()
    folds = np.arange(len(X)) % 2
    X[folds == 0, 1], X[folds == 1, 2] = 3.0, X[folds == 1, 0]
    assert_sound(model.tuning.fit(X, y, cv=folds), X)


@multivariate
def test_one_column(model):
    X, y = model.data(width=1)
    assert_sound(model.fit(X, y), X)


@models(lambda model: model.loss in ("squared", "quantile", "density") or model.linear)
def test_two_rows(model):
    X, y = model.data(n=2)
    assert_sound(model.tuning.fit(X, [0, 1] if model.classifies else y), X)


@models(lambda model: model.width > 1 and model.option("kernel") != "additive")
def test_far_more_columns_than_rows(model):
    X, y = model.data(n=13, width=300)
    assert_sound(model.fit(X, y), X)


@models(lambda model: not model.classifies and model.loss not in ("cox", "density"))
def test_a_constant_response_is_its_own_fit(model):
    X, _ = model.data()
    fit = model.tuning.fit(X, np.full(len(X), 0.3), cv=2)
    assert_allclose(fit.predict(2 * X), 0.3, rtol=1e-6)


@every
def test_the_units_and_origin_of_columns_change_nothing(model):
    X, y = model.data()
    units = np.array([1e-9, 1e12, 1.0])[: model.width]
    moved = (X + np.array([1e8, 0, -1e9])[: model.width]) * units
    # A trend filter's lam is in the units of x, and so is a density.
    options = (
        {"lam": model.fixed["lam"] * units[0]} if model.option("order") and model.fixed else {}
    )
    shift = np.log(units).sum() if model.loss == "density" else 0
    found = values(model.fit(moved, y, **options), moved) + shift
    assert_close(found, values(model.fit(X, y), X))


@models(lambda model: model.loss in ("squared", "sqrt", "huber", "quantile"))
def test_tuning_follows_the_units_and_origin_of_y(model):
    X, y = model.data()
    expected = model.tuning.fit(X, y, cv=2).predict(X)
    for unit, origin in [(1e-10, 0), (1e6, 1e8)]:
        fit = model.tuning.fit(X, (y + origin) * unit, cv=2)
        assert_close(fit.predict(X) / unit - origin, expected)


@every
def test_any_container_gives_the_float64_answer_and_is_left_unchanged(model):
    X, y = model.data()
    X = np.round(3 * X) + 0.0
    expected = values(model.fit(X, y), X)
    frozen = X.copy()
    frozen.flags.writeable = y.flags.writeable = False
    strided = np.repeat(X, 2, axis=1)[::-1].copy()[::-1, ::2]
    forms = [X.astype(np.float32, order="F"), X.astype(np.int8), frozen, strided]
    for given in [*forms, sparse.csr_array(X), sparse.csc_matrix(X)]:
        assert_close(values(model.fit(given, y), given), expected)
        assert_array_equal(given.toarray() if sparse.issparse(given) else given, X)


@every
def test_booleans_are_zeros_and_ones(model):
    X, y = model.data()
    flags = X > 0.8
    assert_close(values(model.fit(flags, y), flags), values(model.fit(1.0 * flags, y), 1.0 * flags))


@every
def test_weights_drop_and_repeat_rows(model):
    model, (X, y) = model.counting, model.data()
    counts = np.arange(len(X)) % 4
    X[counts == 0] *= 1e6
    expected = model.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts, axis=0))
    kept = X[counts > 0]
    assert_close(values(model.fit(X, y, 1000 * counts), kept), values(expected, kept))


@every
def test_tuning_ignores_rows_without_weight_and_the_size_of_weights(model):
    X, y = model.data(n=70)
    weights, folds = np.arange(len(X)) % 5, np.arange(len(X)) % 2
    kept = weights > 0
    X[~kept] *= 1e6
    expected = model.tuning.fit(X[kept], y[kept], weights[kept], cv=folds[kept])
    found = model.tuning.fit(X, y, 1000 * weights, cv=folds)
    assert_close(values(found, X[kept]), values(expected, X[kept]))


@multivariate
def test_a_category_without_weight_was_never_seen(model):
    X, y = model.data()
    frame = named(X).assign(dose=np.where(X[:, 0] > 0, "high", "low"))
    frame.loc[:4, "dose"] = "dropped"
    found, expected = model.fit(frame, y, frame.index > 4), model.fit(frame[5:], y[5:])
    predictions = []
    for fit in (found, expected):
        with pytest.warns(UserWarning, match="'dose'.*'dropped'") as caught:
            predictions.append(values(fit, frame))
        assert len(caught) == 1
    assert_close(*predictions)


@models(lambda model: model.linear and model.option("penalty") in ("ridge", "lasso", "mcp"))
def test_unpenalized_columns_are_all_that_a_huge_lam_leaves(model):
    X, y = model.data()
    found = model.fit(X, y, penalty=f"{model.option('penalty')}(weights=[0, 1, 1])", lam=1e12)
    assert found.objective_ == pytest.approx(model.fit(X[:, :1], y, lam=0).objective_, rel=1e-5)
    assert_allclose(found.coef_[..., 1:], 0, atol=1e-9)


@models(lambda model: model.linear and model.loss == "squared" and model.option("lam"))
def test_a_lam_of_zero_is_least_squares(model):
    X, y = model.data()
    design = np.column_stack([X, np.ones(len(X))])
    assert_close(model.fit(X, y, lam=0).predict(X), design @ np.linalg.lstsq(design, y)[0])


@models(lambda model: model.option("lam") and model.loss != "density")
def test_a_huge_lam_leaves_the_free_functions(model):
    X, y = model.data()
    f = values(model.fit(X, y, lam=1e15), X)
    f = np.log(f) if model.loss in ("poisson", "gamma", "tweedie", "cox") else f
    lines = model.option("kernel") in ("spline", "additive") and model.option("penalty") == "ridge"
    free = np.column_stack([np.ones(len(X)), X])[:, : None if lines or model.width == 1 else 1]
    assert_allclose(free @ np.linalg.lstsq(free, f)[0], f, atol=1e-6)


@classifiers
def test_separable_classes_fit_or_are_named(model):
    X, _ = model.data()
    y = X[:, 0] > 0
    if model.option("kernel") in (None, GAUSSIAN):
        fit = model.fit(X, y, lam=1e-6)
        assert_sound(fit, X)
        assert_array_equal(fit.predict(X), y)
    if model.loss == "logistic" and model.option("kernel") != GAUSSIAN:
        with pytest.raises((ValueError, UserWarning), match="separa"):
            model.fit(X, y, lam=0 if model.linear else 0.1)


@classifiers
def test_one_positive_in_a_hundred(model):
    X, _ = model.data(n=200)
    assert_sound(model.fit(X, np.arange(200) % 100 == 7), X)


@models(lambda model: model.loss in ("poisson", "tweedie"))
def test_a_run_of_zero_counts(model):
    X, y = model.data(n=80)
    assert_sound(model.tuning.fit(X, y * (X[:, 0] > 0.3)), X)


@classifiers
def test_rare_classes_and_text_labels(model):
    X, y = model.data(n=60)
    labels = np.array(["no", "yes", "rare"])[np.where(np.arange(60) % 8, y, 2)]
    fit = model.tuning.fit(X, labels, cv=2)
    assert fit.classes_.tolist() == ["no", "rare", "yes"]
    scores = fit.predict_proba(X) if hasattr(fit, "predict_proba") else fit.decision_function(X)
    assert_array_equal(fit.predict(X), fit.classes_[scores.argmax(axis=1)])


@every
@pytest.mark.parametrize("distinct", [2, 3])
def test_tied_rows(model, distinct):
    X, y = model.data()
    X = np.digitize(X, [0.4, -0.4][: distinct - 1]).astype(float)
    assert_sound(model.fit(X, np.ceil(y)), X)


@models(lambda model: model.option("kernel") == GAUSSIAN)
def test_a_gram_matrix_may_be_singular_but_not_indefinite(model):
    X, y = model.data()
    gram, noise = X @ X.T, np.random.default_rng(0).standard_normal((len(X), len(X)))
    expected = values(model.fit(X, y, kernel=None, standardize=False), X)
    for given in (gram, gram + 1e-10 * (noise + noise.T)):
        assert_close(values(model.fit(given, y, kernel="precomputed"), given), expected)
    for given, fault in [(gram + noise + noise.T, "definite"), (gram + noise, "symmetric")]:
        with pytest.raises(ValueError, match=fault):
            model.fit(given, y, kernel="precomputed")


@every
def test_a_prediction_depends_on_its_own_row_alone(model):
    X, y = model.data()
    fit, new = model.fit(X, y), np.vstack([X[:3], 10 * X[:3], X[:1]])
    together = values(fit, new)
    assert np.isfinite(together).all()
    assert_allclose(np.concatenate([values(fit, row[None]) for row in new]), together, rtol=1e-9)


@multivariate
def test_columns_must_match_at_prediction(model):
    X, y = model.data()
    frame = named(X)
    fit = model.fit(frame, y)
    for given, fault in [
        (frame[frame.columns[::-1]], "same order"),
        (frame.drop(columns="height"), "height"),
        (frame.assign(extra=1.0), "extra"),
    ]:
        with pytest.raises(ValueError, match=fault):
            values(fit, given)


@models(lambda model: model.loss == "quantile")
def test_quantiles_never_cross(model):
    X, y = model.data()
    fit = model.fit(X, y, loss="quantile(tau=[0.4, 0.5, 0.6])")
    assert (np.diff(fit.predict(np.vstack([X, 30 * X])), axis=1) >= 0).all()


def spoilt(array, value):
    array = np.array(array, dtype=float)
    array[5:7] = value
    return array


@every
def test_bad_values_are_refused_by_column_and_row(model):
    X, y = model.data()
    ones, fit = np.ones(len(X)), model.fit(named(X), y)
    cases = [
        (named(spoilt(X, np.nan)), y, None, "'dose' contains NaN.* row 5.*Drop"),
        (sparse.csr_array(spoilt(X, np.inf)), y, None, "'x0' contains infinity in row 5"),
        (X, y, spoilt(ones, -1), "sample_weight is negative in row 5.*Use 0"),
        (X, y, spoilt(ones, np.nan), "sample_weight contains NaN.* row 5"),
        (X, y, 0 * ones, "at least one must be positive"),
        (X, y, ones[1:], "sample_weight.*46.*47 rows"),
    ]
    if model.loss != "density":
        cases += [
            (X, spoilt(y, np.nan), None, "y contains NaN.* row 5"),
            (X, y[1:], None, "46.*47"),
        ]
    if model.loss in ("poisson", "gamma", "tweedie"):
        cases.append((X, spoilt(y, -1), None, "row 5"))
    if model.classifies:
        cases += [(X, ones, None, "one class"), (X, y, y, "one class")]
    for *given, message in cases:
        with pytest.raises(ValueError, match=message):
            model.fit(*given)
    with pytest.raises(ValueError, match=r"'dose' contains NaN.* row 5"):
        values(fit, named(spoilt(X, np.nan)))


@every
def test_a_misspelling_gets_the_nearest_name(model):
    X, y = model.data()
    for option, given, nearest in [
        ("loss", "logistik" if model.classifies else "hubber", "logistic|huber"),
        ("penalty", "laso", "lasso"),
        ("kernel", "gausian", "gaussian"),
        ("kernel", "spline(doze)", "dose"),
        ("force", "doze", "dose"),
        ("rule", "1s", "1se"),
    ]:
        if option in model.estimator.get_params():
            with pytest.raises(ValueError, match=f"mean '({nearest})'"):
                model.fit(named(X), y, **{option: given})


@pytest.mark.parametrize(
    ("name", "shape", "options", "figure"),
    [
        ("kernel-ridge", (26_000, 30), {"kernel": "gaussian(bandwidth=1, rank=exact)"}, "25,000"),
        (
            "additive",
            (9000, 3),
            {"kernel": "spline(0, knots=4000) * spline(1, knots=4000)"},
            "limit",
        ),
        ("density", (47, 9), {}, "9 columns"),
    ],
)
def test_a_job_that_cannot_end_is_refused_with_the_figure(name, shape, options, figure):
    with pytest.raises(ValueError, match=figure):
        MODELS[name].fit(*MODELS[name].data(*shape), **options)
