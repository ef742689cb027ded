"""Finding the table in a text file or a workbook, however it was saved."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Union

from aptos.base.errors import InputError
from aptos.base.files import StrPath
from aptos.base.grades import GRADES
from aptos.data.names import parse_grade, split_name, squeeze

if TYPE_CHECKING:
    import pandas as pd

TableSource = Union[StrPath, "pd.DataFrame"]
MAX_BYTES = 500_000_000
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1000
HEADER_WITHIN = 50
SEPARATORS = "\t;,| "
MAX_CELLS = 30_000_000
FILLED_CELL = re.compile(rb'c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
XLS = b"\xd0\xcf\x11\xe0"
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """Rows with their numbers in the file. `header` is None in a bare list of ids and grades.

    `titled` says that lines above the table were passed over.
    """

    path: Path | str
    header: list[str] | None
    rows: list[Row]
    titled: bool = False

    def column(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]


def frame_table(frame: "pd.DataFrame", name: str) -> Table:
    """A DataFrame as it would be read from a file. An index that has a name is a column."""
    if any(each and each not in frame for each in frame.index.names):
        frame = frame.reset_index()
    cells = frame.astype(object).where(frame.notna(), "").itertuples(index=False)
    return Table(name, list(map(str, frame.columns)), list(_tidy(enumerate(cells))))


def read_table(path: Path, known: Collection[str]) -> Table:
    """The table whose header has the most of the `known` names, or else the likeliest table."""
    if not path.is_file():
        raise InputError(f"There is no file {path}")
    _check_size(path, path.stat().st_size)
    try:
        with path.open("rb") as file:
            workbook = file.read(len(XLS)) == XLS or zipfile.is_zipfile(file)
        rows = (_workbook_rows if workbook else _text_rows)(path, known)
    except (csv.Error, zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    if not rows:
        raise InputError(f"{path} is empty.")
    names, pairs, start = _fit(rows[:HEADER_WITHIN], known)
    _check_title(path, rows[:start], known)
    if not names and pairs and _is_pair(rows[start][1]):
        return Table(path, None, rows[start:])
    header = rows[start][1]
    return Table(path, header, [row for row in rows[start + 1 :] if row[1] != header], start > 0)


def _fit(rows: list[Row], known: Collection[str]) -> tuple[int, int, int]:
    """The known names in the best header, the rows of an id and a grade, and the table's start."""
    counts = [len({squeeze(cell) for cell in cells} & set(known)) for _, cells in rows]
    pairs = sum(_is_pair(cells) for _, cells in rows)
    widths = [len(cells) for _, cells in rows]
    usual = max(widths, key=widths.count, default=0)
    # One known word on a line of another width is part of a title.
    counts = [
        count if count > 1 or width == usual else 0
        for count, width in zip(counts, widths, strict=True)
    ]
    if any(counts):
        return max(counts), pairs + (usual > 1), counts.index(max(counts))
    return 0, pairs + (usual > 1), widths.index(usual) if rows else 0


def _check_title(path: Path, rows: list[Row], known: Collection[str]) -> None:
    """What stands above the table is passed over, so it must hold no labels."""
    under_header = False
    for number, cells in rows:
        graded = under_header and any(parse_grade(cell) in GRADES for cell in cells)
        if graded or any(split_name(cell)[1] for cell in cells):
            raise InputError(
                f"{path}, row {number}: this looks like a label, but its columns differ from "
                "those of the table below it. Give every row the same columns."
            )
        under_header |= len(set(map(squeeze, cells)) & set(known)) > 1


def _is_pair(cells: list[str]) -> bool:
    return len(cells) == 2 and parse_grade(cells[1]) is not None


def _text_rows(path: Path, known: Collection[str]) -> list[Row]:
    text = _text(path)

    def merit(separator: str) -> tuple[int, bool, int]:
        names, pairs, _ = _fit(list(islice(_split(text, separator), HEADER_WITHIN)), known)
        # Spaces also stand inside names, so they separate only where nothing else does as well.
        return min(names, 2), names > 0 and separator != " ", pairs

    rows = _limited(path, _split(text, max(SEPARATORS, key=merit)))
    if text.count('"') % 2 and len(rows[-1][1][-1].splitlines() if rows else []) > 1:
        after = rows[-2][0] if len(rows) > 1 else 0
        raise InputError(f"{path}: a quote that opens after row {after} is never closed.")
    return rows


def _text(path: Path) -> str:
    from bs4 import UnicodeDammit  # It takes longer to load than a photograph does to grade.

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a table. Save it as CSV (UTF-8) or xlsx.")
    return text


def _split(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return _tidy((reader.line_num, cells) for cells in reader)


def as_text(value: object) -> str:
    """A workbook, and a column of pandas with a gap, keep whole numbers as floats."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e20 else f"{value:.15g}"
    return str(value).strip()


def _tidy(rows: Iterable[tuple[int, Iterable[object]]]) -> Iterator[Row]:
    for number, values in rows:
        cells = list(map(as_text, values))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _workbook_rows(path: Path, known: Collection[str]) -> list[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(path):
        _check_extent(path)
    sheets = {}
    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                values = sheet.to_python(skip_empty_area=False)
                # A cell that is merged down over rows, such as a patient's id, counts in each.
                for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
                    for row in values[top + 1 : bottom + 1]:
                        if any(cell != "" for cell in row) and column < len(row):
                            row[column] = values[top][column]
                sheets[name] = _limited(path, _tidy(enumerate(values, start=1)))
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    fits = {name: _fit(rows[:HEADER_WITHIN], known)[0] for name, rows in sheets.items() if rows}
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1:
        raise InputError(f"{path}: the sheets {best} could each be meant. Keep only one.")
    return sheets[best[0]] if best else []


def _check_extent(path: Path) -> None:
    """A sheet is read as one rectangle, so one cell far from the table would fill the memory."""
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            width = height = 0
            for cell in FILLED_CELL.finditer(archive.read(name)):
                column = reduce(lambda number, letter: 26 * number + letter - ord("@"), cell[1], 0)
                width, height = max(width, column), max(height, int(cell[2]))
            if width * height > MAX_CELLS:
                raise InputError(
                    f"{path} is past the limit of {MAX_CELLS:,} cells in a sheet: it reaches to "
                    f"row {height:,} and column {width:,}. Delete what lies outside the table."
                )


def _limited(path: Path, rows: Iterator[Row]) -> list[Row]:
    kept: list[Row] = []
    for row in rows:
        if len(kept) == MAX_ROWS or len(row[1]) > MAX_COLUMNS:
            raise InputError(
                f"{path} is past the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
            )
        kept.append(row)
    return kept


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB for a table.")
