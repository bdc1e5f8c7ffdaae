"""Users' text: compared, listed, and made safe for the place where it is shown."""

import itertools
import re
from collections.abc import Iterable

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_SIGNS = frozenset("=+-@")
_NUMBER = re.compile(r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?")


def loosely(name: str) -> str:
    """Return a name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", name).casefold()


def listed(texts: Iterable[str], most: int = 5) -> str:
    """Return the first few of some texts, with commas between."""
    first = list(itertools.islice(texts, most + 1))
    return ", ".join(first if len(first) <= most else [*first[:most], "..."])


def printable(text: object) -> str:
    """Return text on one line, with whatever would steer a terminal spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def inert(cells: Iterable[str]) -> list[str]:
    """Return CSV cells that a spreadsheet will not take for formulas."""
    return [
        "'" + cell if cell.lstrip()[:1] in _SIGNS and not _NUMBER.fullmatch(cell.strip()) else cell
        for cell in cells
    ]
