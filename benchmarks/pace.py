"""A row of `make bench-gpu`: images a second, and how much of the GPU they take."""

import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from statistics import mean

from benchmarks.common import row

BATCH = 64
QUERY = "--query-gpu=utilization.gpu,memory.used --format=csv,noheader,nounits --id=0 -lms 100"


@contextmanager
def watching_gpu():
    """Gives the cells for its mean use and its peak memory, which are filled in at the end."""
    cells = ["", ""]
    if not shutil.which("nvidia-smi"):
        yield cells
        return
    watcher = subprocess.Popen(["nvidia-smi", *QUERY.split()], stdout=subprocess.PIPE, text=True)
    try:
        yield cells
    finally:
        watcher.terminate()
    # A shared GPU answers [N/A].
    if readings := re.findall(r"(\d+), (\d+)\n", watcher.communicate()[0]):
        busy, memory = zip(*(map(int, reading) for reading in readings), strict=True)
        cells[:] = f"{mean(busy):.0f}%", f"{max(memory) / 1024:.1f} GB"


def pace(work, step, images, seconds):
    """The first step compiles, and starts any workers, so it is timed apart."""
    started = time.perf_counter()
    step()
    first = time.perf_counter() - started
    with watching_gpu() as cells:
        started, steps = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds or not steps:
            step()
            steps += 1
    row(work, f"{steps * images / elapsed:,.0f}", *cells, f"{first:.1f} s")
