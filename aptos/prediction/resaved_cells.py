"""What a spreadsheet or pandas does to a cell that the user did not edit."""

import re
from decimal import Decimal

# A spreadsheet saves booleans in its own language.
BOOLEAN_SPELLINGS = {
    "true": {"true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "prawda", "pravda"},
    "false": {"false", "falsch", "faux", "falso", "onwaar", "fałsz", "nepravda"},
}
NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE][+-]\d\d?)?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Scientific notation, digits zeroed past the 15th, a date, or "?" for a letter that was lost.
CONVERTED_CELL = re.compile(
    r"[\d.,]+[eE][+-]\d+|\d{15}0+|\d+([-/.])\d+\1\d+|\d\d?[-. ]+[^\W\d]{3}\.?|[^\W\d]{3}[-. ]\d\d"
    r"|.*\?.*"
)


def parse_number(cell: str) -> Decimal | None:
    return Decimal(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else None


def is_equivalent(old_cell: str, new_cell: str) -> bool:
    """Return whether `old_cell` is `new_cell` as a spreadsheet or pandas would have saved it."""
    if old_cell in ("", new_cell, new_cell.removeprefix("'")):
        return True
    if new_cell in BOOLEAN_SPELLINGS:
        return old_cell.lower() in BOOLEAN_SPELLINGS[new_cell]
    if ISO_DATE.fullmatch(new_cell) and not ISO_DATE.fullmatch(old_cell):
        year, month, day = map(int, new_cell.split("-"))
        parts = re.fullmatch(r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})", old_cell)
        numbers = sorted(map(int, parts.groups())) if parts else []
        return numbers in (sorted([year, month, day]), sorted([year % 100, month, day]))
    old_number, new_number = parse_number(old_cell), parse_number(new_cell)
    # They drop leading zeros and never add one.
    if old_number is None or new_number is None or re.match(r"0\d", old_cell):
        return False
    if "e+" in old_cell.lower():  # A long id is rounded to its first digits.
        last_digit_value = Decimal(10) ** int(old_number.as_tuple().exponent)
        return 2 * abs(old_number - new_number) <= last_digit_value
    return old_number == new_number


def may_be_converted(cell: str) -> bool:
    """Return whether a spreadsheet may have made `cell` from other text, with a loss."""
    return bool(CONVERTED_CELL.fullmatch(cell))
