"""`--name-pattern`: a template with named fields that says how to read file names."""

import re
from functools import lru_cache

from aptos.base.errors import InputError
from aptos.data.name_parsing import ParsedName, parse_directories
from aptos.data.names import EYES, split_name
from aptos.data.visit_dates import format_date

EXAMPLE = "{patient}_{date}_*_{eye}_*"
FIELD_EXPRESSIONS = {
    "patient": r"[^/]+?",
    "eye": "|".join(sorted(EYES, key=len, reverse=True)),
    "date": r"\d{4}[-_./]?\d\d[-_./]?\d\d",
    "year": r"\d{4}|\d\d",
    "month": r"\d\d?|[a-z]{3,9}",
    "day": r"\d\d?",
}
DATE_FIELDS = {"year", "month", "day"}
TOKEN = re.compile(r"\{([^{}]*)\}|\*+|.", re.DOTALL)


@lru_cache(16)
def compile_name_pattern(pattern: str) -> re.Pattern[str]:
    """Return the expression that matches the end of a path. Raise `InputError` if it is invalid."""
    fields: list[str] = []
    expression = ""
    for token in TOKEN.finditer("/".join(split_name(pattern)[0])):
        if (field := token[1]) in FIELD_EXPRESSIONS:
            expression += f"(?P<{field}_{len(fields)}>{FIELD_EXPRESSIONS[field]})"
            fields.append(field)
        elif token[0][0] in "{}":
            known_fields = ", ".join(f"{{{name}}}" for name in FIELD_EXPRESSIONS)
            raise _make_error(pattern, f"has {token[0]!r}, but the fields are {known_fields}")
        else:
            expression += "[^/]*?" if token[0][0] == "*" else re.escape(token[0])
    if "patient" not in fields:
        raise _make_error(pattern, "has no {patient} field")
    if repeated := [name for name in fields if name != "patient" and fields.count(name) > 1]:
        raise _make_error(pattern, f"repeats {{{repeated[0]}}}")
    if (date_fields := {"date", *DATE_FIELDS} & set(fields)) and date_fields not in (
        {"date"},
        DATE_FIELDS,
    ):
        raise _make_error(pattern, "needs either {date}, or all of {year}, {month} and {day}")
    return re.compile(f"(?:^|(?<=/)){expression}$", re.IGNORECASE)


def _make_error(pattern: str, problem: str) -> InputError:
    return InputError(f"The name pattern {pattern!r} {problem}. An example is {EXAMPLE!r}.")


def match_name_pattern(pattern: re.Pattern[str], path: str) -> ParsedName | None:
    """Return the fields of `path`, or None if it does not match or its date does not exist.

    Directories above the match qualify the patient id, as they do without a pattern.
    """
    path = "/".join(split_name(path)[0])
    if (match := pattern.search(path)) is None:
        return None
    values: dict[str, str] = {}
    for group_name, value in match.groupdict().items():
        field = group_name.partition("_")[0]
        values[field] = f"{values[field]}_{value}" if field in values else value
    directories, visit_date = parse_directories(path[: match.start()].split("/")[:-1])
    if digits := re.sub(r"\D", "", values.get("date", "")):
        values |= {"year": digits[:4], "month": digits[4:6], "day": digits[6:]}
    if year := values.get("year"):
        full_year = f"20{year}" if len(year) == 2 else year
        if not (visit_date := format_date(full_year, values["month"], values["day"])):
            return None
    eye = EYES.get(values.get("eye", "").casefold(), "")
    return ParsedName(directories, values["patient"], eye, visit_date)
