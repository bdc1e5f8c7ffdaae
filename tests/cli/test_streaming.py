"""Sets of Parquet files give the same model and errors, whether they are held or streamed."""

import io
import socket

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from support.command import facts, output, refusal

import hoerl
from hoerl.cli import streaming
from hoerl.io import parquet, parts, source

DATA = "data/*.parquet"
CUTS = {"part-2": (0, 250), "part-3": (250, 250), "part-9": (250, 420), "part-10": (420, 900)}


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    rng, n = np.random.default_rng(0), 900
    frame = pd.DataFrame({"row": np.arange(n), "a": rng.normal(size=n), "b": rng.random(n)})
    frame["site"] = np.where(frame.row == 899, "late", rng.choice(["east", "west"], n))
    frame["when"] = pd.date_range("2024-01-01", periods=n, freq="7h", tz="Europe/Oslo")
    frame["due"] = frame.when.sample(frac=1, random_state=0).dt.strftime("%Y-%m-%d").to_numpy()
    frame["w"], frame["group"] = rng.integers(0, 3, n), rng.choice(list("pqr"), n)
    frame["y"] = frame.a + np.sin(6 * frame.b) + (frame.site == "east") + rng.normal(size=n)
    frame["sign"] = np.where(frame.y + rng.normal(size=n) > 0, "up", "down")
    write(frame)
    return frame


def write(frame):
    for name, (start, stop) in CUTS.items():
        piece = frame.iloc[start:stop]
        piece = piece.iloc[:, ::-1] if start == 420 else piece
        piece.to_parquet(f"data/{name}.parquet", index=False, row_group_size=70)


@pytest.fixture
def stream(monkeypatch):
    """Return a switch to a machine on which these files are too large to hold."""

    def shrink():
        monkeypatch.setattr(streaming, "LARGEST_HELD", 1000)
        monkeypatch.setattr(source.Source, "memory", lambda self: 1000)
        monkeypatch.setattr(parquet, "PART_BYTES", 40_000)
        monkeypatch.setattr(parquet, "_QUERY_CELLS", 1000)
        monkeypatch.setattr(parts, "PREVIEW_ROWS", 320)

    monkeypatch.setattr(parts, "_PREVIEW_PLACES", 2)
    return shrink


def assert_same_model(found, expected):
    assert "The rows were read in" in found["notes"][-1]
    for name in ("rows", "rows_dropped", "columns", "levels", "left_out"):
        assert found[name] == expected[name]
    for name in ("lam", "intercept", "coef", "score"):
        assert (found[name] or 0) == pytest.approx(expected[name] or 0, rel=1e-4, abs=1e-7)
    if expected["model"] != "Classifier":  # which takes df from a neighbouring Hessian
        assert found["df"] == pytest.approx(expected["df"], rel=1e-4)


def test_files_are_one_table_in_the_order_of_their_numbers(frame):
    output("fit", DATA, "-t", "y", "--features", "a,site,when", "--cv", "4", "-o", "m.hoerl")
    X = frame[["a", "site", "when"]]
    expected = hoerl.Regressor(cv=4).fit(X, frame.y).predict(X)
    found = pd.read_csv(io.StringIO(output("predict", "m.hoerl", "data", "--keep", "row")))
    np.testing.assert_allclose(found, np.column_stack([frame.row, expected]), rtol=1e-7)
    assert "is an input" in refusal("fit", DATA, "-t", "y", "-o", "data/part-9.parquet")
    assert "is an input" in refusal("predict", "m.hoerl", DATA, "-o", "data/part-10.parquet")


@pytest.mark.parametrize(
    "command",
    [
        "fit -t y --penalty lasso --drop sign",
        "fit -t y --weights w --cv group --offset a --drop sign",
        "fit -t sign --features a,site --lam 0.1,0.01 --cv 3 --class-weight up=2",
        "fit -t y --kernel spline(b,knots=8)+linear(a) --features a,b",
        "subset -t y --features a,b,w --cv 3",
    ],
)
def test_streaming_gives_the_same_model(command, frame, stream):
    name, *options = command.split()
    expected = facts(name, DATA, *options)
    stream()
    assert_same_model(facts(name, DATA, *options), expected)


def test_dropping_missing_values_while_streaming(frame, stream):
    frame.loc[250:419, "a"], frame.loc[880, "site"] = np.nan, None
    write(frame)
    words = "fit", DATA, "-t", "y", "--cv", "3", "--missing", "drop"
    expected = facts(*words)
    stream()
    assert_same_model(facts(*words, "--report", "r.html"), expected)
    assert expected["rows_dropped"] == 171


