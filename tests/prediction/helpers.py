"""Functions for tests that run `predict` into one table several times."""

import pandas as pd
from PIL import Image

from tests.helpers import drawn


def read_table(path, index_column="image"):
    return pd.read_csv(path, dtype=str, keep_default_na=False).set_index(index_column, drop=False)


def read_backups(path):
    return [backup.read_bytes() for backup in sorted(path.parent.glob(f"{path.stem}-before-*"))]


def save_eye(path, index):
    """The stored run clears the eyes of index 0 and 5, and refers those of index 3 and 4."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(drawn(index)).save(path)


def add_user_columns(path):
    table = read_table(path)
    table.insert(2, "Seen by", "Dr " + table["image"])
    table.assign(sum="=1+1", change="-1").to_csv(path, index=False)
