"""Dates as people write them. Whether day or month comes first is never guessed."""

import contextlib
import functools
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:letters]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for letters in (3, 4, None)
}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})([-/. ])(\d{1,2}|[a-z]{3,9}),?\2(\d{1,4})(?:(?:t|,? )(\d.*))?"
)
_YEAR_MONTH = re.compile(r"\d{4}-\d\d")
_CLOCK = re.compile(r"(\d{1,2})(:[\d:.]+) ?([ap]m)? ?(z|utc|[+-][\d:]+)?")


@functools.lru_cache(2**14)  # each batch of a file has much the same days
def parse_date(text: str, order: str) -> datetime | None:
    """Return the moment that ``text`` names, in UTC if it has a zone, or None if it names none.

    ``order`` (dmy, mdy or ymd) counts only where the text leaves it open.
    """
    found = _DATE.fullmatch(text + "-01" if _YEAR_MONTH.fullmatch(text) else text.lower())
    if found is None:
        return None
    first, mark, second, third, clock = found.groups()
    if len(first) == 4 and first.isdigit():
        order = "ymd"
    elif first in _MONTHS:
        order = "mdy"
    elif second in _MONTHS or (mark == "." and len(third) == 4):
        order = "dmy"
    with contextlib.suppress(ValueError, OverflowError):
        day = _day(dict(zip(order, (first, second, third), strict=True)))
        moment = datetime.combine(day, _clock(clock) if clock else time())
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return None


def _day(fields: dict[str, str]) -> date:
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < 69 else 1900
    elif len(fields["y"]) != 4:
        raise ValueError("not a year")
    return date(year, _MONTHS.get(fields["m"]) or int(fields["m"]), int(fields["d"]))


def _clock(text: str) -> time:
    found = _CLOCK.fullmatch(text)
    if found is None:
        raise ValueError("not a time of day")
    hour, rest, half, zone = found.groups()
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    offset = "Z" if zone in ("z", "utc") else zone or ""
    return time.fromisoformat(f"{hours:02}{rest}{offset}")


def readings(texts: Sequence[str], order: str | None) -> dict[str, list[datetime | None]]:
    """Return the ways to read ``texts`` that leave the fewest unread, by their order.

    There are two where the texts are ambiguous. Where order is immaterial, the key is empty.
    """
    if order is not None:
        return {order: [parse_date(text, order) for text in texts]}
    day_first = [parse_date(text, "dmy") for text in texts]
    month_first = [
        moment if text[:4].isdigit() else parse_date(text, "mdy")
        for text, moment in zip(texts, day_first, strict=True)
    ]
    if day_first == month_first:
        return {"": day_first}
    both = {"dmy": day_first, "mdy": month_first}
    fewest = min(moments.count(None) for moments in both.values())
    return {key: moments for key, moments in both.items() if moments.count(None) == fewest}
