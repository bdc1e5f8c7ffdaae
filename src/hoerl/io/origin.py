"""How a model's training rows were taken from a file."""

from dataclasses import dataclass, field

from hoerl.core.records import Record


@dataclass
class Origin(Record, tag="origin"):
    """What ``hoerl predict`` and ``hoerl show`` need to know of the file that was fitted.

    Attributes
    ----------
    rows : int
        The rows used.
    dropped : int
        The rows left out for their missing values.
    roles : dict
        The names of the columns that were not features, by role: target, weights, offset, folds.
    left_out : dict
        Why a column was not used, by name.
    imputed : dict
        How many cells were filled in, by name.
    date_orders : dict
        "dmy" or "mdy" for each date column where that matters, by name.
    notes : list of str
    command : str
        What fitted the model, quoted for a POSIX shell.
    """

    rows: int
    dropped: int = 0
    roles: dict[str, list[str]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    imputed: dict[str, int] = field(default_factory=dict)
    date_orders: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    command: str = ""
