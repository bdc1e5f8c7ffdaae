"""How cells are spelled: numbers, missing values, and the SQL that reads them."""

import functools
import re
from dataclasses import dataclass

from hoerl.core.errors import check_choice

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>")
TRUTH = {"true": 1, "false": 0}
EXACT_BELOW = 2**53  # from here on, different whole numbers may be read as the same
SPACES = "' \t\u00a0'"  # in SQL


def quoted(text: object) -> str:
    """Return text as an SQL string, whatever it holds."""
    return "'" + str(text).replace("'", "''") + "'"


def _word_sql(cell: str) -> str:
    return f"lower(trim(coalesce({cell}, '')))"


@dataclass(frozen=True)
class Dialect:
    """What a user states about a file's spelling. ``None`` leaves it to the file's content."""

    separator: str | None = None
    skip: int | None = None
    encoding: str = "utf-8"
    decimal: str = "."
    thousands: str | None = None
    date_order: str | None = None
    na: str | None = None

    def __post_init__(self) -> None:
        check_choice("--decimal mark", self.decimal, (".", ","))
        if self.thousands is not None:
            check_choice("--thousands mark", self.thousands, (",", ".", " ", "'"))
        if self.thousands == self.decimal:
            raise ValueError("--thousands and --decimal must be different marks.")
        if self.date_order is not None:
            check_choice("--date-order", self.date_order, ("dmy", "mdy", "ymd"))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"--separator is one character or 'tab', not {self.separator!r}.")
        for word in filter(self.is_number, self._stated_missing):
            raise ValueError(f"--na takes words, not numbers such as {word}. Empty those cells.")

    @functools.cached_property
    def _stated_missing(self) -> tuple[str, ...]:
        return ("", *(word.strip().lower() for word in (self.na or "").split(",")))

    def _missing(self, among_text: bool) -> tuple[str, ...]:
        """Return the words for no value. Only among text can NA mean something else."""
        usual = () if among_text and self.na is not None else MISSING
        return usual + self._stated_missing

    def is_missing(self, cell: str, among_text: bool = False) -> bool:
        """Tell whether a cell stands for no value."""
        return cell.strip().lower() in self._missing(among_text)

    def missing_sql(self, cell: str, among_text: bool = False) -> str:
        """Return SQL that tells the same."""
        return f"{_word_sql(cell)} IN ({', '.join(map(quoted, self._missing(among_text)))})"

    @property
    def is_plain(self) -> bool:
        """Whether numbers are spelled as SQL spells them."""
        return self.decimal == "." and self.thousands is None

    @property
    def _group_mark(self) -> str:
        return "[ \u00a0\u202f]" if self.thousands == " " else f"[{self.thousands}]"

    @property
    def _grouped(self) -> str:
        return rf"[1-9][0-9]{{0,2}}(?:{self._group_mark}[0-9]{{3}})+"

    @functools.cached_property
    def _number(self) -> re.Pattern[str]:
        whole = f"(?:{self._grouped}|[0-9]+)" if self.thousands else "[0-9]+"
        point = f"[{self.decimal}]"
        return re.compile(
            rf"\s*[+−-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?\d+)?\s*"
        )

    def is_number(self, cell: str) -> bool:
        """Tell whether a cell is a number in this dialect."""
        return self._number.fullmatch(cell) is not None

    def number_sql(self, cell: str) -> str:
        """Return SQL for the number in a text cell: NaN if missing, infinite if anything else."""
        digits = f"replace(trim({cell}), '−', '-')"
        if self.thousands:
            grouped = quoted(rf"[+-]?{self._grouped}(?:[{self.decimal}][0-9]*)?")
            joined = f"regexp_replace({digits}, {quoted(self._group_mark)}, '', 'g')"
            digits = f"if(regexp_full_match({digits}, {grouped}), {joined}, {digits})"
        if self.decimal == ",":
            digits = f"replace(replace({digits}, '.', '?'), ',', '.')"
        words = [f"WHEN {quoted(word)} THEN {value}" for word, value in TRUTH.items()]
        other = f"CASE {_word_sql(cell)} {' '.join(words)} ELSE 'inf'::DOUBLE END"
        readings = [
            *[f"try_cast({cell} AS DOUBLE)"] * self.is_plain,  # spares most cells the rest
            f"try_cast({digits} AS DOUBLE)",
            f"if({self.missing_sql(cell)}, 'nan'::DOUBLE, {other})",
        ]
        return f"coalesce({', '.join(readings)})"

    def remedy(self, cell: str) -> str | None:
        """Return the options under which a cell would be a number, if there are any."""
        spellings = {
            "--decimal ,": Dialect(decimal=","),
            "--decimal .": Dialect(),
            "--thousands ,": Dialect(thousands=","),
            "--decimal , --thousands .": Dialect(decimal=",", thousands="."),
            "--thousands ' '": Dialect(thousands=" "),
            "--decimal , --thousands ' '": Dialect(decimal=",", thousands=" "),
            '--thousands "\'"': Dialect(thousands="'"),
        }
        fitting = [options for options, dialect in spellings.items() if dialect.is_number(cell)]
        return " or ".join(f"`{options}`" for options in fitting[:2]) or None
