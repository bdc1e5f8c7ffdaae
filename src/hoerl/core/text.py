"""Users' text, made safe for the place where it is shown."""

import re
from collections.abc import Iterable

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_SIGNS = frozenset("=+-@")
_NUMBER = re.compile(r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?")


def printable(text: object) -> str:
    """Return text on one line, with whatever would steer a terminal spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def inert(cells: Iterable[str]) -> list[str]:
    """Return CSV cells that a spreadsheet will not take for formulas."""
    return [
        "'" + cell if cell.lstrip()[:1] in _SIGNS and not _NUMBER.fullmatch(cell.strip()) else cell
        for cell in cells
    ]
