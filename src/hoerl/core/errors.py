"""Messages that name the cause and the remedy."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from hoerl.core.text import listed, loosely


class RowError(ValueError):
    """A fault in one row. Whoever cut the rows from a larger table can say where it is there."""

    def __init__(self, before: str, row: int, after: str) -> None:
        super().__init__(before, int(row), after)
        self.before, self.row, self.after = self.args

    def __str__(self) -> str:
        return self.placed(f"in row {self.row}, counting from 0")

    def placed(self, place: str) -> str:
        """Return the message with other words for where the row is."""
        return f"{self.before} {place}{self.after}"

    def moved(self, rows: int) -> "RowError":
        """Return the error for a table that has so many more rows above."""
        return RowError(self.before, self.row + rows, self.after)


def unknown(kind: str, name: object, valid: Iterable[object]) -> ValueError:
    """Return the error for a name that does not exist, with the nearest one that does."""
    choices = {str(choice).lower(): str(choice) for choice in valid}
    near = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {choices[near[0]]!r}?" if near else ""
    return ValueError(
        f"Unknown {kind} {name!r}.{hint} Choose from: {listed(choices.values(), 20)}."
    )


def check_choice(kind: str, name: object, valid: Collection[str]) -> None:
    """Refuse anything but one of the ``valid`` names."""
    if not isinstance(name, str) or name not in valid:
        raise unknown(kind, name, valid)


def position_of(column: str, names: Sequence[str]) -> int:
    """Find a column by its exact name or, failing that, ignoring case, spaces and underscores."""
    if column in names:
        return names.index(column)
    matches = [position for position, name in enumerate(names) if loosely(name) == loosely(column)]
    if len(matches) != 1:
        raise unknown("column", column, names)
    return matches[0]
