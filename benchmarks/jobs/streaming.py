"""Tuning on Parquet files that are streamed, against reading them once and the arithmetic alone."""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.clock import timed
from benchmarks.job import CORES, Job, hoerl_call, python_peer
from benchmarks.targets import at_most, faster

COLUMNS, FILE_ROWS = 100, 1_250_000  # 1 GB a file
TERMS = 8  # of the additive model: enough that their columns, too, are streamed
MODELS = {
    "lasso": {"penalty": "lasso"},
    "additive": {"kernel": " + ".join(f"spline(x{j})" for j in range(TERMS))},
}


@functools.cache
def store():
    """A folder that the jobs share, and that lasts until the run ends."""
    return tempfile.TemporaryDirectory(prefix="hoerl-benchmark-")


@functools.cache
def parquet_file(n, number):
    """Each file has rows of its own: repeated noise is a signal, for which a basis would grow."""
    import pyarrow as pa
    from pyarrow import parquet

    path = Path(store().name) / f"rows-{n}-{number}.parquet"
    rng, names = np.random.default_rng(number), [*(f"x{j}" for j in range(COLUMNS)), "y"]
    schema = pa.schema(dict.fromkeys(names, pa.float64()))
    X = np.empty((COLUMNS, n // 10))
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for _ in range(10):
            rng.random(out=X)
            y = np.sin(6 * X[:4]).sum(axis=0) + X[4:20].sum(axis=0) + rng.standard_normal(n // 10)
            writer.write_table(pa.table([*X, y], schema=schema))
    return path


def parquet_files(count):
    def data(scale):
        folder = scale.folder / "rows"
        folder.mkdir()
        for number in range(count):
            path = parquet_file(scale(FILE_ROWS, 500), number)
            (folder / f"part-{number}.parquet").symlink_to(path)
        return {"folder": folder}

    return data


def command_line(folder, model):
    options = [word for name, value in MODELS[model].items() for word in (f"--{name}", value)]
    words = ["-m", "hoerl", "fit", f"{folder}/*.parquet", "--target", "y", "--json", *options]
    with timed():
        done = subprocess.run([sys.executable, *words], check=True, stdout=subprocess.PIPE)
    return {"rows": json.loads(done.stdout)["rows"]}


def read_and_compute(folder, model):
    """Read every file once, and fit each in memory: the same sums, over the same rows."""
    import duckdb

    from hoerl import Regressor

    with timed(), duckdb.connect(config={"threads": CORES}) as connection:
        for path in sorted(Path(folder).iterdir()):
            *columns, y = connection.read_parquet(str(path)).fetchnumpy().values()
            used = columns[:TERMS] if model == "additive" else columns
            Regressor(**MODELS[model]).fit(np.array(used).T, y)
    return {}


def job(model, gigabytes):
    return Job(
        name=f"streamed-{model}-{gigabytes}gb",
        title=f"`hoerl fit`, {model}, tuned, on {gigabytes} GB of Parquet "
        f"({gigabytes} files of {FILE_ROWS:,} x {COLUMNS})",
        data=parquet_files(gigabytes),
        hoerl=hoerl_call(command_line, model=model),
        peers=[
            python_peer(
                "one read + fits in memory", read_and_compute, environment="hoerl", model=model
            )
        ],
        targets=[faster(0.5), at_most("peak MB", 1500)],
    )


JOBS = [job("lasso", 2), job("lasso", 8), job("additive", 8)]
