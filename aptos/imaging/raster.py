"""Decoding JPEG, PNG, TIFF, WebP, BMP and PPM, and noticing where a file is not whole."""

import io
import re
import struct
import threading
import warnings
from contextlib import nullcontext, suppress
from importlib.util import find_spec
from itertools import islice

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence

from aptos.imaging.pixels import NotFundusError, Picture, Pixels, check_size, to_bytes, to_rgb

# Kaggle has neither library. Pillow and OpenCV give the same pixels there, more slowly.
HAS_SIMPLEJPEG = find_spec("simplejpeg") is not None
HAS_IMAGECODECS = find_spec("imagecodecs") is not None
# What libjpeg says about padding and odd headers that cameras write, which harm no pixel.
HARMLESS = re.compile(
    r"extraneous bytes before marker 0x(?!d)|extraneous bytes before marker 0xd[ab]"
    r"|\b\d extraneous bytes|JFIF revision|Invalid SOS|subsampling|Adobe colou?r"
)
THUMBNAIL_WIDTH = 257
# Two images of this size would together take gigabytes.
HUGE_PIXELS, ONE_AT_A_TIME = 30_000_000, threading.Lock()
# EXIF orientation: whether to transpose, then the step through rows and through columns.
UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}

# What is wrong with a file goes into its row, not into Pillow's warnings.
warnings.filterwarnings("ignore", module="PIL")


def decode_raster(content: bytes, short_side: float, upright: bool = True) -> Picture:
    image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM"))
    width, height = image.size
    check_size(width, height)
    reduction = 1
    if image.format in ("JPEG", "MPO"):
        reduction = next((by for by in (8, 4, 2) if min(width, height) / by >= short_side), 1)
        pixels = to_rgb(_decode_jpeg(content, image, reduction))
    else:
        _check_one_page(image)
        with ONE_AT_A_TIME if width * height > HUGE_PIXELS else nullcontext():
            pixels = to_rgb(_decode_whole(content, image))
    # A copy that was interrupted can have its full length and end in zeros. These formats have no
    # checksum, and their decoders paint such a file without complaint.
    if (
        image.format in ("WEBP", "BMP", "TIFF", "PPM")
        and ends_in_zeros(content)
        and (image.format == "WEBP" or ends_in_mid_picture(pixels))
    ):
        raise ValueError("the file ends in zeros")
    # A TIFF has no EXIF block: its own orientation tag is applied by Pillow and OpenCV alike.
    if upright and (turn := UPRIGHT.get(_orientation(image))):
        transpose, rows, columns = turn
        if transpose:
            pixels, width, height = pixels.swapaxes(0, 1), height, width
        return Picture(np.ascontiguousarray(pixels[::rows, ::columns]), width, height, reduction)
    plain = image.format == "JPEG" and image.mode == "RGB" and upright
    return Picture(pixels, width, height, reduction, plain)


def ends_in_zeros(content: bytes) -> bool:
    return content.endswith(bytes(len(content) // 20 + 64))


def ends_in_mid_picture(pixels: Pixels) -> bool:
    """Whether black rows at one end, unmatched at the other, begin where the picture is lit."""
    filled = np.flatnonzero(pixels.any(axis=(1, 2)))
    if len(filled) < 2:
        return False
    lopsided = int(filled[0] + filled[-1]) - len(pixels)
    edge = pixels[filled[1] if lopsided > 0 else filled[-2]]
    return abs(lopsided) > len(pixels) / 25 and bool((edge.max(axis=1) > 20).mean() > 0.25)


def _orientation(image: Image.Image) -> int:
    exif = Image.Exif()  # `image.getexif()` would decode a whole PNG in search of a late block.
    with suppress(SyntaxError, struct.error, ValueError, TypeError):  # Bad tags harm no pixel.
        exif.load(image.info.get("exif", b""))
        return int(exif.get(ExifTags.Base.Orientation, 1))
    return 1


def _decode_jpeg(content: bytes, image: Image.Image, reduction: int) -> Pixels:
    if HAS_SIMPLEJPEG:
        import simplejpeg

        # Alone among the decoders it reports damage inside the picture instead of painting over it.
        width, height = (-(-side // reduction) for side in image.size)
        try:
            pixels: Pixels = simplejpeg.decode_jpeg(
                content, "CMYK" if image.mode == "CMYK" else "RGB", False, False, height, width
            )
            if image.mode != "CMYK":
                return pixels
        except ValueError as error:
            if "ICC" in str(error):  # No colour profile is used, so a bad one is renamed away.
                mended = content.replace(b"ICC_PROFILE\0", b"NOT_PROFILE\0")
            else:
                mended = _without_padding(content) if "marker 0xd9" in str(error) else content
            if mended != content:
                return _decode_jpeg(mended, image, reduction)
            if not HARMLESS.search(str(error)):
                raise
    image.draft("RGB", (image.width // reduction, image.height // reduction))
    return np.asarray(image.convert("RGB"))


def _without_padding(content: bytes) -> bytes:
    """Fill before the end marker goes, but for what could be the picture's own last bytes.

    If the fill stood for lost data, the picture is then too short, and the decoder says so.
    """
    end = content.rfind(b"\xff\xd9")
    start = len(content[:end].rstrip(content[end - 1 : end]))
    return content[: min(end, start + 4)] + content[end:]


def _check_one_page(image: Image.Image) -> None:
    """A thumbnail, or a smaller copy in a pyramid, is no page of its own."""
    width, pages = image.width, 0
    for page in islice(ImageSequence.Iterator(image), 1, 20) if image.format == "TIFF" else ():
        reduced = getattr(page, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & 1
        pages += page.width > width or not (reduced or page.width < THUMBNAIL_WIDTH <= width)
    if pages or (image.format != "TIFF" and getattr(image, "n_frames", 1) > 1):
        raise NotFundusError("not a single photograph: the file holds several pages")


def _decode_whole(content: bytes, image: Image.Image) -> Pixels:
    if image.format == "PNG" and HAS_IMAGECODECS:
        from aptos.imaging.png import decode_png

        return decode_png(content)
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("OpenCV could not decode the image")
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] == 3:  # In eight bits first, so that a huge one is not copied whole.
        return cv2.cvtColor(to_bytes(pixels), cv2.COLOR_BGR2RGB)
    return cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA)
