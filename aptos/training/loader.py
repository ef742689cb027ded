"""The data loader: builds batches ahead of the training step, on every core."""

import os
import pickle
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import current_process
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from aptos.base.arrays import Array
from aptos.base.work import MANY_CORES, cores, in_processes, in_threads
from aptos.training.batches import Batch, Batches, Row

SAMPLER_FILE = "sampler.pickle"


def load_batches(
    batches: Batches, rows: Iterable[list[Row]], on_gpu: bool
) -> Generator[Batch, None, None]:
    """Yield one batch for each item of `rows`, in order. The worker type changes no result.

    Threads suffice unless a GPU consumes the output of many cores, when the GIL limits them.
    """
    can_start_processes = os.name == "posix" and find_spec("loky") and not current_process().daemon
    if not (on_gpu and cores() >= MANY_CORES and can_start_processes):
        yield from in_threads(batches.build_batch, rows)
        return
    with TemporaryDirectory(prefix="aptos-batches-") as directory:
        # A large argument would block the start of each worker until the previous one had read it.
        Path(directory, SAMPLER_FILE).write_bytes(pickle.dumps(batches))
        write = partial(_write_batch, Path(directory))
        results = in_processes(write, enumerate(rows), chunk_size=1, prefetch_count=cores() + 4)
        with closing(results):
            for path, targets in results:
                images = np.asarray(np.load(path, mmap_mode="c"))
                path.unlink()  # The mapping keeps the pages until `images` is released.
                yield images, targets


@cache
def _read_sampler(directory: Path) -> Batches:
    batches: Batches = pickle.loads((directory / SAMPLER_FILE).read_bytes())
    return batches


def _write_batch(directory: Path, task: tuple[int, list[Row]]) -> tuple[Path, dict[str, Array]]:
    """Pass the images through the page cache, since a pipe would copy them in the parent."""
    index, rows = task
    images, targets = _read_sampler(directory).build_batch(rows)
    np.save(path := directory / f"{index}.npy", images)
    return path, targets
