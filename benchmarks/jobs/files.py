"""From a file on disk to a tuned model, each contender in a new process."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.clock import timed
from benchmarks.data import correlated, fold_labels, signal
from benchmarks.job import CORES, Job, hoerl_call, python_peer
from benchmarks.quality import held_out_error
from benchmarks.targets import at_most, faster, no_worse

COLUMNS, TEST_ROWS = 100, 10_000
COPIES = 10  # of the rows: they are as slow to read as new ones, and far quicker to write

PANDAS = """
import json, sys
import pandas
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import StandardScaler

path, engine, cores = sys.argv[1:]
table = pandas.read_csv(path, engine=engine)
y, folds = table.pop("y"), PredefinedSplit(table.pop("fold"))
scaler = StandardScaler()
model = LassoCV(cv=folds, eps=1e-4, n_jobs=int(cores)).fit(scaler.fit_transform(table), y)
coef = model.coef_ / scaler.scale_
intercept = model.intercept_ - scaler.mean_ @ coef
print(json.dumps({"intercept": intercept, "coef": dict(zip(table, coef))}))
"""


PREDICT = """
import pickle, sys
library, model, path, output = sys.argv[1:]
frames = __import__(library)
with open(model, "rb") as file:
    model = pickle.load(file)
names = [f"x{j}" for j in range(model.n_features_in_)]
found = frames.DataFrame({"prediction": model.predict(frames.read_csv(path)[names].to_numpy())})
found.write_csv(output) if library == "polars" else found.to_csv(output, index=False)
"""


def table_on_disk(scale):
    import duckdb

    rng = np.random.default_rng(0)
    n = scale(105_000, 100)
    X = correlated(rng, n + TEST_ROWS, COLUMNS, 0.5)
    y = signal(rng, X, 20) + rng.standard_normal(len(X))
    table = {f"x{j}": X[:n, j].round(6) for j in range(COLUMNS)}
    table |= {"y": y[:n].round(6), "fold": fold_labels(rng, n)}
    path = scale.folder / f"table-{n}.csv"
    with duckdb.connect() as connection:
        connection.register("rows", table).table("rows").write_csv(str(path))
    _, _, rows = path.read_bytes().partition(b"\n")
    with path.open("ab") as file:
        file.writelines([rows] * (COPIES - 1))
    return {"path": path, "X_test": X[n:].copy(), "y_test": y[n:]}


def predictions_of(arguments, X_test):
    with timed():
        done = subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.PIPE)
    model = json.loads(done.stdout)
    return {"prediction": model["intercept"] + X_test @ list(model["coef"].values())}


def command_line(path, X_test):
    options = ["--target", "y", "--penalty", "lasso", "--cv", "fold", "--json"]
    return predictions_of(["-m", "hoerl", "fit", path, *options], X_test)


def pandas_lasso(path, X_test, engine):
    return predictions_of(["-c", PANDAS, path, engine, str(CORES)], X_test)


def table_and_models(scale):
    from sklearn.linear_model import Ridge

    import hoerl

    data = table_on_disk(scale)
    X, y = data["X_test"], data["y_test"]
    hoerl.save(hoerl.Regressor(lam=0.01).fit(X, y), scale.folder / "ridge.hoerl")
    (scale.folder / "ridge.pickle").write_bytes(pickle.dumps(Ridge().fit(X, y)))
    return {"path": data["path"]}


def written_by(*arguments):
    with timed():
        subprocess.run([sys.executable, *arguments], check=True)
    return {}


def command_line_predicts(path):
    model, output = (Path(path).with_name(name) for name in ("ridge.hoerl", "hoerl.csv"))
    return written_by("-m", "hoerl", "predict", model, path, "--output", output)


def frame_predicts(path, library):
    model, output = (Path(path).with_name(name) for name in ("ridge.pickle", f"{library}.csv"))
    return written_by("-c", PREDICT, library, model, path, output)


JOBS = [
    Job(
        name="csv",
        title="`hoerl fit`, lasso, 10-fold, from a 1 GB CSV (105,000 x 100, ten times over)",
        data=table_on_disk,
        hoerl=hoerl_call(command_line),
        peers=[
            python_peer("pandas + LassoCV", pandas_lasso, engine="c"),
            python_peer("pandas (pyarrow) + LassoCV", pandas_lasso, engine="pyarrow"),
        ],
        quality=held_out_error,
        targets=[faster(3), no_worse("test error")],
    ),
    Job(
        name="csv-predict",
        title="`hoerl predict`, ridge, from a 1 GB CSV to another",
        data=table_and_models,
        hoerl=hoerl_call(command_line_predicts),
        peers=[
            python_peer(
                f"{name} + Ridge", frame_predicts, environment="hoerl", library=name.lower()
            )
            for name in ("pandas", "Polars")
        ],
        targets=[faster(2), at_most("peak MB", 1000)],
    ),
]
