"""The work of ``hoerl predict``: a batch of rows in, a batch of CSV lines out."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hoerl.cli.options import File
from hoerl.core.arrays import Array
from hoerl.core.errors import check_choice
from hoerl.core.parallel import blas_threads
from hoerl.design.columns import Table
from hoerl.io.atomic import check_writable
from hoerl.io.batches import Batch, feature_positions, read_batches
from hoerl.io.model_file import load
from hoerl.io.origin import Origin
from hoerl.io.selection import positions
from hoerl.io.source import Source
from hoerl.io.writing import writing_csv
from hoerl.report.facts import output_names

if TYPE_CHECKING:
    from hoerl.cli.predict import Predictions

_NOT_CSV = (".parquet", ".json", ".xlsx", ".tsv", ".gz", ".zst", ".bz2", ".xz", ".zip", ".hoerl")


def write_predictions(model_file: Path, file: File, options: "Predictions") -> None:
    """Stream a file's rows through a saved model."""
    if options.output is not None:
        check_writable(options.output, [*file.inputs, model_file])
        if options.output.suffix.lower() in _NOT_CSV:
            raise ValueError(f"Predictions are written as CSV, not as {options.output.suffix}.")
    model = load(model_file)
    if options.interval is not None and not hasattr(model, "predict_interval"):
        raise ValueError(f"--interval needs a regression model, not a {type(model).__name__}.")
    origin = getattr(model, "origin_", None) or Origin(0)
    missing = _policy(options.missing, imputes=model.columns_.fills is not None)
    with (
        blas_threads(1),  # between batches, its threads would spin on the cores that parse
        file.open() as source,
        writing_csv(options.output, source.scratch) as writer,
    ):
        offsets = positions(source, options.offset or _fitted_offsets(source, origin))
        carried = positions(source, options.keep or [])
        inputs = feature_positions(source, model.columns_) + offsets
        names, dropped = [source.names[position] for position in carried], 0
        for batch in read_batches(source, model.columns_, offsets, carried, origin.date_orders):
            usable = _usable_rows(source, inputs, batch, missing)
            cells = _cells(model, batch, usable, options)
            for name in cells.keys() & names:
                raise ValueError(f"--keep cannot take {name!r}: the output has such a column.")
            cells = dict(zip(names, batch.carried, strict=True)) | cells
            if missing == "drop":
                cells = {name: values[usable] for name, values in cells.items()}
            writer.write(cells)
            dropped += int(np.sum(~usable))
    if dropped:
        fate = "left out" if missing == "drop" else "left blank"
        print(f"hoerl: rows {fate} for missing values: {dropped:,}", file=sys.stderr)


def _policy(asked: str | None, imputes: bool) -> str:
    if asked is None:
        return "impute" if imputes else "error"
    check_choice("--missing", asked, ("error", "blank", "drop", "impute"))
    if asked == "impute" and not imputes:
        raise ValueError("This model cannot impute: fit it with `--missing impute`.")
    return asked


def _fitted_offsets(source: Source, origin: Origin) -> list[str]:
    names = origin.roles.get("offset", [])
    for name in names:
        if source.find(name) is None:
            raise ValueError(f"{source.label} lacks the offset {name!r}. Add it, or give --offset.")
    return names


def _usable_rows(source: Source, inputs: Sequence[int], batch: Batch, missing: str) -> Array:
    gaps = np.hstack([np.isnan(batch.table.values), np.isnan(batch.offsets)])
    if missing == "impute":
        gaps[:, : batch.table.columns.count] = False  # an offset is never imputed
    if missing in ("error", "impute") and gaps.any():
        row, column = np.argwhere(gaps)[0]
        remedy = "Give `--missing blank` or `--missing drop`."
        raise source.mistake(batch.first_row + row, inputs[column], f"is a missing value. {remedy}")
    return np.asarray(~gaps.any(axis=1))


def _cells(model: Any, batch: Batch, usable: Array, options: "Predictions") -> dict[str, Array]:
    """Return the output columns, blank in the rows that are not usable."""
    if usable.any():
        rows = slice(None) if usable.all() else usable
        table, offsets = batch.table.rows(rows), batch.offsets[rows]
    else:  # a stand-in row, for the names of the columns
        table = Table(np.zeros((1, model.columns_.count)), model.columns_)
        offsets = np.zeros((1, batch.offsets.shape[1]))
    cells = {}
    for name, values in _predictions(model, table, offsets, options.interval).items():
        if values.dtype.kind == "f":
            cells[name] = np.full(len(usable), np.nan)
        else:  # class labels
            cells[name] = np.full(len(usable), "", dtype=object)
            values = np.array(list(map(str, values.tolist())), dtype=object)
        cells[name][usable] = values[: np.count_nonzero(usable)]
    return cells


def _predictions(model: Any, table: Table, offsets: Array, level: float | None) -> dict[str, Array]:
    offset = offsets if offsets.size else None
    if not hasattr(model, "predict"):
        if offset is not None:
            raise ValueError("--offset does not apply to a density.")
        logarithm = model.score_samples(table)
        return {"density": np.exp(logarithm), "log_density": logarithm}
    by_method = model._outputs(model.fit_.loss, model._function(table, offset))
    outputs = {"prediction": by_method["predict"]}
    if level is not None:
        outputs["lower"], outputs["upper"] = model.predict_interval(table, level, offset)
    elif "predict_proba" in by_method:
        outputs["probability"] = by_method["predict_proba"]
    elif "decision_function" in by_method:
        outputs["decision"] = by_method["decision_function"]
    columns = {}
    for kind, values in outputs.items():
        if values.ndim == 1:
            columns[kind] = values
        else:
            names = output_names(model, values.shape[1])
            columns |= {f"{kind}_{name}": one for name, one in zip(names, values.T, strict=True)}
    return columns
