"""Beginning a run in a folder, and putting a new run in the place of an old one."""

import json
import platform
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import aptos
from aptos.base.errors import InputError
from aptos.base.files import copy_file, write_json
from aptos.base.outputs import locked
from aptos.runs.folder import RunFolder
from aptos.runs.migrations import FORMAT

LIBRARIES = (
    "keras tensorflow jax torch tf2onnx onnxruntime numpy opencv-python-headless opencv-python "
    "pillow scikit-learn pandas"
)


@contextmanager
def claim_run(out: Path, overwrite: bool, inputs: Iterable[Path]) -> Iterator[RunFolder]:
    """Lock a folder for a run, and refuse at once what could never be accepted."""
    folder = RunFolder(out)
    if any(out.resolve() == each.resolve() for each in inputs):
        raise InputError(f"{out} is an input of this run. Choose another --out.")
    is_run = _has_card(folder) or read_record(folder) or _has_card(folder.replacement)
    if not is_run and (out.is_file() or any(out.glob("[!.]*"))):
        raise InputError(f"{out} holds files that are not a run. Choose an empty or a new folder.")
    with locked(folder.record, out):
        if folder.finished and not overwrite:
            raise InputError(
                f"{out} holds a finished run. Choose another --out, or pass --overwrite."
            )
        yield folder


def _has_card(folder: RunFolder) -> bool:
    """A shared grader has no record, and other tools keep a grader.json too."""
    with suppress(OSError, ValueError, TypeError):
        return {"format", "decision"} <= set(json.loads(folder.card.read_bytes()))
    return False


def read_record(folder: RunFolder) -> dict[str, Any] | None:
    """None unless aptos wrote it: other tools keep a run.json too."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record: dict[str, Any] = json.loads(folder.record.read_bytes())
        if record["versions"]["aptos"]:
            return record
    return None


def begin_run(folder: RunFolder, facts: Mapping[str, object]) -> None:
    """Clear away any earlier attempt, and note what this run is made from and with."""
    installed = {each.name.lower().replace("_", "-"): each.version for each in distributions()}
    versions = {"aptos": aptos.__version__, "python": platform.python_version()}
    versions |= {name: installed[name] for name in LIBRARIES.split() if name in installed}
    _remove_all_but(folder, {folder.record.name})
    write_json(folder.record, {"format": FORMAT, "versions": versions, **facts})
    folder.progress.mkdir()


def adopt_replacement(folder: RunFolder) -> None:
    """Move the finished replacement in. It stays whole until the end, so a kill loses nothing."""
    files = folder.replacement.files()
    for path in sorted(files, key=lambda path: path == folder.replacement.card):
        copy_file(path, folder.path / path.name)
    _remove_all_but(folder, {path.name for path in files})
    folder.replacement.card.unlink()
    shutil.rmtree(folder.replacement.path)


def _remove_all_but(folder: RunFolder, names: set[str]) -> None:
    for path in folder.files():
        if path.name not in names:
            path.unlink()
    if folder.progress.exists():
        shutil.rmtree(folder.progress)