@pytest.mark.parametrize(
    ("column", "value", "options"),
    [
        ("a", np.inf, ""),
        ("a", np.nan, ""),
        ("site", "East", ""),
        ("due", "soon", ""),
        ("w", -1, "--weights w"),
        ("w", -1, "--weights w --missing drop"),
    ],
)
def test_a_late_fault_is_named_as_in_memory(column, value, options, frame, stream):
    frame.loc[[850, 860], column] = value
    frame.loc[840, "b"] = np.nan if "drop" in options else 0.5
    write(frame)
    words = "fit", DATA, "-t", "y", *options.split()
    expected = refusal(*words)
    assert "row 431 of data/part-10.parquet" in expected.replace("\\", "/")
    stream()
    assert refusal(*words).split("Give")[0].split("Correct")[0] in expected


def test_identifiers_are_judged_on_all_rows(frame, stream):
    twice = frame.row % 360  # repeats nowhere in the first and last rows together
    counters = {"row": np.random.default_rng(1).permutation(900), "number": frame.row**2}
    keys = {
        "shop_id": twice,
        "shop": twice.map("shop {}".format),
        "tag": frame.row.map("#{}".format),
    }
    write(frame[["a", "y"]].assign(**counters, **keys, lot_id=frame.row + (frame.row == 500) / 2))
    words = "fit", DATA, "-t", "y", "--lam", "1,0.1", "--cv", "2"
    expected = facts(*words)
    assert list(expected["left_out"]) == ["row", "tag"]
    stream()
    assert_same_model(facts(*words), expected)


@pytest.mark.parametrize("by", ["label", "sums"])
def test_a_row_of_totals_is_refused(by, frame, stream):
    frame = frame[["a", "b", "site", "y"]].copy()
    if by == "label":
        frame.loc[899, "site"] = "Total"
    else:
        frame.loc[899, ["a", "b", "y"]] = frame[["a", "b", "y"]][:899].sum()
    write(frame)
    expected = refusal("fit", DATA, "-t", "y")
    assert "row of totals" in expected
    stream()
    assert refusal("fit", DATA, "-t", "y") == expected


@pytest.mark.parametrize(
    ("usual", "middle", "message"),
    [("none", "2.5", "mostly holds numbers"), ("2024-01-13", "13/01/2024", "--date-order")],
)
def test_what_the_sample_missed_is_refused(usual, middle, message, frame, stream):
    write(frame.assign(due=np.where(frame.row.between(200, 700), middle, usual)))
    stream()
    assert message in refusal("fit", DATA, "-t", "y")


def test_a_late_na_among_codes_is_not_dropped(frame, stream):
    write(frame.assign(site=np.where(frame.row > 800, "NA", np.where(frame.a > 0, "DE", "FR"))))
    stream()
    assert "'NA' could be a code" in refusal("fit", DATA, "-t", "y", "--missing", "drop")


def test_a_column_that_is_almost_empty_is_not_called_empty(frame, stream):
    write(frame.assign(rare=frame.a.where(frame.row == 600)))
    stream()
    assert "'rare' is missing in nearly every row" in refusal("fit", DATA, "-t", "y")


def test_what_cannot_be_streamed_is_held_if_it_fits(frame, stream, monkeypatch):
    words = "fit", DATA, "-t", "y", "--missing", "impute", "--lam", "1"
    monkeypatch.setattr(streaming, "LARGEST_HELD", 1000)
    assert facts(*words)["notes"] == []
    stream()
    assert "cannot be streamed: imputing" in refusal(*words)


def test_files_must_agree(frame, tmp_path):
    frame.assign(a="text").to_parquet("data/z.parquet")
    assert "'a' is text in data" in refusal("fit", DATA, "-t", "y")
    frame.drop(columns="b").to_parquet("data/z.parquet")
    assert "'b' is absent in data" in refusal("fit", DATA, "-t", "y")
    (tmp_path / "data/z.parquet").write_text("a,y\n1,2\n")
    assert "is not Parquet" in refusal("fit", DATA, "-t", "y")
    assert "There is no file" in refusal("fit", "data/*.pq", "-t", "y")


def test_a_cluster_gives_the_same_model_and_errors(frame):
    # The two indicators of sign are collinear, so with them the lasso has no unique solution.
    words = "fit", DATA, "-t", "y", "--penalty", "lasso", "--drop", "sign"
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = *words, "--scheduler", cluster.scheduler_address
        assert_same_model(facts(*remote), facts(*words))
        assert "on a cluster" in refusal(*remote, "--loss", "quantile")
        write(frame.assign(a=frame.a.mask(frame.row == 300)))
        assert "1 missing value (1 in 'a'), the first on row 51 of" in refusal(*remote)


def test_a_scheduler_that_does_not_answer(frame):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert address in refusal("fit", DATA, "-t", "y", "--scheduler", address)
