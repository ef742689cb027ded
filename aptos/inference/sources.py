"""The forms in which Python callers hand over images."""

import io
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from os.path import abspath, commonpath, relpath
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image

from aptos.base.errors import InputError
from aptos.base.files import StrPath
from aptos.data.images import ImageFile, find_images
from aptos.imaging.decode import MAX_BYTES
from aptos.imaging.pixels import Pixels
from aptos.imaging.preprocess import Content

Source = StrPath | bytes | BinaryIO | Image.Image | Pixels
Sources = Source | Iterable[Source] | Mapping[str, Source]
BYTES = bytes | bytearray | memoryview


class Named(NamedTuple):
    file: ImageFile
    content: Content


def as_content(source: Any) -> Content:
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if isinstance(source, np.ndarray | Image.Image):
        return source
    if isinstance(source, BYTES):
        return bytes(source)
    if isinstance(source, io.TextIOBase):
        raise InputError('An image file must be opened for bytes, as in open(path, "rb").')
    if getattr(source, "closed", False):
        raise InputError(f"The file {file_name(source)} has been closed.")
    if hasattr(source, "read"):
        if getattr(source, "seekable", bool)():
            source.seek(0)
        return bytes(source.read(MAX_BYTES + 1))
    raise InputError(
        "An image is a path, bytes, an open file, a Pillow image or a NumPy array. "
        f"Received: {type(source)}"
    )


def file_name(source: Any) -> str:
    """What an open file is called, if anything."""
    name = getattr(source, "name", "")
    return name if isinstance(name, str) else ""


def named(images: Any) -> Iterator[Named]:
    """An image without a name is called after its position."""
    if isinstance(images, Mapping):
        for name, source in images.items():
            yield Named(ImageFile(Path(), str(name)), as_content(source))
        return
    single = isinstance(images, str | os.PathLike | BYTES) or hasattr(images, "read")
    if single or getattr(images, "ndim", 0) in (2, 3) or not isinstance(images, Iterable):
        images = [images]
    # A generator may close each file as soon as the next is asked for.
    sources = [(file_name(source), as_content(source)) for source in images]
    paths = [content for _, content in sources if isinstance(content, Path)]
    files = deque(find_images(paths) if paths else [])  # Together, so that their folders tell.
    if len(paths) == len(sources):
        yield from (Named(file, file.path) for file in files)
        return
    opened = [
        Path(abspath(name)) for name, content in sources if name and isinstance(content, bytes)
    ]
    above = commonpath([one.parent for one in opened]) if opened else ""
    for position, (name, content) in enumerate(sources):
        if not isinstance(content, Path):
            name = Path(relpath(name, above)).as_posix() if name and above else str(position)
            yield Named(ImageFile(Path(), name), content)
            continue
        while files and Path(abspath(files[0].path)).is_relative_to(abspath(content)):
            yield Named(file := files.popleft(), file.path)
