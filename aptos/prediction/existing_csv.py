"""Reading a table that is about to be replaced, with every cell exactly as it was saved."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

from aptos.base.errors import InputError
from aptos.data.names import squeeze

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
# A header holds the key column and this many known columns in all, which no label file does.
MIN_KNOWN_COLUMNS = 4
# aptos 0.2.0 did not write these, so a column such as "Visit date" may be the user's own.
EXACT_NAME_COLUMNS = {"visit_date", "dicom_uid"}
# Separates a repeated column name from its occurrence number.
REPEAT_MARK = "\0"


@dataclass(frozen=True)
class ExistingTable:
    """Bytes that are not UTF-8 are held as surrogates, so they can be written back unchanged.

    `columns` are unique. `has_title` is true if there is text above the header.
    """

    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    has_title: bool = False
    has_byte_order_mark: bool = False

    def iter_records(self) -> Iterator[dict[str, str]]:
        """Yield each row's non-empty cells by column."""
        for cells in self.rows:
            yield {column: cell for column, cell in zip(self.columns, cells, strict=False) if cell}


def read_existing_table(
    path: Path, known_columns: Collection[str], key_column: str
) -> ExistingTable:
    """Return an empty table if `path` is absent or empty. Raise `InputError` if it is no table."""
    if not path.exists() or not path.stat().st_size:
        return ExistingTable()
    from bs4.dammit import EncodingDetector  # A first run does not pay for this import.

    content, declared_encoding = EncodingDetector.strip_byte_order_mark(path.read_bytes())
    try:
        text = content.decode(declared_encoding or "utf-8", "surrogateescape")
    except UnicodeError as error:
        raise _build_error(path, f"it is not valid {declared_encoding}") from error
    lines = io.StringIO(text, newline="").readlines()
    header_index, separator = _find_header(path, lines, known_columns, key_column)
    reader = csv.reader(islice(lines, header_index, None), delimiter=separator, strict=True)
    try:
        header, *rows = (cells for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        raise _build_error(path, f"line {header_index + reader.line_num}: {error}") from error
    for cells in (header, *rows):
        while not cells[-1]:
            cells.pop()
    header += [""] * (max(map(len, rows), default=0) - len(header))
    table = ExistingTable(
        make_unique(_restore_names(header, known_columns)),
        rows,
        has_title=any(line.strip(f"{SEPARATORS} \r\n") for line in lines[:header_index]),
        has_byte_order_mark=bool(declared_encoding),
    )
    return _drop_pandas_index(table)


def make_unique(header: Iterable[str]) -> list[str]:
    counts: Counter[str] = Counter()
    columns = []
    for name in header:
        columns.append(f"{name}{REPEAT_MARK}{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return columns


def get_header_cell(column: str) -> str:
    """Invert `make_unique` for one column."""
    return column.partition(REPEAT_MARK)[0]


def _find_header(
    path: Path, lines: Sequence[str], known_columns: Collection[str], key_column: str
) -> tuple[int, str]:
    """Return the header's line index and its separator."""
    for (index, line), separator in product(enumerate(lines[:MAX_TITLE_LINES]), SEPARATORS):
        names = {cell.strip('" \r\n').lower() for cell in line.split(separator)}
        if key_column in names and len(names.intersection(known_columns)) >= MIN_KNOWN_COLUMNS:
            return index, separator
    raise _build_error(path, f"it has no header with `{key_column}` and aptos's other columns")


def _restore_names(header: Sequence[str], known_columns: Collection[str]) -> list[str]:
    """Undo a change of case or spacing in a known column's name, unless that name is taken."""
    missing_columns = {*known_columns} - {*header} - EXACT_NAME_COLUMNS
    names = {squeeze(column): column for column in missing_columns}
    return [names.pop(squeeze(cell), cell) for cell in header]


def _drop_pandas_index(table: ExistingTable) -> ExistingTable:
    """`DataFrame.to_csv` numbers the rows from 0 in an unnamed first column."""
    first_cells = {cells[0] for cells in table.rows}
    if table.columns[0] not in ("", "Unnamed: 0") or first_cells != {
        str(index) for index in range(len(table.rows))
    }:
        return table
    columns = make_unique(map(get_header_cell, table.columns[1:]))
    return replace(table, columns=columns, rows=[cells[1:] for cells in table.rows])


def _build_error(path: Path, problem: str) -> InputError:
    return InputError(
        f"{path} was changed after aptos wrote it: {problem}. Repair or move that file, or choose "
        "another name."
    )
