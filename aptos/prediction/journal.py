"""The SQLite file beside a table: its result cache, and what its next update needs to know."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from aptos.base.errors import InputError, JobError
from aptos.base.outputs import beside
from aptos.inference.predictions import Row

FORMAT = 2
# `written` is unchanged since format 1. That format's results, in `fresh` and `written`, predate
# the DICOM visit tags and the refusal of montages, so they do not enter the cache.
SCHEMA = f"""
PRAGMA secure_delete = ON;
BEGIN;
CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, result TEXT);
CREATE TABLE IF NOT EXISTS written (name BLOB PRIMARY KEY, row TEXT);
CREATE TABLE IF NOT EXISTS detached (row TEXT);
DROP TABLE IF EXISTS fresh;
DROP TABLE IF EXISTS folders;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Journal:
    """A change takes effect at the next `commit`.

    `results` is the cache, and holds nothing that depends on a file name or a manifest. `written`
    describes each row of the table. `detached` holds the user's cells for images that left it.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self.commit = database, database.commit

    def has_results(self, key_prefix: str) -> bool:
        query = "SELECT 1 FROM results WHERE key GLOB ? LIMIT 1"
        return bool(self._database.execute(query, [f"{key_prefix}*"]).fetchone())

    def get_result(self, key: str) -> Row:
        """Return the cached result, or an empty dictionary."""
        match = self._database.execute("SELECT result FROM results WHERE key = ?", [key]).fetchone()
        return json.loads(match[0]) if match else {}

    def put_result(self, key: str, result: Row) -> None:
        self._database.execute("REPLACE INTO results VALUES (?, ?)", [key, json.dumps(result)])

    def iter_written(self) -> Iterator[Row]:
        return self._iter_rows("written")

    def iter_detached(self) -> Iterator[Row]:
        return self._iter_rows("detached")

    def record_table(self, written: Iterable[Row], detached: Iterable[Row]) -> None:
        self._database.execute("DELETE FROM written")
        self._database.execute("DELETE FROM detached")
        self._database.executemany(
            "INSERT INTO written VALUES (?, ?)",
            ((os.fsencode(row["image"]), json.dumps(row)) for row in written),
        )
        self._database.executemany(
            "INSERT INTO detached VALUES (?)", ([json.dumps(row)] for row in detached)
        )

    def clear(self) -> None:
        self._database.execute("DELETE FROM results")
        self.record_table([], [])

    def _iter_rows(self, table_name: str) -> Iterator[Row]:
        cursor = self._database.execute(f"SELECT row FROM {table_name} ORDER BY rowid")
        return (json.loads(row) for (row,) in cursor)


@contextmanager
def open_journal(table_path: Path, keep: bool) -> Iterator[Journal]:
    """The caller holds the lock on `table_path`. Unless `keep`, success deletes the journal."""
    path = beside(table_path, "journal")
    path.touch(0o600)
    try:
        with closing(sqlite3.connect(path)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise InputError(f"{table_path} was written by a later aptos. Upgrade this one.")
            database.executescript(SCHEMA)
            yield Journal(database)
            database.commit()
    except sqlite3.Error as error:
        raise JobError(f"Cannot keep the journal {path}: {error}") from error
    if not keep:
        path.unlink()
