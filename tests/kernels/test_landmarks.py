import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from hoerl.design.columns import Table
from hoerl.design.dense import DenseDesign
from hoerl.design.landmarks import landmark_features
from hoerl.design.rows import Block, MemoryRows
from hoerl.design.subsample import subsample
from hoerl.kernels import Gaussian, Linear


def rows_of(X, y=None):
    table = Table.of(X)
    return MemoryRows(Block.of(table, np.zeros((table.shape[0], 1)) if y is None else y))


def features_of(kernel, X, rank):
    rows = rows_of(X)
    table = rows.whole().design
    return landmark_features(kernel, rows, table.columns, rank=rank, standardize=True), table


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_full_rank_features_reproduce_the_gram_matrix(wrap):
    X = np.random.default_rng(0).normal(size=(150, 3)) * [1, 10, 100] + 50
    features, table = features_of(2 * Gaussian(0, 1, bandwidth=1) * Linear(2), wrap(X), 150)
    Z, F = scale(X), features.transform(table)
    gram = 2 * rbf_kernel(Z[:, :2], gamma=0.5) * np.outer(Z[:, 2], Z[:, 2])
    np.testing.assert_allclose(F @ F.T, gram, atol=1e-8)
    assert features.left_out == 0


def test_left_out_is_the_missing_share_of_the_trace():
    X = np.random.default_rng(1).normal(size=(9000, 4))
    features, table = features_of(Gaussian(bandwidth=1), X, 60)
    missing = 1 - np.mean(np.sum(features.transform(table) ** 2, axis=1))
    assert features.rank == 60
    assert features.left_out == pytest.approx(missing, rel=0.1)


@pytest.mark.parametrize("bandwidth", [0.1, 0.7, 2])
def test_rounding_changes_no_landmark(bandwidth):
    X = np.random.default_rng(1).normal(size=(300, 4))
    first, *others = (
        features_of(Gaussian(bandwidth=bandwidth), X * unit + 5, 40)[0] for unit in (1, 3, 0.7, 11)
    )
    for other in others:
        np.testing.assert_array_equal(other.index, first.index)


def test_a_level_of_one_row_gets_a_landmark():
    n = 40_000
    frame = pd.DataFrame({"g": np.where(np.arange(n) % 2, "a", "b").astype(object)})
    frame.loc[[11, 222, 3333], "g"] = ["c", "d", "e"]
    assert features_of(Linear(), frame, 20)[0].rank == 4


def test_streamed_operations_equal_those_of_the_matrix():
    rng = np.random.default_rng(2)
    features, table = features_of(Gaussian(bandwidth=1), rng.normal(size=(3000, 5)), 40)
    streamed, stored = features.design(table), DenseDesign(features.transform(table))
    y, w, coef = rng.normal(size=(3000, 2)), rng.random(3000), rng.normal(size=(40, 2))
    np.testing.assert_allclose(streamed.times(coef), stored.times(coef), atol=1e-10)
    np.testing.assert_allclose(streamed.transpose_times(y), stored.transpose_times(y), atol=1e-9)
    ours, theirs = streamed.moments(y, w), stored.moments(y, w)
    np.testing.assert_allclose(ours.scatter, theirs.scatter, atol=1e-8)
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-12)


def test_a_subsample_keeps_rare_classes_at_their_true_weight():
    y = np.where(np.arange(50_000) % 2500, -1.0, 1.0)[:, None]
    block = subsample(rows_of(np.zeros((50_000, 1)), y), 1000, 0, least_per_class=50)
    assert np.count_nonzero(block.y > 0) == 20
    assert np.average(block.y[:, 0] > 0, weights=block.weights) == pytest.approx(4e-4, rel=0.15)
