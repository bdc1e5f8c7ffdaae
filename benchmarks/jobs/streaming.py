"""Tuning on Parquet files that are streamed, against reading them once and the arithmetic alone."""

import json
import subprocess
import sys

import numpy as np

from benchmarks.clock import timed
from benchmarks.job import CORES, Job, hoerl_call, python_peer
from benchmarks.targets import at_most, faster

COLUMNS, FILE_ROWS = 100, 1_250_000  # 1 GB a file
MODELS = {
    "lasso": {"penalty": "lasso"},
    "additive": {"kernel": "spline(x0) + spline(x1) + spline(x2) + spline(x3)"},
}


def parquet_files(count):
    def data(scale):
        import pyarrow as pa
        from pyarrow import parquet

        n, rng = scale(FILE_ROWS, 500), np.random.default_rng(0)
        folder = scale.folder / f"rows-{n}"
        folder.mkdir()
        for number in range(count):
            X = rng.random((COLUMNS, n))
            y = np.sin(6 * X[:4]).sum(axis=0) + X[4:20].sum(axis=0) + rng.standard_normal(n)
            table = pa.table({f"x{j}": x for j, x in enumerate(X)} | {"y": y})
            path = folder / f"part-{number}.parquet"
            parquet.write_table(table, path, 125_000, use_dictionary=False)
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
        for path in sorted(folder.iterdir()):
            *columns, y = connection.read_parquet(str(path)).fetchnumpy().values()
            Regressor(**MODELS[model]).fit(np.array(columns).T, y)
    return {}


def job(model, gigabytes):
    return Job(
        name=f"streamed-{model}-{gigabytes}gb",
        title=f"`hoerl fit`, {model}, tuned, on {gigabytes} GB of Parquet "
        f"({gigabytes * FILE_ROWS:,} x {COLUMNS})",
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
