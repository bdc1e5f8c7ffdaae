"""Fits that share a process or an installation, and fits that are interrupted."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from support.models import MODELS, values

import hoerl
from hoerl.core import progress, waiting

FITS = """
import multiprocessing, numpy as np, hoerl

def fit(n_jobs):
    X = np.random.default_rng(0).standard_normal((2000, 150))
    return hoerl.TrendFilter(0, 0.01, n_jobs=n_jobs).fit(X[:, 0], X[:, 1]).objective_ + (
        hoerl.Regressor(cv=3, n_jobs=n_jobs).fit(X[:, 1:], X[:, 0]).objective_
    )
"""


def tuned_values(model):
    X, y = model.data()
    return values(model.tuning.fit(X, y, cv=2), X)


def test_threads_that_fit_at_once_agree_with_one_thread():
    models = list(MODELS.values())
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(tuned_values, [model for model in models for _ in range(2)]))
    expected = np.repeat([tuned_values(model) for model in models], 2, axis=0)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_reaches_another_process_or_a_file_whole(name, tmp_path):
    X, y = MODELS[name].data()
    fit = MODELS[name].fit(X, y)
    hoerl.save(fit, tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(fit)), hoerl.load(tmp_path / "model")):
        assert_allclose(values(copy, 2 * X), values(fit, 2 * X), rtol=1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_processes_forked_after_a_threaded_fit_agree_with_it():
    code = FITS + (
        "first = fit(2)\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool:\n"
        "    print(np.allclose(pool.map(fit, [1, 2, None]), first))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=300) == "True\n"


def test_an_installation_with_nowhere_to_write_still_fits(tmp_path):
    package = tmp_path / "hoerl"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hoerl.__file__).parent, package, ignore=ignore)
    # A file in the place of each cache stops even the superuser, as permissions would not.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), package / "__pycache__")
    before = sorted(tmp_path.rglob("*"))
    code = FITS + "print(fit(1) > 0, hoerl.__path__[0])"
    command, environment = [sys.executable, "-c", code], os.environ | nowhere
    printed = subprocess.check_output(command, text=True, cwd=tmp_path, env=environment)
    assert printed == f"True {package}\n"
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", MODELS)
def test_ctrl_c_leaves_the_earlier_fit_and_no_thread(name, monkeypatch):
    model = MODELS[name]
    X, y = model.data()
    fit = clone(model.estimator).set_params(**model.fixed).fit(X, y)
    expected, threads = values(fit, X), threading.active_count()
    fit.set_params(**dict.fromkeys(model.fixed, "auto"), cv=2, n_jobs=2)
    monkeypatch.setattr(progress, "advance", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        fit.fit(*model.data(seed=1))
    assert_allclose(values(fit, X), expected, rtol=0)
    assert threading.active_count() == threads


@pytest.mark.parametrize(("solver", "factorization"), [("auto", "eigh"), ("svd", "svd")])
def test_ctrl_c_does_not_wait_for_a_long_factorization(solver, factorization, monkeypatch):
    ridge, real = MODELS["ridge"].tuning, getattr(np.linalg, factorization)
    X, y = ridge.data()
    expected, released, ended = ridge.fit(X, y).coef_, threading.Event(), threading.Event()
    monkeypatch.setattr(waiting, "_BRIEF", 1)
    assert_allclose(ridge.fit(X, y, solver=solver).coef_, expected)

    def lingering(matrix, **options):
        if matrix.size:
            assert threading.current_thread() is not threading.main_thread()
            signal.raise_signal(signal.SIGINT)
            released.wait(30)
            ended.set()
        return real(matrix, **options)

    monkeypatch.setattr(np.linalg, factorization, lingering)
    with pytest.raises(KeyboardInterrupt):
        ridge.fit(X, y, solver=solver)
    assert not ended.is_set()
    released.set()
