"""What more cores would give, from the share of the work that cannot be spread over them.

python -m benchmarks.cores FOLDER [RUN]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from aptos import Grader
from aptos.base import work
from aptos.prediction.predict import run_prediction_job
from benchmarks.common import header, row

CORES = 16
folder, grader = Path(sys.argv[1]), Grader.load(*sys.argv[2:])
images = len(list(folder.iterdir()))
work.MANY_CORES = work.ITEMS_A_PROCESS = 1  # A process for each core, however few there are.


def spent():
    """CPU seconds of this process, with all its threads, and of its finished workers."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time(), children.ru_utime + children.ru_stime


header("job", "ms an image in the workers", "in the parent", "its limit", f"{CORES} cores")
for name in ("predict", "predict --report"):
    with tempfile.TemporaryDirectory() as out:
        before, report = spent(), Path(out, "review.html") if "report" in name else None
        run_prediction_job(grader, [folder], Path(out, "out.csv"), report=report)
        parent, workers = ((now - then) / images for now, then in zip(spent(), before, strict=True))
    projected = min(1 / parent, CORES / (parent + workers))
    paces = (f"{pace:,.0f} images/s" for pace in (1 / parent, projected))
    row(name, f"{1000 * workers:.1f}", f"{1000 * parent:.2f}", *paces)
