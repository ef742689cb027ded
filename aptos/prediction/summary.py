"""What `predict` prints: each result or one JSON object, and then the counts."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from aptos.base.grades import GRADE_NAMES, GRADED, OEDEMA, UNGRADABLE, UNREADABLE
from aptos.base.work import say
from aptos.inference.predictions import COLUMNS, FORMAT, Row
from aptos.prediction.batch import Batch

MAX_PRINTED_ROWS = 20
JSON_COUNTS = ("images", GRADED, UNGRADABLE, UNREADABLE, "refer", "patient_unknown", "kept", "new")


def print_summary(
    batch: Batch, grader_hash: str, table_path: Path, patients_path: Path | None, as_json: bool
) -> None:
    counts = Counter(kept=batch.graded.cached_count)
    for row in batch.iter_rows():
        counts.update(["images", row["status"]])
        counts.update(key for key in ("refer", "new", "superseded") if row[key])
        counts["patient_unknown"] += not row["patient"]
    if as_json:
        head = {"format": FORMAT, "table": str(table_path), "model": grader_hash}
        _print_json(head | {name: counts[name] for name in JSON_COUNTS}, batch.iter_rows())
    elif counts["images"] <= MAX_PRINTED_ROWS:
        print(*map(format_prediction, batch.iter_rows()), sep="\n", flush=True)
    _log_counts(counts, table_path, patients_path)


def _print_json(head: Row, rows: Iterable[Row]) -> None:
    """Print row by row, so that memory stays flat."""
    print(json.dumps(head)[:-1] + ', "rows": [', end="")
    for index, row in enumerate(rows):
        print("," * bool(index), json.dumps({key: row[key] for key in COLUMNS}), sep="\n", end="")
    print("\n]}", flush=True)


def _log_counts(counts: Counter[str], table_path: Path, patients_path: Path | None) -> None:
    superseded_count, unknown_count = counts["superseded"], counts["patient_unknown"]
    retake_count = counts["images"] - counts[GRADED] - superseded_count
    referrals = f"{counts['refer'] - superseded_count:,} to refer"
    if retake_count:
        referrals += f", of which {retake_count:,} for a retake"
    if superseded_count:
        referrals += f". No retake is needed for {superseded_count:,} beside a graded image"
    images = "1 image" if counts["images"] == 1 else f"{counts['images']:,} images"
    say(
        f"{images}: {counts[GRADED]:,} graded, {counts[UNGRADABLE]:,} ungradable, "
        f"{counts[UNREADABLE]:,} unreadable. {referrals}. The table is {table_path}"
    )
    if patients_path and unknown_count:
        say(
            f"{unknown_count:,} images have a row of their own in {patients_path}, because their "
            "patient is unknown. --manifest TABLE or --name-pattern can say whose they are."
        )
    elif not patients_path and unknown_count < counts["images"]:
        say("These images name their patients. --patients FILE.csv adds a summary by patient.")


def format_prediction(row: Row) -> str:
    name = row["image"] if row["image"].isprintable() else ascii(row["image"])
    if row["status"] != GRADED:
        action = "No retake is needed." if row["superseded"] else "Refer, or take it again."
        return f"{name}: {row['status']} ({row['reason']}). {action}"
    action = "Refer." if row["refer"] else "No referral."
    if OEDEMA in row["refer_for"]:
        action = f"Signs of macular oedema. {action}"
    if row["reason"]:
        action = f"{row['reason'].capitalize()}. {action}"
    grade = f"grade {row['grade']} ({GRADE_NAMES[row['grade']]})"
    return f"{name}: {grade}, score {row['score']:.2f}. {action}"
