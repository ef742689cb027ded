"""Grading files into a cache by content hash, from which a rerun or a killed job continues."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import aptos
from aptos.base.grades import UNREADABLE
from aptos.base.work import in_threads, progress, say
from aptos.data.images import ImageFile
from aptos.imaging.look import Look
from aptos.imaging.preprocess import load
from aptos.inference.grader import Grader, Result
from aptos.inference.predictions import Row
from aptos.prediction.journal import Journal

COMMIT_SECONDS = 0.5
# Receives the completed and the total image count, and returns the grader for the next images.
ProgressCallback = Callable[[int, int], Grader]
# File contents, under keys that the writer chooses.
RenderedFiles = dict[str, bytes]


class ArtifactWriter(Protocol):
    """Writes the parts of a result that its row does not hold."""

    @staticmethod
    def render(result: Result) -> RenderedFiles:
        """This may run in another process."""

    def write(self, row: Row, files: RenderedFiles) -> Row:
        """Return the fields to cache for `is_complete`. They must not depend on the file name."""

    def is_complete(self, row: Row) -> bool: ...


@dataclass(frozen=True)
class GradedFiles:
    """`keys` has each file's key in the journal. `cached_count` files needed no grading."""

    journal: Journal
    files: Sequence[ImageFile]
    keys: Sequence[str]
    cached_count: int

    def iter_results(self) -> Iterator[Row]:
        """Yield one row for each file. Its patient, eye and visit are those of its own tags."""
        for file, key in zip(self.files, self.keys, strict=True):
            yield self.journal.get_result(key) | {
                "image": file.name,
                "relative_prefix": file.branch,
            }


def grade_files(
    grader: Grader,
    files: Sequence[ImageFile],
    journal: Journal,
    writers: Sequence[ArtifactWriter] = (),
    pace: ProgressCallback | None = None,
) -> GradedFiles:
    """Grade the `files` that have no cached result, or whose artifacts are incomplete."""
    keys = _find_cached_keys(grader, files, journal, writers)
    pending = [index for index, key in enumerate(keys) if not key]
    if cached_count := len(files) - len(pending):
        say(f"Kept {cached_count:,} results, since neither the images nor the grader have changed.")
    renderers = [writer.render for writer in writers]

    def grade_batch(batch: Sequence[ImageFile]) -> list[tuple[Row, Look, list[RenderedFiles]]]:
        current = grader  # `pace` may replace it during this batch.
        photographs = [(file, current.examine(file.path, bool(renderers))) for file in batch]
        return [
            (result.row, result.photograph.look, [render(result) for render in renderers])
            for result in current.judge_batch(photographs)
        ]

    batches = grader.in_batches(files[index] for index in pending)
    if pace:
        graded = in_threads(grade_batch, batches)
    else:
        graded = grader.spread(grade_batch, batches, len(pending))
    outcomes = progress(chain.from_iterable(graded), len(pending), "Grading")
    commit_time = time.monotonic()
    with grader.watching() as watch:
        for completed_count, (row, look, rendered) in enumerate(outcomes, start=1):
            watch(look)
            for writer, rendered_files in zip(writers, rendered, strict=True):
                row |= writer.write(row, rendered_files)
            # A file that cannot be opened has no hash, and its result is only its reason.
            key = _get_cache_key(row["model"], row["sha256"] or row["reason"])
            del row["image"]
            journal.put_result(key, journal.get_result(key) | row)
            keys[pending[completed_count - 1]] = key
            if time.monotonic() - commit_time > COMMIT_SECONDS:
                journal.commit()
                commit_time = time.monotonic()
            if pace:
                grader = pace(completed_count, len(pending))
        journal.commit()
    return GradedFiles(journal, files, keys, cached_count)


def _get_cache_key(grader_hash: str, sha256: str) -> str:
    """`grader_hash` covers the models and every option that changes a result."""
    return f"{aptos.__version__} {grader_hash} {sha256}"


def _find_cached_keys(
    grader: Grader, files: Sequence[ImageFile], journal: Journal, writers: Sequence[ArtifactWriter]
) -> list[str]:
    """Return each file's cache key, or "" if it must be graded.

    Every file is hashed, since a copy can give another photograph the same size and timestamp.
    """
    if not journal.has_results(_get_cache_key(grader.hash, "")):
        return [""] * len(files)
    keys = []
    for file, sha256 in zip(files, in_threads(lambda file: load(file.path)[1], files), strict=True):
        result = journal.get_result(key := _get_cache_key(grader.hash, sha256))
        # An unreadable file is retried: the cause may have been a lack of memory.
        is_reusable = result.get("status", UNREADABLE) != UNREADABLE and all(
            writer.is_complete(result | {"image": file.name}) for writer in writers
        )
        keys.append(key if is_reusable else "")
    return keys
