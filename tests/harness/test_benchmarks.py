"""The benchmark harness must report what happened. No peer is installed for these tests."""

import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet
from support.contenders import echo

from benchmarks import environments, exchange, jobs, page, result, runner, sweep
from benchmarks.job import Job, hoerl_call, python_peer, tolerances
from benchmarks.quality import elastic_net_gap
from benchmarks.result import Result
from benchmarks.targets import CERTIFIED, Reading, faster, no_worse

JOB = Job(
    name="echo",
    title="Echo",
    data=lambda scale: {"x": np.zeros(scale(9, 3))},
    hoerl=hoerl_call(echo),
    quality=lambda data, output: {"gap": np.max(output["x"] - data["x"])},
    targets=[faster(2), CERTIFIED],
)


@pytest.fixture
def measure(monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath / "tests"))

    def run(job=JOB, **options):
        peer = python_peer("peer", echo, environment="hoerl", **options)
        return list(runner.measure(job, [peer], tiny=False))

    return run


def test_a_peer_is_tightened_until_it_reaches_the_gap(measure):
    default, tightened = measure(tighten=tolerances("tol", 5))
    assert (default.superseded, default.figures["gap"]) == (True, 5e-4)
    assert (tightened.superseded, tightened.setting) == (False, "tol=1e-06")


def test_a_failure_is_shown(measure, capsys):
    (reading,) = measure(fault="raise")
    assert reading.error
    assert "broken peer" in capsys.readouterr().err


def test_a_contender_is_stopped_at_the_limit(measure):
    (reading,) = measure(replace(JOB, limit=3), fault="hang")
    assert reading.stopped or reading.error == "never started"


def test_values_keep_their_dtype_and_order(tmp_path):
    X = np.arange(6, dtype=np.float32).reshape(2, 3)
    values = {"c": X, "f": np.asfortranarray(X), "s": sparse.csr_array(X), "n": np.float64(2)}
    exchange.write(tmp_path, values)
    back = exchange.read(tmp_path)
    for matrix in back["c"], back["f"], back["s"].toarray():
        np.testing.assert_array_equal(matrix, X, strict=True)
    assert (back["c"].flags.c_contiguous, back["f"].flags.f_contiguous, back["n"]) == (1, 1, 2)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3, 0.0])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_gap_vanishes_at_the_optimum_and_bounds_the_excess_elsewhere(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 6)) * np.arange(1, 7) + 3
    y, sd = X[:, 0] + rng.standard_normal(40), X.std(0)
    fit = ElasticNet(0.1, l1_ratio=l1_ratio, tol=1e-13).fit(X / sd, y)

    def objective(b):
        penalty = l1_ratio * np.abs(b).sum() + (1 - l1_ratio) * (b @ b) / 2
        return np.mean((y - X / sd @ b - fit.intercept_) ** 2) / 2 + 0.1 * penalty

    def gap(b):
        return elastic_net_gap(X, y, 0.1, b / sd, fit.intercept_, l1_ratio)

    wrong = fit.coef_ + 0.01
    assert gap(fit.coef_) < 1e-6
    assert gap(wrong) >= (objective(wrong) - objective(fit.coef_)) / (y.var() / 2) > 1e-4


def test_the_page_states_misses_and_stale_comparisons(tmp_path, monkeypatch):
    monkeypatch.setattr(result, "FOLDER", tmp_path)
    monkeypatch.setattr(page, "DOCS", tmp_path)
    peers = [
        Reading("loose", {"seconds": 0.1}, superseded=True),
        Reading("broken", error="exit status 1"),
        Reading("tight", {"seconds": 3.0}),
    ]
    Result(Reading("hoerl", {"seconds": 1.0, "gap": 0.0}), peers, {}).save("win")
    Result(Reading("hoerl", {"seconds": 2.0, "gap": np.nan}), peers, {}, False).save("miss")
    page.write({"area": [replace(JOB, name=name) for name in ("win", "miss", "unrun")]})
    text = (tmp_path / "benchmarks.md").read_text(encoding="utf-8")
    assert "| tight: 3 s | 3x | 2x; gap ≤ 1e-06 | met |" in text
    assert "| 1.5x (not side by side) | 2x; gap ≤ 1e-06 | **missed: 2x; gap ≤ 1e-06** |" in text
    assert "- `unrun`: Echo" in text
    assert (tmp_path / "benchmarks.svg").exists()


def test_a_target_without_a_peer_is_not_met():
    assert no_worse("gap").met(Reading("hoerl", {"gap": 0.0}), []) is None


def test_job_names_are_unique():
    names = [job.name for area in jobs.by_area().values() for job in area]
    assert len(names) == len(set(names))


def test_job_modules_import_only_what_every_peer_has():
    script = "import sys, benchmarks.jobs as j; j.by_area(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=environments.HERE.parent)
    assert not {"hoerl", "numba", "pandas", "psutil", "sklearn"} & set(loaded.decode().split())


def test_the_sweep_times_each_interface(capsys, tmp_path):
    model = next(model for model in sweep.models() if model.name == "squared-lasso-40")
    sweep.sweep(model, ["small"], sweep.HEADINGS, itertools.count().__next__, tmp_path)
    name, rows, *seconds, gap = capsys.readouterr().out.split()
    assert (name, rows, seconds) == ("squared-lasso-40", "100", ["1.000"] * 5)
    assert float(gap) <= 1e-6
