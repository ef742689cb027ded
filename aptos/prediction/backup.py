"""A dated copy of any table whose replacement lacks one of its rows or cells."""

import csv
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from itertools import count
from pathlib import Path

from aptos.base.files import atomic, digest_file
from aptos.base.work import say
from aptos.data.names import EYES
from aptos.prediction.existing_csv import ExistingTable, make_unique, read_existing_table
from aptos.prediction.resaved_cells import is_equivalent, parse_number


def back_up_if_lossy(
    path: Path, replacement_path: Path, known_columns: Collection[str], key_column: str
) -> None:
    """Copy `path` if `replacement_path` lacks any of it. `key_column` pairs their rows."""
    if not path.exists() or _has_same_bytes(path, replacement_path):
        return
    table = read_existing_table(path, known_columns, key_column)
    lost_rows = _find_lost_rows(table, replacement_path, key_column)
    if lost_rows:
        referral_count = sum(is_equivalent(row.get("refer", ""), "true") for row in lost_rows)
        loss = f"lacks or changes {len(lost_rows):,} of its rows ({referral_count:,} to refer)"
    elif table.has_title:
        loss = "lacks the text above its header"
    else:
        return
    say(f"The previous {path} is kept as {_write_backup(path)}, because the new table {loss}.")


def _has_same_bytes(first: Path, second: Path) -> bool:
    has_same_size = first.stat().st_size == second.stat().st_size
    return has_same_size and digest_file(first) == digest_file(second)


def _find_lost_rows(
    table: ExistingTable, replacement_path: Path, key_column: str
) -> list[dict[str, str]]:
    unmatched: dict[object, list[dict[str, str]]] = defaultdict(list)
    for row in table.iter_records():
        unmatched[_normalize_key(row.get(key_column, ""))].append(row)
    with replacement_path.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
        reader = csv.reader(file)
        columns = make_unique(next(reader))
        for cells in reader:
            new_row = dict(zip(columns, cells, strict=True))
            candidates = unmatched.get(_normalize_key(new_row[key_column]), [])
            if match := next((row for row in candidates if _is_contained(row, new_row)), None):
                candidates.remove(match)
    return [row for rows in unmatched.values() for row in rows]


def _normalize_key(cell: str) -> object:
    return number if (number := parse_number(cell.strip())) is not None else cell.strip()


def _is_contained(old_row: Mapping[str, str], new_row: Mapping[str, str]) -> bool:
    return all(
        cell == (new_cell := new_row.get(column, ""))
        or is_equivalent(cell.strip(), new_cell.strip())
        or (column == "eye" and EYES.get(cell.strip().casefold()) == new_cell)
        for column, cell in old_row.items()
    )


def _write_backup(path: Path) -> Path:
    """Return the path of the copy. No file is overwritten, and an identical copy is reused."""
    for number in count(1):
        suffix = f"-{number}" if number > 1 else ""
        backup_path = path.with_stem(f"{path.stem}-before-{date.today()}{suffix}")
        if not os.path.lexists(backup_path):
            break
        if backup_path.is_file() and _has_same_bytes(path, backup_path):
            return backup_path
    with atomic(backup_path) as temporary_path:
        temporary_path.touch(0o600)
        shutil.copy(path, temporary_path)
    return backup_path
