"""What each further output of `predict` costs, and what a second run saves.

python -m benchmarks.outputs FOLDER [RUN]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import APTOS, header, row, timed

*files, last = sorted(Path(sys.argv[1]).resolve().iterdir())
with tempfile.TemporaryDirectory() as scratch:
    (folder := Path(scratch, "photos")).mkdir()
    for file in files:
        (folder / file.name).symlink_to(file)

    def show(job, table, *more):
        model = [f"--model={run}" for run in sys.argv[2:]]
        seconds, _ = timed(*APTOS, "predict", folder, *model, "--out", Path(scratch, table), *more)
        row(job, f"{seconds:.1f}")

    header(f"{len(files)} images", "seconds")
    show("`predict`", "plain.csv")
    show("with `--report`", "page.csv", "--report", Path(scratch, "review.html"))
    show("with `--lesions`", "maps.csv", "--lesions", Path(scratch, "maps"))
    (folder / last.name).symlink_to(last)
    show("`predict` again, with one new image", "plain.csv")
    show("the same with `--report`", "page.csv", "--report", Path(scratch, "review.html"))
