"""A run's held-out scores with their labels: what the score stage hands to the later ones."""

from pathlib import Path
from typing import Any

import pandas as pd

from aptos.base.errors import InputError
from aptos.base.files import write_csv
from aptos.runs.folder import RunFolder
from aptos.runs.migrations import format_1_scores

# `score` is empty where the image could not be graded. `fold` is the model that held it out.
COLUMNS = (
    *("image", "truth", "score", "fold", "group", "status", "reason"),
    *("patient", "eye", "camera", "seen_in", "sha256", "quality", "oedema_truth", "oedema_score"),
    "visit_date",
)
# What stands in for the numeric columns that format 1 lacks.
LATER = {"quality": "1", "oedema_truth": "", "oedema_score": ""}


def read_scores(folder: RunFolder) -> pd.DataFrame:
    try:
        if folder.scores.exists() or not folder.split.exists():
            table = read_text_table(folder.scores)
        else:
            table = format_1_scores(
                folder, *map(read_text_table, (folder.validation, folder.split))
            )
        table = table.assign(**{name: table.get(name, absent) for name, absent in LATER.items()})
        table = table.assign(visit_date=table.get("visit_date", ""))
        table = table[list(COLUMNS)].astype(dict.fromkeys(("truth", "fold", "group"), int))
        return table.assign(**{name: pd.to_numeric(table[name]) for name in ("score", *LATER)})
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The held-out scores of {folder.path} cannot be read: {error}") from error


def write_scores(folder: RunFolder, table: pd.DataFrame) -> None:
    write_csv(folder.scores, COLUMNS, as_rows(table))


def as_rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def read_text_table(path: Path) -> pd.DataFrame:
    """One of a run's own tables, with every cell as it was written."""
    return pd.read_csv(path, dtype=str, keep_default_na=False)
