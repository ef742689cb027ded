"""Decoding a PNG with libpng, which only warns of a fault that it finds after the last row."""

import logging
import re
from contextvars import ContextVar

import imagecodecs

from aptos.imaging.pixels import Pixels

# Data beyond the picture harms no pixel. Any other complaint about the stream means that it failed.
DAMAGE = re.compile(r"IDAT: (?!Too much image data|Extra compressed data)")
_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


def decode_png(content: bytes) -> Pixels:
    complaints: list[str] = []
    listening = _heard.set(complaints)
    try:
        pixels: Pixels = imagecodecs.png_decode(content)
    finally:
        _heard.reset(listening)
    if damage := next(filter(DAMAGE.search, complaints), None):
        raise ValueError(damage)
    return pixels


def _hear(record: logging.LogRecord) -> bool:
    if (complaints := _heard.get()) is not None:
        complaints.append(record.getMessage())
    return complaints is None


logging.getLogger("imagecodecs").addFilter(_hear)
