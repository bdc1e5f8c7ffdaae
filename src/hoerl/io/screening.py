"""What looks like data and is not: identifiers, a row of totals, a level spelled twice."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from hoerl.io.columns import Column
from hoerl.io.source import Source

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#")
_ID_WORDS = {"id", "uid", "uuid", "key", "rownames", "rowid", "unnamed", "#"}
_COUNTER_WORDS = {
    *("index", "idx", "row", "no", "nr", "num", "number", "obs", "observation", "record"),
    *("case", "patient", "subject", "sample", "participant", "respondent", "serial", "customer"),
}
_CODE = re.compile("[A-Z]{2}")
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


def why_useless(source: Source, position: int, column: Column) -> str | None:
    """Return why a column cannot be a feature, if it cannot."""
    if not np.isnan(column.values[0]) and column.kind == "number" and column.values[0] % 1:
        return None
    present = column.values[~np.isnan(column.values)]
    if not len(present):
        return "empty"
    if column.kind == "category":
        unique = len(column.levels) > max(0.8 * len(present), 4)
        return "identifier" if unique else None
    if column.kind != "number":
        return None
    words = {word.lower() for word in _WORDS.findall(source.names[position])}
    # Distinct whole numbers may as well be years or prices, so the name has to agree.
    named_so = position in source.unnamed or words & _ID_WORDS
    if not (named_so or words & _COUNTER_WORDS) or (present % 1).any():
        return None
    distinct = np.unique(present)
    if named_so:
        return "identifier" if len(distinct) > 0.8 * len(present) else None
    in_steps = np.sum(np.diff(distinct) == 1) > 0.8 * len(present)
    # A sample of a shuffled counter has no steps, but its range has one value for each row.
    rows = len(present) / source.sampled_share
    spans_rows = rows > len(present) and 0.8 < rows / (np.ptp(distinct) + 1) < 1.25
    return "identifier" if len(distinct) == len(present) and (in_steps or spans_rows) else None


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


def respelled(levels: Iterable[str]) -> tuple[str, str] | None:
    """Return two levels such as Yes and yes. They are not merged: Aa and aa may be genotypes."""
    seen: dict[str, str] = {}
    for level in levels:
        first = seen.setdefault(unicodedata.normalize("NFKC", level).casefold().rstrip("."), level)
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


def refuse_totals(source: Source, columns: Mapping[int, Column], declared: Collection[int]) -> None:
    """Refuse a last row that sums up the others, by its numbers or by its label."""
    numbers = [(c, column.values) for c, column in columns.items() if column.kind == "number"]
    last = len(next(iter(columns.values())).values) - 1
    problem = "looks like part of a row of totals. Delete that row"
    for position, column in columns.items():
        code = column.values[last]
        labelled = (
            column.levels and not np.isnan(code) and _TOTALS.fullmatch(column.levels[int(code)])
        )
        if labelled and position not in declared and np.count_nonzero(column.values == code) == 1:
            raise source.mistake(last, position, f"{problem}, or name the column in --categorical.")
    filled = [(c, values) for c, values in numbers if not np.isnan(values[last])]
    sums = (np.isclose(values[last], np.nansum(values[:last]), 1e-2, 0) for _, values in filled)
    if last > 5 and sum(abs(values[last]) not in (0, 1) for _, values in filled) > 1 and all(sums):
        raise source.mistake(last, filled[0][0], f"{problem}.")
