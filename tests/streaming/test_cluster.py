"""Fits on a cluster of worker processes on loopback."""

import os
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

from hoerl import Classifier, DensityEstimator, Regressor

rng = np.random.default_rng(1)
X = rng.standard_normal((3000, 4))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * rng.standard_normal(len(X))


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (Regressor(), Y, "predict"),
        (Regressor(penalty="lasso"), Y, "predict"),
        (Regressor(kernel="additive"), Y, "predict"),
        (Regressor(kernel="gaussian(bandwidth=2, rank=40)"), Y, "predict"),
        (Classifier(penalty="lasso", lam=[0.1, 0.01], cv=3), Y > 0, "decision_function"),
        (DensityEstimator(kernel="spline(0) + spline(1)"), Y, "score_samples"),
    ],
)
def test_cluster_equals_memory(model, y, method):
    lazy = da.from_array(X, chunks=(700, 4))
    expected = getattr(clone(model).fit(X, y), method)(X)
    found = getattr(clone(model).fit(lazy, da.from_array(y, chunks=700)), method)(lazy)
    assert_allclose(found.compute(), expected, atol=2e-3)


def test_a_worker_may_die(tmp_path):
    marker = str(tmp_path / "died")

    def read(block, block_id=None):
        if block_id[0] == 3 and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)  # the worker ends itself, in the middle of a pass
        return block

    lazy = da.from_array(X, chunks=(500, 4)).map_blocks(read, meta=X[:0])
    found = Regressor(penalty="lasso").fit(lazy, da.from_array(Y, chunks=500))
    assert Path(marker).exists()
    assert_allclose(found.path_.score, Regressor(penalty="lasso").fit(X, Y).path_.score, rtol=1e-9)


def test_a_bad_value_gives_the_usual_error():
    bad = X.copy()
    bad[2222, 1] = np.inf
    with pytest.raises(ValueError, match="'x1' contains infinity in row 2222,"):
        Regressor().fit(da.from_array(bad, chunks=(500, 4)), Y)
