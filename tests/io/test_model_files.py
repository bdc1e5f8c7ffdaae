import io
import json
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from support.command import facts, output, refusal
from support.kept_models import COMMANDS, FOLDER, TABLE, fitting_words

import hoerl
from hoerl.cli import training
from hoerl.io import model_file
from hoerl.kernels import Similarity

X = np.random.default_rng(0).normal(size=(30, 3))
Y = X @ [1.0, 0.0, -2.0] + np.sin(np.arange(30))
METHODS = ("predict", "predict_interval", "predict_proba", "decision_function", "score_samples")


def assert_same(one, other, rows):
    methods = [name for name in METHODS if hasattr(one, name)]
    for name in methods[:1] if getattr(one, "loss", None) == "cox" else methods:
        np.testing.assert_array_equal(getattr(one, name)(rows), getattr(other, name)(rows))
    assert str(one.summary()) == str(other.summary())


@pytest.mark.parametrize("kind", COMMANDS)
def test_every_kind_fits_saves_and_predicts_exactly(kind, tmp_path, monkeypatch):
    fitted = []
    monkeypatch.setattr(
        training, "present", lambda model, _, X, *y, **more: fitted.extend([model, X])
    )
    output(*fitting_words(kind), "--output", tmp_path / "m.hoerl")
    assert_same(fitted[0], hoerl.load(tmp_path / "m.hoerl"), fitted[1])
    found = facts("show", tmp_path / "m.hoerl")
    assert found.keys() >= {"lam", "intercept", "coef"}
    assert (found["rows"], found["gap"] <= 1e-6) == (80, True)


@pytest.mark.parametrize("kind", COMMANDS)
def test_files_of_format_1_still_predict(kind):
    kept = json.loads((FOLDER / "format-1" / "predictions.json").read_text())[kind]
    found = output("predict", FOLDER / "format-1" / f"{kind}.hoerl", TABLE).splitlines()[:6]
    tables = (pd.read_csv(io.StringIO("\n".join(lines))) for lines in (found, kept))
    pd.testing.assert_frame_equal(*tables, rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "rows", "y"),
    [
        (hoerl.Regressor(penalty="lasso", cv=KFold(3)), sparse.csr_array(X), Y),
        (hoerl.Regressor(penalty=hoerl.penalties.Ridge(lower=np.zeros(3)), lam=1), X, Y),
        (hoerl.Regressor(kernel="precomputed"), X @ X.T, Y),
        (hoerl.Regressor(kernel=hoerl.kernels.Spline(0) + hoerl.kernels.Linear(2)), X, Y),
        (hoerl.Classifier(lam=0.1, class_weight={True: 2}), X, Y > 0),
        (hoerl.Classifier(lam=0.1), X, np.where(Y > 0, "oui", "né").astype(object)),
    ],
    ids=range(6),
)
def test_models_from_python(model, rows, y, tmp_path):
    hoerl.save(model.fit(rows, y), tmp_path / "m")
    loaded = hoerl.load(tmp_path / "m")
    assert_same(model, loaded, rows)
    assert loaded.predict(rows).dtype == model.predict(rows).dtype
    if loaded.cv is None:
        assert_same(model, clone(loaded).fit(rows, y), rows)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "m.hoerl"
    hoerl.save(hoerl.Regressor().fit(X, Y), path)
    return path


def rewritten(path, folder, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("model.json"))
    change(manifest, members)
    with zipfile.ZipFile(folder / "other.hoerl", "w") as archive:
        for name, data in {"model.json": json.dumps(manifest), **members}.items():
            archive.writestr(name, data)
    return folder / "other.hoerl"


def test_a_linear_model_holds_no_training_value(good):
    with zipfile.ZipFile(good) as archive:
        stored = b"".join(map(archive.read, archive.namelist()))
    assert not any(value.tobytes() in stored for value in [*X.ravel(), *Y])


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, _: m.update(format=2), "Upgrade hoerl"),
        (lambda m, _: m.update(estimator="load"), "not an estimator"),
        (lambda m, _: m["fitted"].update(predict=1), "not fitted state"),
        (lambda m, _: m["fitted"]["fit_"].update(record="os.system"), "does not know"),
        (lambda m, _: m["fitted"].pop("fit_"), "holds no fit"),
        (lambda _, files: files.pop("arrays/0.npy"), "damaged"),
        (lambda _, files: files.update({"arrays/0.npy": npy([{}])}), "not a plain array"),
        (lambda _, files: files.update({"arrays/0.npy": npy(np.ones(99))[:200]}), "that it states"),
    ],
    ids=range(8),
)
def test_altered_files_are_refused(change, message, good, tmp_path):
    assert message in refusal("show", rewritten(good, tmp_path, change))


def test_other_files_are_refused(good, tmp_path, monkeypatch):
    (tmp_path / "m.pickle").write_bytes(pickle.dumps(hoerl.load(good)))
    assert "not a hoerl model" in refusal("show", tmp_path / "m.pickle")
    assert "No such file" in refusal("show", tmp_path / "absent")
    monkeypatch.setattr(model_file, "MAX_BYTES", 1000)
    assert "too large" in refusal("show", good)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_is_refused_or_harmless(good, share, mask):
    data = bytearray(good.read_bytes())
    place = int(share * len(data))
    data[place] ^= mask
    damaged = good.with_name("damaged")
    damaged.write_bytes(data if mask else data[:place])
    try:
        outcome = hoerl.load(damaged).predict(X).tolist()
    except ValueError as error:
        outcome = str(error).startswith(str(damaged))
    assert outcome in (True, hoerl.load(good).predict(X).tolist())


def test_a_failed_save_leaves_the_old_file(good, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    path = tmp_path / "m"
    path.write_text("old")
    with pytest.raises(NotFittedError):
        hoerl.save(hoerl.Regressor(), path)
    with pytest.raises(ValueError, match="holds no code"):
        hoerl.save(hoerl.Regressor(kernel=Similarity(np.dot), lam=1).fit(X, Y), path)
    monkeypatch.setattr(model_file.npy, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        hoerl.save(hoerl.load(good), path)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_loading_can_find_every_record():
    code = (
        "import hoerl, importlib; from hoerl.io import state; hoerl.Regressor\n"
        "for name in state._modules_with_records(): importlib.import_module(name)\n"
        "print(*state.Record.by_tag)"
    )
    found = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    sources = (path.read_text("utf-8") for path in Path(hoerl.__file__).parent.rglob("*.py"))
    declared = {tag for text in sources for tag in re.findall(r'tag="([\w.]+)"', text)}
    assert "origin" in declared
    assert declared <= set(found)
