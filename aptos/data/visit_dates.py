"""Parsing visit dates, in paths and in table columns, to ISO 8601."""

import re
from collections.abc import Sequence
from datetime import date

from aptos.base.errors import InputError

MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTH = r"0[1-9]|1[0-2]"
DAY = r"0[1-9]|[12]\d|3[01]"
MONTH_ABBREVIATION = "|".join(name[:3] for name in MONTH_NAMES.split())
# A date before 2000 in a path is more likely a date of birth than a visit. Digits among
# the letters a to f are part of a hash.
PATH_DATE = re.compile(
    r"(?<!\d)(?<!\d[a-f])(?<![\da-f]{2}[a-f])(?P<year>20[0-4]\d)"
    rf"(?:(?P<separator>[-_./])(?P<month>{MONTH})(?P=separator)(?P<day>{DAY})(?!\d)"
    r"|-(?P<short_month>\d\d?)-(?P<short_day>\d\d?)(?!\d)"
    rf"|(?P<compact_month>{MONTH})(?P<compact_day>{DAY})(?=(?:\d{{6}})?(?![\da-f])))"
)
# Dates whose order of day and month, or whose century, a path does not determine.
OTHER_DATE = re.compile(
    r"(?<!\d)(?:(?:[12]\d|3[01]|0?[1-9])([-_.])(?:[12]\d|3[01]|0?[1-9])\1(?:19|20)\d\d"
    rf"|\d\d?[-_. ]?(?:{MONTH_ABBREVIATION})[a-z]*[-_. ]?(?:\d\d){{1,2}}"
    rf"|(?:{MONTH_ABBREVIATION})[a-z]*[-_. ]\d\d?,?[-_. ]20\d\d"
    rf"|(?:(?:{DAY})(?:{MONTH})|(?:{MONTH})(?:{DAY}))20[0-4]\d"
    rf"|(?:{DAY})([-.])(?:{DAY})\2\d\d)(?!\d)",
    re.IGNORECASE,
)
CELL_TIME = re.compile(r"[T ,]+\d\d?:\d\d.*")


def format_date(year: str, month: str, day: str) -> str:
    """Return the ISO date, or "" if the calendar has no such day. `month` may be a name."""
    names = MONTH_NAMES.split()
    numbers = [index for index, name in enumerate(names, 1) if name.startswith(month.lower())]
    try:
        month_number = numbers[0] if len(month) >= 3 and numbers else int(month)
        return date(int(year), month_number, int(day)).isoformat()
    except ValueError:
        return ""


def format_path_date(match: re.Match[str]) -> str:
    """Return the ISO date of a `PATH_DATE` match, or "" if the calendar has no such day."""
    month, day = (
        match[field] or match[f"short_{field}"] or match[f"compact_{field}"]
        for field in ("month", "day")
    )
    return format_date(match["year"], month, day)


def parse_date_column(cells: Sequence[str], locations: Sequence[str]) -> list[str]:
    """Return an ISO date for each cell, and "" for an empty one.

    Day and month may precede the year if some cell, such as 25/03/2024, determines their order.
    Raise `InputError`, with the cell's entry in `locations`, for any other or ambiguous spelling.
    """
    readings = {cell: _list_readings(cell) for cell in set(cells) - {""}}
    valid_orders = [order for order in (0, 1) if all(pair[order] for pair in readings.values())]
    dates = []
    for cell, location in zip(cells, locations, strict=True):
        pair = readings.get(cell, ("", ""))
        candidates = sorted({pair[order] for order in valid_orders or (0, 1)})
        if cell and (len(candidates) > 1 or not candidates[0]):
            if not any(pair):
                problem = "is not a date with a four-digit year"
            elif valid_orders:
                problem = f"could be {' or '.join(candidates)}"
            elif all(any(other) for other in readings.values()):
                problem = "is in a column that mixes day-first and month-first dates"
            else:
                continue  # A later cell is no date at all, which is the error to report.
            raise InputError(
                f"{location}: the visit date {cell!r} {problem}. Write dates as YYYY-MM-DD."
            )
        dates.append(candidates[0])
    return dates


def _list_readings(cell: str) -> tuple[str, str]:
    """Return the cell's date if the day precedes the month, and if it follows it."""
    text = CELL_TIME.sub("", cell.strip()).removesuffix(".0")
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(T?\d{6}(\.\d+)?Z?)?$", r"\1-\2-\3", text)
    fields = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    if len(fields) != 3:
        return "", ""
    first, second, third = fields
    if len(first) == 4 and first.isdigit():
        return (format_date(first, second, third),) * 2
    if len(third) != 4:
        return "", ""
    day_first, month_first = format_date(third, second, first), format_date(third, first, second)
    if first.isalpha() or second.isalpha():
        return (day_first or month_first,) * 2
    return day_first, month_first
