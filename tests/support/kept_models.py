"""One model of each kind, and the script that saves them in the current file format.

In tests/, run ``python -m support.kept_models`` once for each new format. Keep the earlier files.
"""

import contextlib
import json
import shlex
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent.parent / "io" / "models"
TABLE = FOLDER / "table.csv"
_ALL = "--features a,b,site,day"
_CURVE = "--features t1,t2,t3,t4,t5"
COMMANDS = {
    "ridge": f"fit -t y {_ALL} --weights count",
    "lasso": "fit -t y --features a,gappy,site --penalty lasso --missing impute --cv 3",
    "responses": f"fit -t y,count {_ALL} --penalty group_lasso --cv 3",
    "relaxed": f"fit -t y {_ALL} --penalty lasso --refit relax --cv 3",
    "scad": f"fit -t y {_ALL} --penalty scad --tuning bic",
    "sqrt": f"fit -t y {_ALL} --loss sqrt --penalty lasso --tuning pivotal",
    "huber": f"fit -t y {_ALL} --loss huber --lam 0.1",
    "poisson": "fit -t count --features a,site --loss poisson --offset b --lam 1,0.1 --cv 3",
    "quantiles": f"fit -t y {_ALL} --loss quantile(tau=[0.2,0.8]) --lam 1,0.1 --cv 3",
    "cox": f"fit -t count --event event {_ALL} --lam 1,0.1 --cv 3",
    "logistic": f"fit -t event {_ALL} --loss logistic --penalty lasso --lam 0.1,0.01 --cv 3",
    "multinomial": "fit -t site --features a,y --lam 1,0.1 --cv 3",
    "kernel": "fit -t y --features a,b --kernel gaussian(bandwidth=1)",
    "landmarks": f"fit -t y {_ALL} --kernel matern(bandwidth=2,rank=10) --lam 0.01",
    "svm": "fit -t event --features a,b --loss hinge --kernel gaussian(bandwidth=1) --lam 0.1",
    "spline": "fit -t y --features a --kernel spline(a)",
    "additive": f"fit -t y {_ALL} --kernel spline(day)+periodic(a,period=1)+factor(site)+linear(b)",
    "products": f"fit -t y {_ALL} --kernel spline(a,knots=4)*spline(b,knots=4)"
    "+factor(site)*spline(day,knots=4)",
    "functional": f"fit -t y {_CURVE} --kernel functional",
    "subset": f"subset -t y {_ALL} --cv 3",
    "dantzig": f"dantzig -t y {_ALL} --lam 0.3,0.1 --cv 3",
    "trend": "trend -t y --x day --lam 0.05,0.03 --cv 3",
    "density": "density --columns y",
    "joint_density": "density --columns a,y --kernel spline(a,knots=4)*spline(y,knots=4)",
}


def fitting_words(kind):
    command, *options = shlex.split(COMMANDS[kind])
    return [command, str(TABLE), *options]


def _write_table():
    import pandas as pd

    rng, n = np.random.default_rng(0), 80
    table = pd.DataFrame(rng.random((n, 7)), columns=["a", "b", "t1", "t2", "t3", "t4", "t5"])
    table["site"] = rng.choice(["east", "north", "west"], n)
    table["day"] = pd.date_range("2024-01-01", periods=n)
    table["gappy"] = table.b.mask(rng.random(n) < 0.1)
    table["y"] = np.sin(5 * table.a) + table.b + (table.site == "east") + rng.normal(0, 0.3, n)
    table["count"] = 1 + rng.poisson(np.exp(1 + table.a))
    table["event"] = (rng.random(n) < table.a).astype(int)
    table.to_csv(TABLE, index=False, float_format="%.3f")


def main():
    from support.command import output

    from hoerl.io.model_file import FORMAT

    (FOLDER / f"format-{FORMAT}").mkdir(parents=True, exist_ok=True)
    if not TABLE.exists():
        _write_table()
    predictions = {}
    with contextlib.chdir(FOLDER):  # the files record their command, so it names no other folder
        for kind in COMMANDS:
            print(kind, file=sys.stderr)
            command, _, *options = fitting_words(kind)
            path = f"format-{FORMAT}/{kind}.hoerl"
            output(command, TABLE.name, *options, "--output", path)
            predictions[kind] = output("predict", path, TABLE.name).splitlines()[:6]
        Path(f"format-{FORMAT}/predictions.json").write_text(json.dumps(predictions, indent=1))


if __name__ == "__main__":
    main()
