"""``hoerl show``."""

import json
from typing import Any

from hoerl.cli.options import Display, ModelFile


def show(model: ModelFile, display: Display) -> None:
    """Describe a saved model, as the command that fitted it did."""
    from hoerl.io.model_file import load

    present(load(model), display)


def present(model: Any, display: Display) -> None:
    """Print a fitted model."""
    from hoerl.report import summary

    if display.json:
        print(json.dumps(summary.facts(model), indent=2, allow_nan=False))
    else:
        print(summary.text(model, everything=display.all))
