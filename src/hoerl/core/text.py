"""Users' text, made safe for the place where it is shown."""

import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?")


def printable(text: object) -> str:
    """Return text on one line, with whatever would steer a terminal spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def inert(cell: str) -> str:
    """Return a CSV cell that a spreadsheet will not take for a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(
        cell.strip()
    )
    return "'" + cell if is_formula else cell
