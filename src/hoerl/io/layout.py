"""Where the table starts in a text file, and what separates its cells.

DuckDB's own detection is not used: it takes the rows above a ragged one for a title, and skips
them without a word.
"""

import contextlib
import csv
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hoerl.io.cells import Dialect

SEPARATORS = "\t;|,"  # on a tie, the one that is least likely to stand inside a cell


class Line(NamedTuple):
    """A record that is not blank, and the number of lines above it."""

    above: int
    cells: list[str]


class Layout(NamedTuple):
    """A file's separator, its header, and the first rows under it."""

    separator: str
    header: Line
    rows: list[list[str]]


def records(lines: Iterable[str], separator: str, above: int, strict: bool) -> Iterator[Line]:
    """Yield the records below the first ``above`` lines. A ``csv.Error`` names its line."""
    body = itertools.islice(lines, above, None)
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=strict)
    start = above
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Line(start, cells)
            start = above + reader.line_num
    except csv.Error as error:
        raise csv.Error(f"line {start + 1}: {error}") from None


def find_layout(head: Sequence[str], dialect: Dialect) -> Layout | None:
    """Return the layout that a file's first lines show, or None if they are blank."""
    separator = dialect.separator or _separator(head, dialect)
    lines = _split(head, separator, dialect)
    if not lines:
        return None
    header = lines[0] if dialect.skip is not None else _header(lines, dialect)
    return Layout(separator, header, [cells for above, cells in lines if above > header.above])


def _split(head: Sequence[str], separator: str, dialect: Dialect) -> list[Line]:
    lines: list[Line] = []
    with contextlib.suppress(csv.Error):  # the full read will name the line
        lines.extend(records(head, separator, dialect.skip or 0, strict=False))
    return lines


def _usual_width(lines: Sequence[Line]) -> tuple[int, int]:
    """Return the commonest number of cells above one, and how many lines have it."""
    counts = Counter(len(cells) for _, cells in lines if len(cells) > 1)
    return max(counts.items(), key=lambda item: item[::-1], default=(1, 0))


def _separator(head: Sequence[str], dialect: Dialect) -> str:
    """Choose the mark that cuts most lines alike; spaces only if nothing else cuts half."""
    agreeing = {}
    for mark in SEPARATORS + " ":
        lines = _split(head, mark, dialect) if any(mark in line for line in head) else []
        agreeing[mark] = _usual_width(lines)[1] / max(len(lines), 1)
    best = max(SEPARATORS, key=agreeing.__getitem__)
    return " " if agreeing[best] < 0.5 and agreeing[" "] == 1 else best


def _header(lines: Sequence[Line], dialect: Dialect) -> Line:
    """Pass over titles: take the fullest of the wide lines above the first with a number."""

    def filled(line: Line) -> int:
        return sum(map(bool, map(str.strip, line.cells[1:])))  # an index may have no name

    width, count = _usual_width(lines)
    if 2 * count < len(lines) - 10:  # a single column
        return lines[0]
    fullest = max(filled(line) for line in lines if len(line.cells) == width)
    wide = [line for line in lines if 2 * filled(line) > fullest] or lines
    words = itertools.takewhile(lambda line: not any(map(dialect.is_number, line.cells)), wide)
    return max(words, key=filled, default=wide[0])
