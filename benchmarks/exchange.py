"""Named values in a folder, in a form that R and any version of NumPy can read.

Arrays are raw binary files in their own dtype and order; `values.json` describes them and holds
everything else. `worker.R` is the other end.
"""

import json
import os
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse


def write(folder: Path, values: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    entries = {name: _store(folder, name, value) for name, value in values.items()}
    (folder / "values.json").write_text(json.dumps(entries, default=os.fspath))


def read(folder: Path, names: Container[str] | None = None) -> dict[str, Any]:
    entries = json.loads((folder / "values.json").read_text())
    return {k: _load(folder, entry) for k, entry in entries.items() if names is None or k in names}


def _store(folder: Path, name: str, value: Any) -> dict[str, Any]:
    if sparse.issparse(value):
        matrix = sparse.csc_matrix(value).sorted_indices()
        parts = {
            part: _store(folder, f"{name}.{part}", getattr(matrix, part))
            for part in ("data", "indices", "indptr")
        }
        return {"shape": matrix.shape, **parts}
    if not hasattr(value, "__array__"):
        return {"value": value}
    array = np.asarray(value)
    if array.ndim == 0 or array.dtype.kind not in "fiub":
        return {"value": array.tolist()}
    order = "F" if array.flags.f_contiguous else "C"
    array.ravel(order).tofile(folder / name)
    return {"file": name, "dtype": array.dtype.str, "shape": array.shape, "order": order}


def _load(folder: Path, entry: dict[str, Any]) -> Any:
    if "value" in entry:
        return entry["value"]
    if "indptr" in entry:
        parts = tuple(_load(folder, entry[part]) for part in ("data", "indices", "indptr"))
        return sparse.csc_matrix(parts, shape=entry["shape"])
    flat = np.fromfile(folder / entry["file"], entry["dtype"])
    return flat.reshape(entry["shape"], order=entry["order"])
