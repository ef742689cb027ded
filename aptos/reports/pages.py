"""What both HTML pages share: escaped templates and pictures."""

from collections.abc import Iterable
from pathlib import Path

import cv2
from jinja2 import Environment, PackageLoader, StrictUndefined

import aptos
from aptos.base.arrays import Array
from aptos.base.files import write_text
from aptos.imaging.decode import decode
from aptos.imaging.pixels import Picture, Pixels, halve, shrink

# A picture to zoom into keeps a short side of this many pixels, if the file has them.
LEAST_DETAIL, MOST_BYTES = 1400, 4_000_000
# JPEG markers: a baseline frame, its tables, its restart interval and Adobe's colour transform.
PICTURE_SEGMENTS, START_OF_SCAN = {0xC0, 0xC1, 0xC4, 0xDB, 0xDD, 0xEE}, 0xDA
METADATA_SEGMENTS = {*range(0xE0, 0xF0), 0xFE}
TEMPLATES = Environment(
    loader=PackageLoader("aptos.reports"), autoescape=True, undefined=StrictUndefined
)


def write_page(path: Path, template: str, **values: object) -> None:
    write_text(path, TEMPLATES.get_template(template).render(version=aptos.__version__, **values))


def shrunk(pixels: Pixels, longer_side: int) -> Pixels:
    while max(pixels.shape[:2]) >= 2 * longer_side and min(pixels.shape[:2]) > 1:
        pixels = halve(pixels)
    height, width = pixels.shape[:2]
    scale = longer_side / max(height, width)
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return pixels if scale >= 1 else cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def in_detail(picture: Picture) -> bytes:
    """A JPEG to zoom into. The camera's own costs next to nothing, and loses nothing."""
    small = picture.plain_jpeg and len(picture.source) <= MOST_BYTES
    if small and (bare := _without_metadata(picture.source)):
        return bare
    pixels = picture.pixels
    if picture.reduction > 1 and min(pixels.shape[:2]) < LEAST_DETAIL:
        pixels = decode(picture.source, LEAST_DETAIL).pixels
    return as_jpeg(shrink(pixels, LEAST_DETAIL), 92)


def _without_metadata(jpeg: bytes) -> bytes:
    """Comments, EXIF and whatever trails the picture can name the patient. Empty if in doubt."""
    parts, at = [jpeg[:2]], 2
    while jpeg[at : at + 1] == b"\xff" and (marker := jpeg[at + 1]) != START_OF_SCAN:
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if marker in PICTURE_SEGMENTS:
            parts.append(jpeg[at:end])
        elif marker not in METADATA_SEGMENTS:
            return b""
        at = end
    end = jpeg.find(b"\xff\xd9", at)
    whole = jpeg[at : at + 1] == b"\xff" and end > 0 and jpeg.count(b"\xff\xda", at, end) == 1
    return b"".join([*parts, jpeg[at : end + 2]]) if whole else b""


def as_jpeg(pixels: Pixels, quality: int = 85) -> bytes:
    blue_first = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", blue_first, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def as_svg(polygons: Iterable[Array], colour: str, width: int, height: int) -> bytes:
    """Outlines on nothing, to lay over a picture of this size."""
    corners = (" ".join(f"{x + 0.5:.1f} {y + 0.5:.1f}" for x, y in one) for one in polygons)
    path = "".join(f"M{one}Z" for one in corners)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">'
        f'<path d="{path}" fill="none" stroke="{colour}" '
        'stroke-width="1.5" stroke-linejoin="round" vector-effect="non-scaling-stroke"/></svg>'
    ).encode()
