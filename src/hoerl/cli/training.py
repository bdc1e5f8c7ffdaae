"""What every fitting command does: read, fit, save and print."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hoerl.cli import streaming
from hoerl.cli.options import Features, File, Output, Target, Tuning
from hoerl.cli.show import check_report, present
from hoerl.core.errors import RowError
from hoerl.core.parallel import using
from hoerl.core.progress import showing
from hoerl.io.atomic import check_writable
from hoerl.io.dataset import Dataset, read_dataset
from hoerl.io.model_file import save
from hoerl.io.parts import Streamed, read_preview
from hoerl.io.selection import Selection
from hoerl.io.source import Source

_CLASSIFY = " For classes, use `hoerl fit` with `--loss logistic` or `--loss hinge`."
_PER_ROW = {"weights": "sample_weight", "offset": "offset"}


def train(
    build: Callable[[Dataset], Any],
    file: File,
    features: Features,
    target: Target | None,
    tuning: Tuning,
    output: Output,
    kernel: Any = None,
    more_roles: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Fit the estimator that ``build`` returns for the data, with the shared options set on it.

    The columns that ``kernel`` names are always features. Those of ``more_roles`` (event, strata)
    follow the target in y.
    """
    _check_outputs(output, file)
    selection = _selection(features, target, tuning, kernel, more_roles or {})
    options = tuning.estimator_options()
    if features.missing == "impute":
        options["missing"] = "impute"
    with using(tuning.n_jobs), file.open() as source:
        model, dataset = _fitted(partial(_configured, build, options), source, selection, tuning)
        rows = _arguments(is_classifier(model), dataset) if output.report else {}
    if tuning.fold_column is not None:
        model.cv = tuning.fold_column  # its labels are training data, which the file need not hold
    model.feature_names_in_ = np.array(model.columns_.names, dtype=object)
    model.origin_ = replace(model.origin_, command=output.context.obj)
    if output.output is not None:
        save(model, output.output)
    present(model, output, dataset.table, rows.get("y"), offset=rows.get("offset"))


def _check_outputs(output: Output, file: File) -> None:
    if output.output is not None:
        check_writable(output.output, file.inputs)
        if output.report is not None and output.report.resolve() == output.output.resolve():
            raise ValueError("--output and --report need a file each.")
    check_report(output, file.inputs)


def _selection(
    features: Features,
    target: Target | None,
    tuning: Tuning,
    kernel: Any,
    more_roles: Mapping[str, Sequence[str]],
) -> Selection:
    roles = {
        "target": target.target if target else [],
        **more_roles,
        "weights": [] if features.weights is None else [features.weights],
        "offset": (target and target.offset) or [],
        "folds": [] if tuning.fold_column is None else [tuning.fold_column],
    }
    atoms = [] if kernel is None else kernel.atoms()
    needed = [column for atom in atoms for column in atom.columns if isinstance(column, str)]
    # A term without columns takes them all, and positions count among them all.
    by_name = all(atom.columns and set(atom.columns) <= set(needed) for atom in atoms)
    chosen = features.features or (needed if by_name else [])
    drop, categorical = features.drop or [], features.categorical or []
    return Selection(roles, chosen, drop, categorical, needed, features.missing)


def _configured(build: Callable[[Dataset], Any], options: dict[str, Any], dataset: Dataset) -> Any:
    model = build(dataset)
    takes = inspect.signature(model.fit).parameters
    unused = [
        role for role, name in _PER_ROW.items() if role in dataset.roles and name not in takes
    ]
    for name in [*unused, *options.keys() - model.get_params(deep=False).keys()]:
        raise ValueError(f"--{name.replace('_', '-')} does not apply to this model.")
    return model.set_params(**options)


def _arguments(classifies: bool, dataset: Dataset) -> dict[str, Any]:
    """Return what a fit takes for each row besides X."""
    y: Any = dataset.labels("target") if classifies else dataset.numbers("target", _CLASSIFY)
    more: list[Any] = [dataset.numbers("event")] if "event" in dataset.roles else []
    more += [dataset.labels("strata")] if "strata" in dataset.roles else []
    found = {"y": np.column_stack([y, *more]) if more else y}
    if "folds" in dataset.roles:
        found["folds"] = dataset.labels("folds")
    return found | {role: dataset.numbers(role) for role in _PER_ROW if role in dataset.roles}


def _fitted(
    build: Callable[[Dataset], Any], source: Source, selection: Selection, tuning: Tuning
) -> tuple[Any, Dataset]:
    """Return the fitted model, and all of its rows or, if they were streamed, some."""
    reading = partial(showing, tuning.estimator_options().get("progress", "auto"), "Reading")
    if (large := streaming.candidate(source, tuning.scheduler)) is not None:
        preview = read_preview(large, selection)
        model = build(preview)
        if streaming.should_stream(model, large, preview, tuning.scheduler):
            arguments = partial(_arguments, is_classifier(model))
            drops = selection.missing == "drop"
            with streaming.workers(tuning.scheduler) as spread:
                with reading():
                    streamed = Streamed(large, preview, drops, arguments, spread)
                with streamed.counting_missing():
                    _fit(model, streamed, streamed.partitions(), None)
            return model, preview
    with reading():
        dataset = read_dataset(source, selection)
    model = build(dataset)
    rows = _arguments(is_classifier(model), dataset)
    if "folds" in rows:
        model.cv = rows["folds"]
    per_row = {name: rows[role] for role, name in _PER_ROW.items() if role in rows}
    _fit(model, dataset, dataset.table, rows["y"], **per_row)
    return model, dataset


def _fit(model: Any, data: Dataset | Streamed, X: Any, y: Any, **per_row: Any) -> None:
    try:
        model.fit(X, y, **per_row)
    except RowError as error:  # an estimator counts the rows that it was given; the user has a file
        raise ValueError(error.placed(f"on {data.place(error.row)}")) from None
    model.origin_ = data.origin
