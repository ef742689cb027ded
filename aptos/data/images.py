"""Finding the images below a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from aptos.base.errors import InputError, some
from aptos.base.files import StrPath
from aptos.base.outputs import BOOKKEEPING, OUTPUT_MARK
from aptos.base.work import say
from aptos.imaging.pixels import DICOM

READABLE = "jpg jpeg jpe jfif png tif tiff webp bmp ppm pgm dcm dicom"
# These are listed too, as unreadable, so that no photograph goes missing without a word.
UNSUPPORTED = "gif heic heif avif jp2 j2k jxl psd cr2 cr3 nef arw dng e2e fda fds"
BUNDLES = (".zip", ".pdf", ".7z", ".rar", ".tar", ".tgz", ".gz")
TABLES = (".csv", ".tsv", ".xlsx", ".xls")
SUFFIXES = frozenset(f".{name}" for name in f"{READABLE} {UNSUPPORTED}".split())
SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0{4}|" + DICOM.pattern, re.DOTALL
)


@dataclass(frozen=True, slots=True)
class ImageFile:
    """`name` is the path below `folder`, with forward slashes.

    Where several folders were given, `branch` leads from the one above them all to this one.
    """

    folder: Path
    name: str
    branch: str = ""

    @property
    def path(self) -> Path:
        return self.folder / self.name


def find_images(paths: Sequence[StrPath]) -> list[ImageFile]:
    """Every image in these files and folders, in a stable order, each under a name of its own."""
    found: list[ImageFile] = []
    passed_over: list[int] = [0]
    for path in map(Path, paths):
        if path.is_dir():
            found += (ImageFile(path, name) for name in _walk(path, passed_over))
        elif not path.exists():
            raise InputError(f"There is no file or folder {path}")
        elif path.suffix.lower() in TABLES:
            passed_over[0] += 1
        else:
            found.append(ImageFile(path.parent, path.name))
    if not found:
        given = some(list(map(str, paths)))
        raise InputError(f"No JPEG, PNG, TIFF, WebP, BMP, PPM or DICOM images are in {given}")
    if passed_over[0]:
        say(f"Passed over {passed_over[0]:,} hidden folders and files that are not images.")
    return _told_apart(found) if len(paths) > 1 else found


def is_bundle(name: str) -> bool:
    return name.lower().endswith(BUNDLES)


def _told_apart(files: list[ImageFile]) -> list[ImageFile]:
    folders = {each.folder: Path(os.path.abspath(each.folder)).parts for each in files}
    # `commonpath` would refuse folders on two drives, which have no folder above them both.
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*folders.values(), strict=False))
    shared = [names[0] for names in levels]
    branches = {folder: Path(*parts[len(shared) :]) for folder, parts in folders.items()}
    if max(Counter(each.name for each in files).values()) == 1:
        return [replace(each, branch=branches[each.folder].as_posix()) for each in files]
    names = dict.fromkeys((branches[each.folder] / each.name).as_posix() for each in files)
    return [ImageFile(Path(*shared), name) for name in names]


def _walk(root: Path, passed_over: list[int]) -> Iterator[str]:
    visited = set()
    closed: list[OSError] = []
    for folder, subfolders, files in os.walk(root, onerror=closed.append, followlinks=True):
        real = os.path.realpath(folder)
        prefix = Path(folder).relative_to(root).as_posix() + "/"
        if ours := OUTPUT_MARK in files and prefix != "./":
            say(f"Passed over {folder}, which aptos wrote.")
        if real in visited or ours:
            subfolders.clear()
            continue
        visited.add(real)
        shown = [name for name in subfolders if not name.startswith((".", "__MACOSX"))]
        images = [name for name in sorted(files) if _is_image(folder, name)]
        passed_over[0] += len({*subfolders} - {*shown, BOOKKEEPING}) + len(files) - len(images)
        subfolders[:] = sorted(shown, key=lambda name: (Path(folder, name).is_symlink(), name))
        yield from (prefix.removeprefix("./") + name for name in images)
    # A folder that cannot be listed may hold images, so it gets a row, as unreadable.
    yield from (Path(error.filename).relative_to(root).as_posix() for error in closed)


def _is_image(folder: str, name: str) -> bool:
    if name.startswith("._") or name.upper() == "DICOMDIR":
        return False
    if os.path.splitext(name)[1].lower() in SUFFIXES or is_bundle(name):
        return True
    path = Path(folder, name)
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return SIGNATURE.match(file.read(132)) is not None
    except OSError:
        return True
