"""Writing predictions.csv, in the column order of the table that it replaces."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from aptos.base.files import as_cell, print_cells
from aptos.inference.predictions import COLUMNS, Row
from aptos.prediction.existing_csv import ExistingTable, get_header_cell

# aptos 0.2.0 wrote `absent` or `replaced` in this column.
LEGACY_STATE_COLUMN = "file_state"


def format_cell(column: str, value: object) -> str:
    """Return one of aptos's own values as valid UTF-8, which a file name need not be."""
    text = "" if value is None else str(as_cell(column, value))
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def write_predictions(
    path: Path, rows: Iterable[Row], previous: ExistingTable, user_columns: Iterable[str]
) -> None:
    """Each row's `user_cells` are written with the bytes that they were read from.

    `user_columns` are their keys. A returning image may have one that `previous` lacks.
    """
    columns = [column for column in previous.columns if column != LEGACY_STATE_COLUMN]
    columns = list(dict.fromkeys(chain(columns, COLUMNS, user_columns)))
    cells = (
        [
            format_cell(column, row[column])
            if column in COLUMNS
            else row["user_cells"].get(column, "")
            for column in columns
        ]
        for row in rows
    )
    # Without the byte order mark, Excel would read the user's text in a legacy code page.
    encoding = "utf-8-sig" if previous.has_byte_order_mark else "utf-8"
    with path.open("w", newline="", encoding=encoding, errors="surrogateescape") as file:
        print_cells(file, chain([list(map(get_header_cell, columns))], cells))
