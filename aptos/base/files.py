"""Writing files so that they are whole or absent."""

import csv
import hashlib
import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

StrPath = str | os.PathLike[str]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which takes the name `path` only if the block succeeds.

    It has the permissions of the file that it will replace from the start.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part{''.join(path.suffixes[-2:])}")
    try:
        if path.exists():
            draft.touch(0o600)
            with suppress(PermissionError, LookupError, AttributeError):  # Not ours to give.
                shutil.chown(draft, group=path.stat().st_gid)
            draft.chmod(path.stat().st_mode | stat.S_IWUSR)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def copy_file(source: Path, path: Path) -> None:
    with atomic(path) as draft:
        shutil.copyfile(source, draft)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def write_csv(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[Any, Any]], verbatim: bool = False
) -> None:
    """Stream rows to a CSV file. Unless `verbatim`, no cell can be read as a formula."""
    cells = (
        [row[name] if verbatim else as_cell(name, row[name]) for name in columns] for row in rows
    )
    write_cells(path, chain([columns], cells))


def write_cells(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with (
        atomic(path) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        print_cells(file, rows)


def print_cells(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    # The module quotes a line break only if it is part of the terminator.
    quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for cells in rows:
        broken = any(isinstance(cell, str) and "\r" in cell for cell in cells)
        (quoting if broken else writer).writerow(cells)


def as_cell(column: str, value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
        # "./" leaves a path pointing at its file; an apostrophe is a spreadsheet's mark for text.
        return ("./" if column.endswith("image") else "'") + value
    return value


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def as_paths(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(each) for each in paths]
