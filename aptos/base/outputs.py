"""The one rule for outputs: a job replaces only what the same kind of job wrote, unchanged since.

The proof is a receipt, the SHA-256 of each file as it was written, kept in a hidden folder beside
the output. A lock in that folder keeps a second job off the same output.
"""

import json
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from aptos.base.errors import InputError
from aptos.base.files import atomic, digest_file, write_text

BOOKKEEPING = ".aptos"
# A folder that holds this file holds our crops or thumbnails, which are not photographs to grade.
OUTPUT_MARK = ".aptos-output"
# Gives a hidden path to write to, which becomes the output if the block succeeds.
Writer = Callable[[], AbstractContextManager[Path]]


def beside(path: Path, ending: str) -> Path:
    """Where a job keeps a private file about its output, under whatever link that was named."""
    real = path.resolve()
    return real.parent / BOOKKEEPING / f"{real.name}.{ending}"


def get_pictures_directory(page_path: Path) -> Path:
    return page_path.with_name(f"{page_path.stem}_files")


@contextmanager
def locked(path: Path, shown: Path | None = None) -> Iterator[None]:
    """Be the only job that writes `path`. The system lets go of the lock if the job is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(beside(path, "lock"), blocking=False)
    home = beside(path, "lock").parent
    with suppress(FileExistsError):  # Whoever may write outputs here may keep their receipts too.
        home.mkdir(parents=True)
        shutil.copymode(home.parent, home)
    try:
        lock.acquire()
    except Timeout as error:
        raise InputError(
            f"Another job is writing {shown or path}. Wait for it, or choose another name."
        ) from error
    try:
        yield
    finally:
        lock.release()


class Outputs:
    """The files below `folder` that a job of one `kind` may write. Usable from any thread."""

    def __init__(self, folder: Path, receipts: Path, kind: str) -> None:
        self.folder, self.kind, self._receipts = folder, kind, receipts
        self._written: dict[str, set[str]] = defaultdict(set)
        for line in receipts.read_bytes().splitlines() if receipts.exists() else []:
            with suppress(ValueError):  # A kill can cut the last line off.
                its_kind, name, sha256 = json.loads(line)
                if its_kind == kind:
                    self._written[name].add(sha256)

    def check(self, name: str) -> None:
        path = self.folder / name
        if not path.exists():
            return
        if not path.stat().st_mode & stat.S_IWUSR:
            problem = "is write-protected"
        elif self._is_ours(name) or (path.is_file() and not path.stat().st_size):
            return
        elif name in self._written:
            problem = "was changed after aptos wrote it"
        else:
            problem = f"exists, and aptos has no record of writing it as {self.kind}"
        raise InputError(f"{path} {problem}. Choose another name, or move or delete that file.")

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        with atomic(self.folder / name) as draft:
            yield draft
            self.check(name)  # It may have been edited while the job ran.
            sha256 = digest_file(draft)
            with self._receipts.open("a") as file:  # First, so that no kill leaves a stray file.
                file.write("\n" + json.dumps([self.kind, name, sha256]))
        self._written[name] = {sha256}

    def remove(self, name: str) -> None:
        """Delete a file that is no longer wanted, if it is ours to delete."""
        path = self.folder / name
        if self._is_ours(name) or not path.exists():
            path.unlink(missing_ok=True)
            self._written.pop(name, None)
            with suppress(OSError):  # An empty directory's name can still identify a patient.
                for parent in Path(name).parents[:-1]:
                    (self.folder / parent).rmdir()

    def keep_only(self, names: Collection[str]) -> None:
        for name in self._written.keys() - names:
            self.remove(name)

    def _is_ours(self, name: str) -> bool:
        path = self.folder / name
        return name in self._written and path.is_file() and digest_file(path) in self._written[name]

    def _drop_old_receipts(self) -> None:
        receipts = [(self.kind, name, one) for name, all in self._written.items() for one in all]
        write_text(self._receipts, "\n".join(map(json.dumps, receipts)))


@contextmanager
def claim_file(path: Path, kind: str, suffix: str, editable: bool = False) -> Iterator[Writer]:
    """Lock an output file, and refuse it before the work starts if it may not be replaced.

    An `editable` file may have been changed by the user. The caller must preserve those changes.
    """
    if path.is_dir() or path.suffix.lower() != suffix:
        raise InputError(f"The output must be a file whose name ends in {suffix}. Received: {path}")
    real = path.resolve() if path.is_symlink() else path
    with locked(path):
        outputs = Outputs(real.parent, beside(path, "receipts"), kind)
        if editable and real.is_file() and real.name in outputs._written:
            outputs._written[real.name].add(digest_file(real))
        outputs.check(real.name)
        yield partial(outputs.writing, real.name)
        outputs._drop_old_receipts()


@contextmanager
def claim_folder(folder: Path, command: str) -> Iterator[Outputs]:
    """Lock a folder for a command's files, and never take over one that began as anything else."""
    mark = folder / OUTPUT_MARK
    occupied = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if occupied and not (mark.exists() and mark.read_text() == command):
        raise InputError(
            f"{folder} holds files that `aptos {command}` did not write. Choose another name."
        )
    write_text(mark, command)
    with locked(folder / command, folder):
        outputs = Outputs(
            folder, beside(folder / command, "receipts"), f"part of `aptos {command}`"
        )
        yield outputs
        outputs._drop_old_receipts()
