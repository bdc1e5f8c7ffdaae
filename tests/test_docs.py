"""The examples in the manual run."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hoerl
from hoerl.penalties import Generalized, chain_differences

ROOT = Path(__file__).parent.parent
BLOCKS = {
    page: re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}


@pytest.mark.parametrize("page", [page for page in BLOCKS if BLOCKS[page]], ids=lambda p: p.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "example"}
    for block in BLOCKS[page]:
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 2


CALLS = re.findall(r"^\| [^|]+ \| `(.+?)` \|", (ROOT / "docs/index.md").read_text("utf-8"), re.M)


@pytest.mark.parametrize("call", CALLS)
def test_each_call_in_the_table_of_methods_fits(call):
    data = pd.read_csv(ROOT / "examples/diabetes.csv", nrows=120)
    names = {name: getattr(hoerl, name) for name in hoerl.__all__}
    model = eval(call, names | {"Generalized": Generalized, "D": chain_differences(4)})
    X, y = data[["age", "bmi", "sex", "hdl"]], data["progression"]
    if isinstance(model, hoerl.TrendFilter | hoerl.DensityEstimator):
        X = X[["bmi"]]
    if "cox" in call:
        y = np.column_stack([y, np.ones(len(y))])
    model.fit(X, y > 140 if isinstance(model, hoerl.Classifier) else y)
    assert not model.proven_ if "forward" in call else model.gap_ <= 1e-6
