"""Reading the patient, eye and visit date columns of a table."""

from aptos.base.errors import InputError
from aptos.base.work import warn
from aptos.data.columns import Sheet
from aptos.data.names import EYES, squeeze
from aptos.data.patient_ids import Identity
from aptos.data.stated_ids import is_placeholder
from aptos.data.visit_dates import parse_date_column


def read_stated_identities(sheet: Sheet, is_manifest: bool = False) -> list[Identity]:
    """Return what each row states. The resolver, not this, discards placeholder patient ids.

    A manifest exists to state these values, so there an invalid eye or date raises `InputError`.
    In another table such an eye is unknown, and such a date column is skipped with a warning.
    """
    blank = [""] * len(sheet.table.rows)
    locations, eyes = sheet.places(), _read_eyes(sheet)
    if is_manifest:
        for location, eye, cell in zip(locations, eyes, sheet.role("eye") or blank, strict=True):
            if not eye and not is_placeholder(cell):
                raise InputError(
                    f"{location}: an eye is left, right, L, R, OS or OD. Received: {cell!r}"
                )
    # In a label file, a bare `date` may be the day of grading.
    cells = sheet.role("visit date") or (is_manifest and sheet.optional("date")) or blank
    try:
        dates = parse_date_column(["" if is_placeholder(c) else c for c in cells], locations)
    except InputError as error:
        if is_manifest:
            raise
        warn(f"{error} Until then, the column is not used.")
        dates = blank
    return list(map(Identity, read_stated_patients(sheet), eyes, dates))


def read_stated_patients(sheet: Sheet) -> list[str]:
    cells = sheet.role("patient") or [""] * len(sheet.table.rows)
    return [cell.removesuffix(".0") for cell in cells]


def _read_eyes(sheet: Sheet) -> list[str]:
    sides = EYES | ({"1": "right", "2": "left"} if "exameye" in sheet.keys else {})
    cells = sheet.role("eye") or [""] * len(sheet.table.rows)
    return [sides.get(squeeze(cell.removesuffix(".0")).removesuffix("eye"), "") for cell in cells]
