"""The work of ``hoerl predict``: a batch of rows in, a batch of CSV lines out."""

import csv
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from hoerl.cli.options import File
from hoerl.core.arrays import Array
from hoerl.core.errors import check_choice
from hoerl.core.text import inert, printable
from hoerl.design.columns import Table
from hoerl.io.atomic import check_writable, replacing
from hoerl.io.batches import Batch, feature_positions, read_batches
from hoerl.io.dataset import positions
from hoerl.io.model_file import load
from hoerl.io.origin import Origin
from hoerl.io.source import Source
from hoerl.report.facts import output_names

if TYPE_CHECKING:
    from hoerl.cli.predict import Predictions

_RETURNS = re.compile("\r\n?")  # the writer quotes only its own line end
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
    with file.open() as source, _destination(options.output) as stream:
        offsets = positions(source, options.offset or _fitted_offsets(source, origin))
        carried = positions(source, options.keep or [])
        inputs = feature_positions(source, model.columns_) + offsets
        writer = _Writer(stream, [source.names[position] for position in carried])
        dropped = 0
        for batch in read_batches(source, model.columns_, offsets, carried, origin.date_orders):
            usable = _usable_rows(source, inputs, batch, missing)
            cells = _cells(model, batch, usable, options)
            writer.write(batch.carried, cells, usable if missing == "drop" else slice(None))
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


@contextmanager
def _destination(path: Path | None) -> Iterator[IO[str]]:
    if path is None:
        yield sys.stdout
        return
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        yield stream


def _usable_rows(source: Source, inputs: Sequence[int], batch: Batch, missing: str) -> Array:
    gaps = np.isnan(np.hstack([batch.table.values, batch.offsets]))
    if missing == "impute":
        gaps[:, : batch.table.columns.count] = False  # an offset is never imputed
    if missing in ("error", "impute") and gaps.any():
        row, column = np.argwhere(gaps)[0]
        remedy = "Give `--missing blank` or `--missing drop`."
        raise source.mistake(batch.first_row + row, inputs[column], f"is a missing value. {remedy}")
    return ~gaps.any(axis=1)


def _cells(model: Any, batch: Batch, usable: Array, options: "Predictions") -> dict[str, Array]:
    """Return the output columns, blank in the rows that are not usable."""
    if usable.any():
        table, offsets = batch.table.rows(usable), batch.offsets[usable]
    else:  # a stand-in row, for the names of the columns
        table = Table(np.zeros((1, model.columns_.count)), model.columns_)
        offsets = np.zeros((1, batch.offsets.shape[1]))
    cells = {}
    for name, values in _predictions(model, table, offsets, options.interval).items():
        cells[name] = np.full(len(usable), "", dtype=object)
        cells[name][usable] = values[: np.count_nonzero(usable)]
    return cells


def _predictions(model: Any, table: Table, offsets: Array, level: float | None) -> dict[str, Array]:
    known = {"offset": offsets} if offsets.size else {}
    if not hasattr(model, "predict"):
        if known:
            raise ValueError("--offset does not apply to a density.")
        logarithm = model.score_samples(table)
        return {"density": np.exp(logarithm), "log_density": logarithm}
    outputs = {"prediction": model.predict(table, **known)}
    if level is not None:
        outputs["lower"], outputs["upper"] = model.predict_interval(table, level, **known)
    elif hasattr(model, "predict_proba"):
        outputs["probability"] = model.predict_proba(table, **known)
    elif hasattr(model, "decision_function"):
        outputs["decision"] = model.decision_function(table, **known)
    columns = {}
    for kind, values in outputs.items():
        if values.ndim == 1:
            columns[kind] = values
        else:
            names = output_names(model, values.shape[1])
            columns |= {f"{kind}_{name}": one for name, one in zip(names, values.T, strict=True)}
    return columns


class _Writer:
    """Writes CSV in which text stays text, to a spreadsheet and to a terminal."""

    def __init__(self, stream: IO[str], carried_names: list[str]) -> None:
        self.rows = csv.writer(stream, lineterminator="\n")
        self.is_terminal = stream.isatty()
        self.carried_names: list[str] | None = carried_names

    def _safe(self, cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        return inert(printable(cell) if self.is_terminal else _RETURNS.sub("\n", cell))

    def write(self, carried: list[Array], cells: dict[str, Array], rows: Array | slice) -> None:
        if self.carried_names is not None:
            for name in cells.keys() & self.carried_names:
                raise ValueError(f"--keep cannot take {name!r}: the output has such a column.")
            self.rows.writerow(map(self._safe, [*self.carried_names, *cells]))
            self.carried_names = None
        columns = [column[rows].tolist() for column in (*carried, *cells.values())]
        safe = (map(self._safe, one) if str in set(map(type, one)) else one for one in columns)
        self.rows.writerows(zip(*safe, strict=True))
