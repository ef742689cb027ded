"""Running a function over many items on every core, in order, with progress."""

import math
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from itertools import batched, chain
from multiprocessing import current_process
from pathlib import Path
from typing import Any

from aptos.base.errors import JobError

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
# From this many cores, and this many items for each, a process a core repays its start.
MANY_CORES, ITEMS_A_PROCESS = 6, 32
# Fewer threads wait less for each other, so there it takes this many items for each core.
LONG_JOB = 500
# Items travel to a process this many at a time, since each journey costs the parent a millisecond.
PARCEL = 4
ONE_THREAD = ("OPENCV_FOR_THREADS_NUM", "OPENBLAS_NUM_THREADS")
_ADOPTED: list[Callable[[Any], Any]] = []
_WARNINGS: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def cores() -> int:
    """The cores that this process may use, under its affinity mask and its container's quota."""
    count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if CPU_QUOTA.exists():
        quota, period = CPU_QUOTA.read_text().split()
        if quota != "max":
            count = min(count, math.ceil(int(quota) / int(period)))
    return count


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, on one thread a core, and never more than a few items ahead of the reader."""
    return _in_order(ThreadPoolExecutor(cores()), function, items, 4 * cores())


def in_processes[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    chunk_size: int = PARCEL,
    prefetch_count: int = 0,
) -> Generator[Result, None, None]:
    """Likewise with a process a core. Each gets a copy of `function` once, when it starts.

    At most `prefetch_count` chunks are in progress; the default is four for each core.
    """
    from loky import ProcessPoolExecutor  # Unlike Python's own, it never runs the caller's script.

    one_thread = dict.fromkeys(ONE_THREAD, "1")
    pool = ProcessPoolExecutor(
        cores(), initializer=_adopt, initargs=(function, os.getpid()), env=one_thread
    )
    try:
        chunks = batched(items, chunk_size)
        with closing(_in_order(pool, _call_adopted, chunks, prefetch_count or 4 * cores())) as done:
            yield from chain.from_iterable(done)
    except BrokenExecutor as error:
        raise JobError("A worker process was killed, perhaps for lack of memory.") from error


def _adopt(function: Callable[[Any], Any], parent: int) -> None:
    def outlive_nobody() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    _ADOPTED.append(function)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    threading.Thread(target=outlive_nobody, daemon=True).start()


def _call_adopted(items: Iterable[Any]) -> list[Any]:
    return list(map(_ADOPTED[0], items))


def _in_order[Item, Result](
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], prefetch_count: int
) -> Generator[Result, None, None]:
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= prefetch_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
        pool.shutdown()


def on_every_core[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    """In processes where threads would queue for Python's lock. `function` must change nothing."""
    least = ITEMS_A_PROCESS if cores() >= MANY_CORES else LONG_JOB if cores() > 1 else math.inf
    # A worker of the caller's own pool may start no process, and Kaggle lacks loky.
    suits = count >= least * cores() and not current_process().daemon and find_spec("loky")
    return (in_processes if suits else in_threads)(function, items)


def progress[Item](
    items: Iterable[Item], total: int, doing: str, unit: str = "image"
) -> Iterable[Item]:
    """Show a bar with the time left on standard error, once the work has taken a second."""
    if total == 1:
        return items
    from tqdm import tqdm

    if sys.stderr.isatty():
        return tqdm(items, doing, total, unit=unit, delay=1)
    line = "{l_bar}{r_bar}\n"  # A log or a notebook gets a whole line now and then.
    return tqdm(
        items, doing, total, unit=unit, delay=1, mininterval=15, maxinterval=60, bar_format=line
    )


def each[Item, Result](
    function: Callable[[Item], Result], items: Collection[Item], doing: str
) -> Iterable[Result]:
    """`in_threads` with a progress bar."""
    return progress(in_threads(function, items), len(items), doing)


def say(message: str) -> None:
    """Tell the user how the work is going. Results go to standard output instead."""
    bars = sys.stderr.isatty() and sys.modules.get("tqdm")  # The line goes above any bar.
    (bars.tqdm.write if bars else print)(message, file=sys.stderr)


def warn(message: str) -> None:
    """`say` something that bears on the figures, so that their page can repeat it."""
    heard = _WARNINGS.get()
    if heard is None or message not in heard:
        say(message)
        if heard is not None:
            heard.append(message)


@contextmanager
def hearing_warnings() -> Iterator[list[str]]:
    token = _WARNINGS.set(heard := list[str]())
    try:
        yield heard
    finally:
        _WARNINGS.reset(token)
