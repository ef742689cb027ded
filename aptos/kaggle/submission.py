"""The submission file: one grade for every id, whatever became of its image."""

from collections import Counter
from pathlib import Path

from aptos.base.errors import InputError, some
from aptos.base.files import write_csv
from aptos.base.grades import GRADED, REFERABLE
from aptos.base.outputs import claim_file
from aptos.base.work import say
from aptos.data.columns import Columns
from aptos.data.images import find_images
from aptos.data.labels import locate, read_ids
from aptos.inference.grader import Grader
from aptos.prediction.job import ProgressCallback, grade_files
from aptos.prediction.journal import open_journal

COLUMNS = ("id_code", "diagnosis")
# The middle of the scale, where a wrong guess costs kappa least. It also does not read as healthy.
FALLBACK = REFERABLE
# Every id needs a grade, and even in a poor photograph the model's is better than that constant.
SUBMIT_STRICTNESS = 0


def submit(
    grader: Grader,
    test: Path,
    images: Path,
    out: Path,
    columns: Columns = Columns(),
    pace: ProgressCallback | None = None,
) -> None:
    """Write `id_code,diagnosis` in the order of the test file, with its ids exactly as they are."""
    ids = read_ids(test, columns)
    files = find_images([images])
    positions = locate(ids, [file.name for file in files], files[0].folder)
    wanted = list(dict.fromkeys(position for position in positions if position is not None))
    if not wanted:
        raise InputError(
            f"No id in {test} has an image in {images}: {some([row.image for row in ids], 3)}"
        )
    with claim_file(out, "a submission", ".csv") as writer, open_journal(out, False) as journal:
        graded = grade_files(grader, [files[position] for position in wanted], journal, pace=pace)
        outcomes: dict[int | None, tuple[str, int]] = {None: ("missing", FALLBACK)}
        for position, row in zip(wanted, graded.iter_results(), strict=True):
            outcomes[position] = (
                row["status"],
                row["grade"] if row["status"] == GRADED else FALLBACK,
            )
        table = (
            {"id_code": label.image, "diagnosis": outcomes[position][1]}
            for label, position in zip(ids, positions, strict=True)
        )
        with writer() as draft:
            write_csv(draft, COLUMNS, table, verbatim=True)
    causes = Counter(outcomes[position][0] for position in positions)
    del causes[GRADED]
    detail = ", ".join(f"{count:,} {cause}" for cause, count in causes.items())
    say(
        f"{len(ids):,} ids, of which {causes.total():,} got the fallback grade {FALLBACK}"
        + (f": {detail}." if detail else ".")
    )
