"""From a file's bytes to a picture. The content decides the format; the name is never consulted."""

import stat
import threading
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from aptos.imaging.companion import mark_companion
from aptos.imaging.identity import Identity
from aptos.imaging.pixels import (
    DICOM,
    MAX_PIXELS,
    NotFundusError,
    Picture,
    Pixels,
    UnreadableError,
    check_size,
)
from aptos.imaging.raster import decode_raster

MAX_BYTES = 500_000_000
NO_MEMORY = "too large for the memory that is free"
PDF = b"%PDF"
BUNDLES = (b"PK\x03\x04", PDF, b"7z\xbc\xaf", b"Rar!", b"\x1f\x8b")
_LOADING = [threading.Lock() for _ in range(61)]


def read_bytes(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("not a regular file")
        _check_length(status.st_size)
        return path.read_bytes()
    except MemoryError as error:
        raise UnreadableError(NO_MEMORY) from error
    except OSError as error:
        raise UnreadableError(f"the file cannot be opened: {error.strerror}") from error


def _check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise UnreadableError(f"the file is past the limit of {MAX_BYTES // 10**6} MB")


def from_pillow(image: Image.Image) -> Pixels:
    """Its upright pixels. Pillow opens a file lazily, so damage shows only here."""
    check_size(*image.size)
    try:
        with _LOADING[id(image) % len(_LOADING)]:  # One image may be in a list twice.
            if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
                raise NotFundusError("not a single photograph: the image holds several pages")
            image.load()
        image = ImageOps.exif_transpose(image)
        if image.mode not in ("RGB", "RGBA", "L", "F") and not image.mode.startswith("I"):
            image = image.convert("RGBA")
        return np.asarray(image)
    except (OSError, ValueError, SyntaxError, AssertionError) as error:
        raise UnreadableError("the image is cut off, corrupt or closed") from error


def identify(content: bytes) -> Identity:
    """The patient and the eye, in the one format that names them."""
    if not DICOM.match(content):
        return Identity()
    from aptos.imaging.dicom import whose_eye

    return whose_eye(content)


def decode(content: bytes, short_side: float = np.inf) -> Picture:
    """Decode an image. A JPEG is reduced as far as leaves its short side `short_side` pixels."""
    if not content:
        raise UnreadableError("the file is empty")
    _check_length(len(content))
    if content.startswith(BUNDLES):
        reason = "an archive or a PDF: take out any photographs, and grade those"
        raise UnreadableError(mark_companion(reason) if content.startswith(PDF) else reason)
    try:
        if DICOM.match(content):
            from aptos.imaging.dicom import decode_dicom

            return replace(decode_dicom(content, short_side), source=content)
        return replace(decode_raster(content, short_side), source=content)
    except (UnreadableError, NotFundusError, ImportError):
        raise
    except UnidentifiedImageError as error:
        raise UnreadableError(
            "not a whole JPEG, PNG, TIFF, WebP, BMP, PPM or DICOM image"
        ) from error
    except Image.DecompressionBombError as error:
        raise UnreadableError(f"past the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:  # Each decoder has errors of its own, and their text can quote tags.
        if isinstance(error, MemoryError) or getattr(error, "code", 0) == cv2.Error.StsNoMem:
            raise UnreadableError(NO_MEMORY) from error
        raise UnreadableError("the file is cut off or corrupt") from error
