"""Compilation, threads, interruption and progress."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from support.linear import regression
from threadpoolctl import threadpool_info

from hoerl import Regressor
from hoerl.core import jit, parallel, progress

FITS = """
import numpy as np, scipy.sparse, hoerl
from numba.core import event
X = scipy.sparse.random_array((300, 900), density=0.01, rng=0, format="csc")
y = np.arange(300.0) % 7
with event.install_recorder("numba:compile") as compilations:
    for penalty in ("ridge", "lasso"):
        for data in (X, X[:, :9].toarray()):
            hoerl.Regressor(penalty=penalty, lam=0.01).fit(data, y)
print(len(compilations.buffer))
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_garbage_collection_as_it_was_even_when_it_fails(collecting):
    def doubled(value):
        return 2 * value

    doubled.__module__ = jit.__name__
    loop = numba.njit(doubled)
    (gc.enable if collecting else gc.disable)()
    try:
        assert loop(2) == 4
        with pytest.raises(numba.TypingError):
            loop(None)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_a_second_process_compiles_nothing():
    python(FITS)
    second = python(FITS)
    assert (second.stdout.strip(), second.stderr) == ("0", "")


def test_importing_hoerl_imports_nothing_slow():
    code = "import sys, hoerl; print({'numba', 'scipy', 'sklearn'} & sys.modules.keys())"
    assert python(code).stdout.strip() == "set()"


def test_concurrent_fits_agree_and_restore_blas():
    X, y = regression(50, 600)
    expected = Regressor(penalty="lasso").fit(X, y).coef_
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        fits = pool.map(lambda n: Regressor(penalty="lasso", n_jobs=n).fit(X, y), [1, 2, None])
        np.testing.assert_allclose([fit.coef_ for fit in fits], [expected] * 3, atol=1e-12)
    assert threadpool_info() == before


def test_any_thread_can_limit_blas():
    def counts():
        with parallel.using(1):
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as pool:
        assert counts() == pool.submit(counts).result() == {1}


def test_an_interruption_stops_the_other_threads():
    started, stopped = threading.Event(), threading.Event()

    def work(interrupts):
        if interrupts:
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(3000):
                parallel.checkpoint()
                stopped.wait(0.01)
        except KeyboardInterrupt:
            stopped.set()

    with parallel.using(2), pytest.raises(KeyboardInterrupt):
        parallel.thread_map(work, [True, False])
    assert stopped.is_set()


@pytest.mark.parametrize(
    ("option", "terminal", "delay", "shown"),
    [
        (True, False, 99, True),
        ("auto", True, 0, True),
        ("auto", True, 99, False),
        ("auto", False, 0, False),
        (False, True, 0, False),
    ],
)
def test_progress_shows_only_for_slow_watched_work(
    capsys, monkeypatch, option, terminal, delay, shown
):
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    Regressor(penalty="lasso", progress=option).fit(*regression(30, 3))
    out, err = capsys.readouterr()
    assert (out, "Fitting" in err) == ("", shown)
