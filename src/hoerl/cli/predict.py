"""``hoerl predict``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from hoerl.cli.options import File, ModelFile, option


@dataclass
class Predictions:
    """What to write, and where."""

    keep: Annotated[
        list[str] | None, option("COLUMNS", "Copy these, such as identifiers, to the output.")
    ] = None
    interval: Annotated[
        float | None,
        option("[LEVEL]", "Add limits that hold y with this probability. Default level: 0.9."),
    ] = None
    missing: Annotated[
        str | None,
        option(
            "error|blank|drop|impute",
            "For a row with missing values. Default: impute if the model did, else error.",
        ),
    ] = None
    offset: Annotated[
        list[str] | None, option("COLUMN", "The offset. Default: the column that was fitted.")
    ] = None
    output: Annotated[
        Path | None, option("FILE", "Write the CSV here, not to stdout.", "--output", "-o")
    ] = None


def predict(model: ModelFile, predictions: Predictions, file: File) -> None:
    """Write a saved model's predictions as CSV, in row order."""
    from hoerl.cli.predicting import write_predictions

    write_predictions(model, file, predictions)
