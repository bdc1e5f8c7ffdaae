"""What looks like data and is not: identifiers, a row of totals, a level spelled twice."""

import re
import unicodedata
from collections.abc import Collection, Iterable

import numpy as np

from hoerl.io.cells import EXACT_BELOW
from hoerl.io.columns import Column, Known
from hoerl.io.figures import Figures
from hoerl.io.source import SAMPLE_ROWS, Source

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#")
_ID_WORDS = {"id", "uid", "uuid", "key", "rownames", "rowid", "unnamed", "#"}
_COUNTER_WORDS = {
    *("index", "idx", "row", "no", "nr", "num", "number", "obs", "observation", "record"),
    *("case", "patient", "subject", "sample", "participant", "respondent", "serial", "customer"),
}
_CODE = re.compile("[A-Z]{2}")
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


def why_useless(source: Source, position: int, figures: Figures) -> str | None:
    """Return why a column cannot be a feature, if it cannot."""
    column = figures.columns[position]
    if np.isnan(column.values[0]) and np.isnan(column.values).all():
        return "empty"
    return "identifier" if _identifies(source, position, figures) else None


def _identifies(source: Source, position: int, figures: Figures) -> bool:
    column = figures.columns[position]
    if column.kind == "category":
        found = figures.variety(position)
        return found.distinct > max(0.8 * found.present, 4)
    # Distinct whole numbers may as well be years or prices, so the name has to agree.
    words = {word.lower() for word in _WORDS.findall(source.names[position])}
    named_so = position in source.unnamed or words & _ID_WORDS
    if column.kind != "number" or not (named_so or words & _COUNTER_WORDS):
        return False
    first = column.values[:SAMPLE_ROWS]
    if named_so and (np.abs(first) >= EXACT_BELOW).any():  # too long to be counted
        return True
    if (first % 1 > 0).any() or (found := figures.variety(position)).fractions:
        return False
    if named_so:
        return found.distinct > 0.8 * found.present
    return found.distinct == found.present and found.steps > 0.8 * found.present


def are_codes(levels: Collection[str]) -> bool:
    """Tell whether levels are pairs of capitals, among which NA may be Namibia or North America."""
    return bool(levels) and all(map(_CODE.fullmatch, levels))


def refuse_ambiguous_na(source: Source, position: int, column: Column) -> None:
    """Refuse NA in a column of codes, unless the user has said what is missing."""
    if column.first_na is not None and source.dialect.na is None:
        raise source.mistake(
            column.first_na,
            position,
            "could be a code like the others, or a missing value. "
            "Give `--na ''` if it is a code, or `--na NA`.",
        )


def _plainly(level: str) -> str:
    return unicodedata.normalize("NFKC", level).casefold().rstrip(".")


def respelled(levels: Iterable[str]) -> tuple[str, str] | None:
    """Return two levels such as Yes and yes. They are not merged: Aa and aa may be genotypes."""
    seen: dict[str, str] = {}
    for level in levels:
        first = seen.setdefault(_plainly(level), level)
        if first != level:
            return first, level
    return None


def refuse_respellings(source: Source, position: int, column: Column) -> None:
    """Refuse a column that has a level in two spellings, naming the rarer."""
    if pair := respelled(column.levels):
        rare, usual = sorted(
            pair, key=lambda one: np.sum(column.values == column.levels.index(one))
        )
        raise respelling_error(source, position, column, rare, usual)


def respelling_error(
    source: Source, position: int, column: Column, rare: str, usual: str
) -> ValueError:
    """Return the error for the first row that has the ``rare`` spelling."""
    return source.mistake(
        int(np.argmax(column.values == column.levels.index(rare))),
        position,
        f"looks like another spelling of {usual!r}. Correct it, or name the column in "
        "--categorical to keep them apart.",
    )


def refuse_respelled_levels(source: Source, known: Known, column: Column, first_row: int) -> None:
    """Refuse another spelling of one of a model's levels, unless it tells such apart."""
    unseen = set(column.levels).difference(known.levels)
    if not unseen or respelled(known.levels):
        return
    fitted = {_plainly(level): level for level in known.levels}
    if codes := [column.levels.index(level) for level in unseen if _plainly(level) in fitted]:
        row = int(np.argmax(np.isin(column.values, codes)))
        usual = fitted[_plainly(column.levels[int(column.values[row])])]
        problem = f"looks like another spelling of the model's {usual!r}. Correct it."
        raise source.mistake(first_row + row, known.position, problem)


def refuse_totals(source: Source, figures: Figures, declared: Collection[int]) -> None:
    """Refuse a last row that sums up the others, by its label or by its numbers."""
    last = len(next(iter(figures.columns.values())).values) - 1
    problem, numbers = "looks like part of a row of totals. Delete that row", {}
    for position, column in figures.columns.items():
        if np.isnan(value := column.values[last]):
            continue
        if column.kind == "number":
            numbers[position] = value
        elif column.kind == "category" and position not in declared:
            label = column.levels[int(value)]
            if _TOTALS.fullmatch(label) and figures.occurrences(position, label) == 1:
                remedy = f"{problem}, or name the column in --categorical."
                raise source.mistake(last, position, remedy)
    sums = (np.isclose(x, figures.total(c) - x, 1e-2, 0) for c, x in numbers.items())
    if last > 5 and sum(abs(x) not in (0, 1) for x in numbers.values()) > 1 and all(sums):
        raise source.mistake(last, next(iter(numbers)), f"{problem}.")
