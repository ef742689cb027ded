"""Patient ids as tables state them: placeholders, and numbers that a spreadsheet rounded."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from aptos.data.names import squeeze
from aptos.imaging.identity import PLACEHOLDER

SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?|-\d+")
SCIENTIFIC_NOTATION = re.compile(r"\d(?:[.,](\d+))?[eE]\+(\d{1,2})")
# 1.97001E+11 after pandas or a spreadsheet has read it as a number and written out its digits.
EXPANDED_NOTATION = re.compile(r"[1-9]\d{5}0{6,}")
EXCEL_PRECISION = 15
# Fewer zeros than this past the 15th digit, over all ids, occur by chance.
MIN_ZEROED_DIGITS = 3


def is_placeholder(cell: str) -> bool:
    """Whether `cell` stands for a missing value, as NA, #N/A, ? and -1 do. It may be empty."""
    word = squeeze(cell)
    is_missing = word not in ("0", "x") and PLACEHOLDER.fullmatch(word)
    return bool(is_missing or SPREADSHEET_ERROR.fullmatch(cell.strip()))


def clean_patient_ids(cells: Sequence[str]) -> tuple[dict[str, str], set[str]]:
    """Return the id that each distinct cell stands for ("" for none), and the rounded cells."""
    counts = Counter(cells)
    ids = {cell: _expand_number(cell.strip().removesuffix(".0")) for cell in counts}
    rounded = {
        cell
        for cell, value in ids.items()
        if SCIENTIFIC_NOTATION.fullmatch(value) or EXPANDED_NOTATION.fullmatch(value)
    }
    long_numbers = {
        cell for cell, value in ids.items() if value.isdecimal() and len(value) > EXCEL_PRECISION
    }
    excess_digits = sum(len(ids[cell]) - EXCEL_PRECISION for cell in long_numbers)
    if excess_digits >= MIN_ZEROED_DIGITS and all(
        _has_excel_precision(ids[c]) for c in long_numbers
    ):
        rounded |= long_numbers
    missing = {cell for cell, value in ids.items() if is_placeholder(value)}
    # Zero is an id where the ids count from zero, and it has no more images than others have.
    zeros = {cell for cell, value in ids.items() if value.isdecimal() and not value.strip("0")}
    largest_count = max((counts[cell] for cell in ids.keys() - zeros - missing), default=0)
    counts_from_zero = any(value.lstrip("0") == "1" for value in ids.values())
    missing -= zeros
    missing |= {cell for cell in zeros if not counts_from_zero or counts[cell] > 2 * largest_count}
    return ids | dict.fromkeys(missing | rounded, ""), rounded


def _expand_number(text: str) -> str:
    """Write out a whole number in scientific notation, if the notation has all of its digits."""
    match = SCIENTIFIC_NOTATION.fullmatch(text)
    if match is None or len(match[1] or "") < int(match[2]):
        return text
    number = Decimal(text.replace(",", "."))
    return str(int(number)) if number == int(number) else text


def _has_excel_precision(digits: str) -> bool:
    """Whether all digits past the 15th are zeros, or the error of the nearest float."""
    truncated = Decimal(f"{Decimal(digits):.{EXCEL_PRECISION - 1}e}")
    return Decimal(digits) in (truncated, Decimal(float(truncated)))
