"""The options that commands share.

A command takes a group of them as one parameter whose type is a dataclass here. An estimator's
option defaults to None, which leaves the estimator's own default in force.
"""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

_TRUTH = {"true": True, "false": False}
# Options that stand alone, after "no-", or before true, false or one of these words.
_SWITCHES = {"refit": ("relax",), "progress": ("auto",), "standardize": (), "fit-intercept": ()}


def option(metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    """Describe an option, for use in ``Annotated``."""
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, **more)


def switch(text: str | None) -> bool | str | None:
    """Read the value of a switch: true, false, or a word that the estimator checks."""
    return None if text is None else _TRUTH.get(text.lower(), text)


def numbers(text: str | None, name: str) -> float | list[float] | str | None:
    """Read "auto", a number, or several with commas between."""
    if text is None or text == "auto":
        return text
    try:
        values = [float(part) for part in text.strip("[]() ").split(",")]
    except ValueError:
        raise ValueError(
            f"{name} takes auto, a number or a list like 1,0.1, not {text!r}."
        ) from None
    return values if len(values) > 1 else values[0]


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


@dataclass
class File:
    """A table and how it is spelled."""

    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A CSV or Parquet file, a pattern like 'data/*.parquet', or - for stdin.",
        ),
    ]
    separator: Annotated[
        str | None, option("MARK", "Between cells: a character or tab. Default: as found.")
    ] = None
    skip: Annotated[
        int | None, option("N", "Lines above the header. Default: as found.", min=0)
    ] = None
    encoding: Annotated[str, option("NAME", "Such as cp1252 or utf-16. Default: utf-8.")] = "utf-8"
    decimal: Annotated[str, option("MARK", "The decimal mark: . (default) or ,")] = "."
    thousands: Annotated[str | None, option("MARK", "The mark between thousands.")] = None
    date_order: Annotated[
        str | None, option("dmy|mdy|ymd", "How to read a date like 01/02/2024.")
    ] = None
    na: Annotated[
        str | None, option("WORDS", "What stands for a missing value, such as '?,none', or ''.")
    ] = None

    def open(self) -> Any:
        """Return a context that gives the file's source of rows."""
        from hoerl.io.cells import Dialect
        from hoerl.io.opening import open_source

        separator = "\t" if self.separator in ("tab", "\\t") else self.separator
        spelling = self.encoding.lower(), self.decimal, self.thousands, self.date_order
        return open_source(self.data, Dialect(separator, self.skip, *spelling, self.na))

    @property
    def inputs(self) -> Sequence[Path | int]:
        """The paths or descriptor that no output may replace."""
        from hoerl.io.opening import files_of

        return [0] if self.data == "-" else files_of(self.data)


@dataclass
class Features:
    """Which columns to learn from."""

    features: Annotated[
        list[str] | None,
        option("COLUMNS", "Use only these: names with commas between, or patterns like 'x*'."),
    ] = None
    drop: Annotated[list[str] | None, option("COLUMNS", "Leave these out.")] = None
    categorical: Annotated[
        list[str] | None, option("COLUMNS", "Take these as categories, even if they are numbers.")
    ] = None
    missing: Annotated[
        str, option("error|drop|impute", "What to do with missing values. Default: error.")
    ] = "error"
    weights: Annotated[
        str | None,
        option("COLUMN", "The relative weight of each row.", "--weights", "--sample-weight"),
    ] = None


@dataclass
class Target:
    """What to predict."""

    target: Annotated[
        list[str], option("COLUMNS", "The column to predict, or several.", "--target", "-t")
    ]
    offset: Annotated[
        list[str] | None, option("COLUMN", "A known part of f, such as log exposure.")
    ] = None


@dataclass
class Tuning:
    """Options that estimators share, under their names."""

    tuning: Annotated[
        str | None,
        option("METHOD", "auto (default), cv, loo, gcv, reml, aic, bic, ebic or pivotal."),
    ] = None
    cv: Annotated[
        str | None, option("K|COLUMN", "The number of folds, or a column of fold labels.")
    ] = None
    scoring: Annotated[str | None, option("NAME", "A scikit-learn scorer, such as roc_auc.")] = None
    rule: Annotated[
        str | None, option("min|1se", "The best lam (default), or the largest within 1 error.")
    ] = None
    tol: Annotated[float | None, option("GAP", "The gap to certify. Default: 1e-6.")] = None
    n_jobs: Annotated[int | None, option("N", "Threads. Default: every core.")] = None
    random_state: Annotated[int | None, option("SEED", "For the folds. Default: 0.")] = None
    progress: Annotated[
        str | None, option("[true|false]", "Show progress. Default: when slow, on a terminal.")
    ] = None
    scheduler: Annotated[
        str | None, option("ADDRESS", "Read and sum Parquet files on this Dask cluster.")
    ] = None

    @property
    def fold_column(self) -> str | None:
        return None if self.cv is None or self.cv.lstrip("-").isdecimal() else self.cv

    def estimator_options(self) -> dict[str, Any]:
        """Return those that were set, but for a column of folds and the scheduler."""
        cv = None if self.cv is None or self.fold_column is not None else int(self.cv)
        return given(
            **vars(self) | {"cv": cv, "progress": switch(self.progress), "scheduler": None}
        )


@dataclass
class Display:
    """How to present a model."""

    json: Annotated[bool, option(None, "Print one JSON object.", "--json")] = False
    all: Annotated[bool, option(None, "List every column and coefficient.", "--all")] = False
    report: Annotated[Path | None, option("FILE.html", "Write a page with plots here.")] = None


@dataclass
class Output(Display):
    """What to do with a model once it is fitted."""

    output: Annotated[Path | None, option("MODEL", "Save the model here.", "--output", "-o")] = None
    context: typer.Context = dataclasses.field(kw_only=True)  # its obj is the command as typed


Lam = Annotated[
    str | None, option("LAM", "auto (default), a number, or a grid to tune over: 1,0.1,0.01.")
]
Standardize = Annotated[
    str | None, option("[true|false]", "Scale columns before the penalty. Default: true.")
]
FitIntercept = Annotated[str | None, option("[true|false]", "Fit an intercept. Default: true.")]
Refit = Annotated[
    str | None, option("[true|relax]", "Refit the selected features unpenalized, or tune a blend.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from --output.")]


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """Return a command that takes the fields of each of its groups as parameters."""
    declared = inspect.signature(command).parameters
    groups = {
        name: parameter.annotation
        for name, parameter in declared.items()
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation)
    }

    @functools.wraps(command)
    def run(**values: Any) -> None:
        gathered = {
            name: group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
            for name, group in groups.items()
        }
        command(**values, **gathered)

    parameters = [
        member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in declared.items()
        for member in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        )
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def with_switch_values(words: Sequence[str]) -> list[str]:
    """Spell out a bare ``--refit`` or ``--interval``: Typer has no optional values."""
    spelled = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name = word[2:].replace("_", "-") if word.startswith("--") else ""
        if name.startswith("no-") and name[3:] in _SWITCHES:
            word = f"--{name[3:]}=false"
        elif name in _SWITCHES and following.lower() not in (*_TRUTH, *_SWITCHES[name]):
            word += "=true"
        elif name == "interval" and not re.fullmatch(r"[-+\d.eE%]*\d%?", following):
            word += "=0.9"
        spelled.append(word)
    return spelled
