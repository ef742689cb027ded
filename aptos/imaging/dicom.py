"""Ophthalmic DICOM: the photograph inside, through the same decoders and checks as a file."""

import io
import logging
import warnings

import cv2
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut, convert_color_space
from pydicom.pixels.utils import pixel_array

from aptos.imaging.dicom_header import check_single_colour_field
from aptos.imaging.identity import Identity, identity
from aptos.imaging.pixels import Picture, Pixels, check_size, to_rgb
from aptos.imaging.raster import decode_raster, ends_in_mid_picture, ends_in_zeros

JPEG = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
END_OF_IMAGE = b"\xff\xd9"
# What a black surround becomes if YCbCr is taken for RGB, and if RGB is taken for YCbCr.
UNCONVERTED, OVERCONVERTED = (0, 128, 128), (0, 135, 0)
SURROUND_TOLERANCE = 32

# pydicom's complaints quote the values of tags, a patient's name among them.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").propagate = False


def decode_dicom(content: bytes, short_side: float) -> Picture:
    dataset = pydicom.dcmread(io.BytesIO(content), force=True)
    check_single_colour_field(dataset)
    width, height = int(dataset.Columns), int(dataset.Rows)
    check_size(width, height)
    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    if dataset.file_meta.TransferSyntaxUID in JPEG:
        pixels, reduction = _compressed(dataset, short_side)
        return Picture(pixels, width, height, reduction)
    pixels = _to_rgb(pixel_array(dataset), dataset)
    last = pixels[..., 2:] if dataset.get("PlanarConfiguration") else pixels
    if ends_in_zeros(content) and (ends_in_mid_picture(last) or _lost_a_plane(pixels, last)):
        raise ValueError("the file ends in zeros")
    return Picture(pixels, width, height)


def whose_eye(content: bytes) -> Identity:
    """The header tells it even when the pixels are cut off."""
    try:
        return identity(pydicom.dcmread(io.BytesIO(content), stop_before_pixels=True, force=True))
    except Exception:  # pydicom's errors have no common class.
        return Identity()


def _lost_a_plane(pixels: Pixels, last: Pixels) -> bool:
    return bool(pixels.any() and not last.any())


def _compressed(dataset: pydicom.Dataset, short_side: float) -> tuple[Pixels, int]:
    """Tags and streams often disagree about the colour space, so the black surround decides."""
    import imagecodecs

    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    syntax, reduction = dataset.file_meta.TransferSyntaxUID, 1
    if not frame.rstrip(b"\0\xff").endswith(END_OF_IMAGE):
        raise ValueError("the stream is cut off")
    raw = "RGB" if dataset.SamplesPerPixel == 3 else None
    lossy = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    if lossy and dataset.BitsStored <= 8:
        picture = decode_raster(frame, short_side, upright=False)
        pixels, reduction = picture.pixels, picture.reduction
    elif lossy:
        pixels = _to_rgb(imagecodecs.jpeg8_decode(frame), dataset)
    elif syntax in uid.JPEGTransferSyntaxes:
        pixels = _to_rgb(
            imagecodecs.jpeg8_decode(frame, colorspace=raw, outcolorspace=raw), dataset
        )
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = _to_rgb(imagecodecs.jpegls_decode(frame), dataset)
    else:
        pixels = _to_rgb(imagecodecs.jpeg2k_decode(frame), dataset)
    surround = np.median(pixels[[0, 0, -1, -1], [0, -1, 0, -1]], axis=0)
    tagged = not lossy and dataset.PhotometricInterpretation.startswith("YBR_FULL")
    if _is_like(surround, UNCONVERTED) or (tagged and not _is_like(surround, (0, 0, 0))):
        return convert_color_space(pixels, "YBR_FULL", "RGB"), reduction
    if lossy and _is_like(surround, OVERCONVERTED):
        unconverted = imagecodecs.jpeg8_decode(frame, colorspace=raw, outcolorspace=raw)
        return _to_rgb(unconverted, dataset), 1
    return pixels, reduction


def _is_like(colour: Pixels, other: tuple[int, int, int]) -> bool:
    return bool(np.abs(colour - other).max() < SURROUND_TOLERANCE)


def _to_rgb(pixels: Pixels, dataset: pydicom.Dataset) -> Pixels:
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    elif pixels.dtype == np.uint16 and dataset.BitsStored < 16:
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / (2**dataset.BitsStored - 1))
    return to_rgb(pixels)
