"""Training data from a file: which columns play which part, and which rows are used."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import check_choice
from hoerl.core.text import listed
from hoerl.design.columns import Table
from hoerl.io import screening
from hoerl.io.cells import EXACT_BELOW, TRUTH
from hoerl.io.columns import Column, Known, as_table, looked_up, read_columns, subset
from hoerl.io.figures import Figures, HeldFigures
from hoerl.io.origin import Origin
from hoerl.io.selection import Selection, candidate_features, positions
from hoerl.io.source import Source

_YES_NO = {**TRUTH, "yes": 1, "no": 0}


@dataclass
class Dataset:
    """The rows to fit.

    Attributes
    ----------
    kept : ndarray
        The position of each row in the source.
    known : dict
        How to read more rows of each column in use, by position.
    declared : set of int
        The columns that the user called categorical.
    """

    source: Source
    table: Table
    roles: dict[str, dict[int, Column]]
    kept: Array
    origin: Origin
    known: dict[int, Known] = field(default_factory=dict)
    declared: set[int] = field(default_factory=set)

    def place(self, row: int) -> str:
        """Return where one of the rows to fit is in the file."""
        return self.source.place(int(self.kept[min(row, len(self.kept) - 1)]))

    def numbers(self, role: str, hint: str = "") -> Array | None:
        """Return the columns of a role as a vector or matrix, or None if it has none."""
        vectors = [
            self._number(c, column, role, hint) for c, column in self.roles.get(role, {}).items()
        ]
        if not vectors:
            return None
        return vectors[0] if len(vectors) == 1 else np.column_stack(vectors)

    def _number(self, position: int, column: Column, role: str, hint: str) -> Array:
        if column.kind != "category":
            return column.values
        values = looked_up(column, [_YES_NO.get(level.lower(), np.nan) for level in column.levels])
        if np.isnan(values).any():
            row = int(self.kept[np.argmax(np.isnan(values))])
            raise self.source.mistake(
                row, position, f"is text, but the {role} must be a number.{hint}"
            )
        return values

    def labels(self, role: str) -> Array:
        """Return the one column of a role as class labels: text, or integers where they are."""
        (position, column), *others = self.roles[role].items()
        if others:
            raise ValueError(
                f"The {role} must be one column of labels, not {len(others) + 1}. "
                "Choose one, or combine them."
            )
        if column.kind == "category":
            return np.array(column.levels, dtype=object)[column.values.astype(np.intp)]
        if (rounded := np.abs(column.values) >= EXACT_BELOW).any():
            problem = "has too many digits for a number. Name the column in --categorical."
            raise self.source.mistake(int(self.kept[rounded.argmax()]), position, problem)
        return column.values if (column.values % 1).any() else column.values.astype(np.int64)


def read_dataset(
    source: Source,
    selection: Selection,
    figures_of: Callable[[Mapping[int, Column]], Figures] = HeldFigures,
) -> Dataset:
    """Read the training rows, refusing whatever would have to be guessed.

    Where ``source`` has only some of a table's rows, ``figures_of`` speaks for all of them.
    """
    check_choice("--missing", selection.missing, ("error", "drop", "impute"))
    roles = {role: positions(source, names) for role, names in selection.roles.items() if names}
    assigned = list(dict.fromkeys(c for columns in roles.values() for c in columns))
    candidates, insisted = candidate_features(source, selection, assigned)
    declared = set(positions(source, selection.categorical))
    for position in declared - {*candidates, *assigned}:
        raise ValueError(f"--categorical names {source.names[position]!r}, which is not in use.")
    as_text = declared.union(c for c in roles.get("target", []) if _holds_truth(source, c))
    wanted = candidates + assigned
    columns = dict(zip(wanted, read_columns(source, wanted, as_text), strict=True))
    total = len(columns[wanted[0]].values)
    if not total:
        raise ValueError(f"{source.label} has no rows.")
    figures = figures_of(columns)
    screening.refuse_totals(source, figures, declared)

    origin = Origin(total, notes=list(source.notes))
    origin.roles = {role: [source.names[c] for c in found] for role, found in roles.items()}
    features = _screened(source, figures, candidates, insisted | declared, origin)
    for position in sorted({*features, *assigned} - declared):
        screening.refuse_respellings(source, position, columns[position])
    coded = [c for c in sorted({*features, *assigned}) if screening.are_codes(columns[c].levels)]
    for position in coded:
        screening.refuse_ambiguous_na(source, position, columns[position])
    kept = _complete_rows(source, columns, features, assigned, selection.missing)
    origin.rows, origin.dropped = len(kept), total - len(kept)
    if origin.dropped:
        columns = {position: subset(columns[position], kept) for position in features + assigned}
    names = list(source.names)
    for name in selection.needed:
        names[source.position(name)] = name
    known = {}
    for position in features + assigned:
        column = columns[position]
        known[position] = Known(
            position, column.kind, column.date_order or None, coded=position in coded
        )
        if column.date_order:
            origin.date_orders[names[position]] = column.date_order
        if selection.missing == "impute" and (gaps := int(np.isnan(column.values).sum())):
            origin.imputed[names[position]] = gaps
    table = as_table([names[c] for c in features], map(columns.pop, features), len(kept))
    by_role = {role: {c: columns[c] for c in found} for role, found in roles.items()}
    return Dataset(source, table, by_role, kept, origin, known, declared)


def _holds_truth(source: Source, column: int) -> bool:
    return any(cell.strip().lower() in TRUTH for cell in source.sample(column))


def _screened(
    source: Source,
    figures: Figures,
    candidates: Sequence[int],
    insisted: Collection[int],
    origin: Origin,
) -> list[int]:
    """Return the features, and record in ``origin`` why the other candidates are not."""
    features = []
    for position in candidates:
        reason = None if position in insisted else screening.why_useless(source, position, figures)
        if reason is None:
            features.append(position)
        elif reason != "empty" or position not in source.unnamed:
            origin.left_out[source.names[position]] = reason
    if not features:
        reasons = listed(f"{name!r}: {why}" for name, why in origin.left_out.items())
        raise ValueError(f"{source.label} has no features ({reasons}). Name them in --features.")
    return features


def _complete_rows(
    source: Source,
    columns: Mapping[int, Column],
    features: list[int],
    assigned: list[int],
    missing: str,
) -> Array:
    """Return the rows to use. A target or weight is never imputed, so its row is dropped."""
    absent = np.zeros(len(columns[features[0]].values), dtype=bool)
    counts = {}
    for position in assigned if missing == "impute" else sorted(features + assigned):
        gaps = np.isnan(columns[position].values)
        if gaps.any():
            counts[position] = int(gaps.sum())
            absent |= gaps
    if counts and (missing == "error" or absent.all()):
        remedy = "Give `--missing drop` or `--missing impute`."
        if absent.all():
            remedy = "No row is complete: use --drop on such columns, or `--missing impute`."
        raise missing_error(source, counts, source.place(int(np.argmax(absent))), remedy)
    return np.flatnonzero(~absent)


def missing_error(source: Source, counts: Mapping[int, int], first: str, remedy: str) -> ValueError:
    """Return an error that counts the missing values of each column."""
    worst, total = sorted(counts, key=lambda c: (-counts[c], c)), sum(counts.values())
    each = listed(f"{counts[c]:,} in {source.names[c]!r}" for c in worst)
    return ValueError(
        f"{source.label} has {total:,} missing value{'s' * (total > 1)} ({each}), the first on "
        f"{first}. {remedy}"
    )
