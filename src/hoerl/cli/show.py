"""``hoerl show``."""

import importlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hoerl.cli.options import Display, ModelFile


def show(model: ModelFile, display: Display) -> None:
    """Describe a saved model, as the command that fitted it did."""
    from hoerl.io.model_file import load

    check_report(display, [model])
    present(load(model), display)


def check_report(display: Display, inputs: Sequence[str | Path | int]) -> None:
    """Refuse, before any work, a report that could not be written."""
    from hoerl.io.atomic import check_writable

    if display.report is not None:
        check_writable(display.report, inputs)
        if display.report.suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"--report writes HTML: give a name such as {display.report.stem}.html."
            )
        importlib.import_module("hoerl.report.plots")


def present(model: Any, display: Display, *rows: Any, offset: Any = None) -> None:
    """Print a fitted model, and write its report, in which ``rows`` (X and y) can appear."""
    from hoerl.report.facts import facts

    if display.report is not None:
        model.report(display.report, *rows, offset=offset)
    if display.json:
        print(json.dumps(facts(model), indent=2, allow_nan=False))
    else:
        print(model.summary(everything=display.all))
