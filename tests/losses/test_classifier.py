import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.losses import example

import hoerl
from hoerl import Classifier

LOSSES = ["logistic", "hinge", "squared_hinge", "exponential"]


@parametrize_with_checks(
    [Classifier(), Classifier(loss="squared_hinge", penalty="elastic_net", lam=[0.01])]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["logistic", "multinomial"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_agrees_with_scikit_learn(name, class_weight):
    X, y, _ = example(name)
    ours = Classifier(lam=0.1, standardize=False, class_weight=class_weight).fit(X, y)
    total = len(y) + 2 * np.sum(y == 0) * isinstance(class_weight, dict)
    theirs = LogisticRegression(C=10 / total, tol=1e-10, class_weight=class_weight).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("names", [[True, False], ["no", "yes"], ["c", "a", "b"], [7, -1, 3]])
def test_labels_come_back_as_given(loss, names):
    X, codes, _ = example("logistic" if len(names) == 2 else "multinomial")
    y = np.array(names)[codes]
    model = Classifier(loss, lam=1e-3).fit(X, pd.Series(y))
    assert model.classes_.tolist() == sorted(names)
    assert model.score(X, y) > 0.55
    assert hasattr(model, "predict_proba") == (loss != "hinge")
    if loss != "hinge":
        chances = model.predict_proba(30 * X)
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        np.testing.assert_array_equal(model.classes_[chances.argmax(1)], model.predict(30 * X))


def test_a_class_without_weight_is_dropped():
    X, y, _ = example("multinomial")
    weighted, dropped = Classifier(lam=0.1).fit(X, y, y != 1), Classifier(lam=0.1)
    np.testing.assert_allclose(weighted.coef_, dropped.fit(X[y != 1], y[y != 1]).coef_, atol=1e-8)
    assert weighted.classes_.tolist() == [0, 2]


def test_imputation_and_model_files(tmp_path):
    X, y, _ = example("multinomial")
    X[::7, 0] = np.nan
    model = Classifier(missing="impute", cv=3).fit(X, np.array(["a", "b", "c"])[y])
    hoerl.save(model, tmp_path / "m.hoerl")
    loaded = hoerl.load(tmp_path / "m.hoerl")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a"] * 4, {}, "only one class, 'a'"),
        (["a", "b", None, "a"], {}, "missing in row 2"),
        (["a", np.nan, "b", "a"], {}, "missing in row 1"),
        (pd.Series(["a", "b", "a", pd.NA], dtype="string"), {}, "missing in row 3"),
        (np.array(["a", 1, 1, "a"], dtype=object), {}, "mixes labels"),
        ([0, 1, 0.5, 1], {}, "0.5 in row 2"),
        ([0, 1, 0], {}, "X has 4 rows"),
        (["cat", "dog"] * 2, {"class_weight": {"dgo": 2}}, "Did you mean 'dog'"),
        ([0, 1, 0, 1], {"class_weight": {0: -1}}, ">= 0"),
        ([0, 1, 0, 1], {"class_weight": "even"}, "'balanced' or a dict"),
        ([0, 1, 0, 1], {"loss": "poisson"}, "Use it with Regressor"),
    ],
)
def test_mistakes_are_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        Classifier(lam=1, **options).fit(np.arange(4.0)[:, None], y)


def test_a_regressor_refuses_a_loss_for_classes():
    with pytest.raises(ValueError, match="Use it with Classifier"):
        hoerl.Regressor("logistic").fit(np.eye(4), [1, -1, 1, -1])
