"""What every fitting command does: read, fit, save and print."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hoerl.cli.options import Features, File, Output, Target, Tuning
from hoerl.cli.show import check_report, present
from hoerl.core.parallel import using
from hoerl.core.progress import showing
from hoerl.io.atomic import check_writable
from hoerl.io.dataset import Dataset, Selection, read_dataset
from hoerl.io.model_file import save

_ROW = re.compile(r"\bin row (\d+)(?:, counting from 0)?")
_CLASSIFY = " For classes, use `hoerl fit` with `--loss logistic` or `--loss hinge`."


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
    if output.output is not None:
        check_writable(output.output, [file.identity])
        if output.report is not None and output.report.resolve() == output.output.resolve():
            raise ValueError("--output and --report need a file each.")
    check_report(output, [file.identity])
    selection = _selection(features, target, tuning, kernel, more_roles or {})
    options = tuning.estimator_options()
    with using(tuning.n_jobs), file.open() as source:
        with showing(options.get("progress", "auto"), "Reading"):
            dataset = read_dataset(source, selection)
        model = build(dataset)
        if tuning.fold_column is not None:
            options["cv"] = dataset.numbers("folds")
        if features.missing == "impute":
            options["missing"] = "impute"
        for name in options.keys() - model.get_params(deep=False).keys():
            raise ValueError(f"--{name.replace('_', '-')} does not apply to this model.")
        y = _fit(model.set_params(**options), dataset, list(more_roles or {}))
    if tuning.fold_column is not None:
        model.cv = tuning.fold_column  # its labels are training data, which the file need not hold
    model.feature_names_in_ = np.array(model.columns_.names, dtype=object)
    model.origin_ = replace(dataset.origin, command=output.context.obj)
    if output.output is not None:
        save(model, output.output)
    present(model, output, dataset.table, y, offset=dataset.numbers("offset"))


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
    chosen = features.features or [], features.drop or [], features.categorical or []
    return Selection(roles, *chosen, needed, features.missing)


def _fit(model: Any, dataset: Dataset, more_roles: Sequence[str]) -> Any:
    """Fit the model, and return the y that it took."""
    y: Any
    more: list[Any]
    y = dataset.labels("target") if is_classifier(model) else dataset.numbers("target", _CLASSIFY)
    if more := [dataset.numbers(role) for role in more_roles if role in dataset.roles]:
        y = np.column_stack([y, *more])
    per_row = {}
    for role, argument in (("weights", "sample_weight"), ("offset", "offset")):
        if role in dataset.roles:
            if argument not in inspect.signature(model.fit).parameters:
                raise ValueError(f"--{role} does not apply to this model.")
            per_row[argument] = dataset.numbers(role)
    try:
        model.fit(dataset.table, y, **per_row)
    except ValueError as error:
        # An estimator counts the rows that it was given; the user has a file.
        message = _ROW.sub(lambda row: f"on {dataset.place(int(row[1]))}", str(error))
        raise ValueError(message) from None
    return y
