import io
import os
import re
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from pydicom import uid
from pydicom.encaps import encapsulate

from aptos.imaging import decode as decoding
from aptos.imaging import raster
from aptos.imaging.decode import decode
from aptos.imaging.preprocess import examine, preprocess
from benchmarks.degrade import pad
from tests.helpers import STORED, cli, dicom, drawn


def pillow(pixels, kind, mode="RGB", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(buffer, kind, **options)
    return buffer.getvalue()


def deep(pixels, suffix, bits):
    scaled = np.round(pixels[..., ::-1] / 255 * (2**bits - 1)).astype(np.uint16)
    return cv2.imencode(suffix, scaled)[1].tobytes()


def saved(dataset):
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def twelve(pixels):
    return pixels.astype(np.uint16) * 16


def jpeg(pixels, colorspace="RGB", adobe=None):
    """A stream with no JFIF segment. Pixels that are called YCbCr go in unconverted."""
    content = imagecodecs.jpeg8_encode(
        pixels, 98, colorspace=colorspace, outcolorspace="YCbCr", subsampling="444"
    )
    marker = b"" if adobe is None else b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0" + bytes([adobe])
    return content[:2] + marker + content[4 + int.from_bytes(content[4:6]) :]


def compressed_dicom(pixels, frame, syntax, colours="RGB", **tags):
    bits = 8 if pixels.dtype == np.uint8 else 12
    dataset = dicom(pixels, bits=bits, PhotometricInterpretation=colours, **tags)
    dataset.PixelData = encapsulate([frame])
    dataset.file_meta.TransferSyntaxUID = syntax
    return saved(dataset)


def hidden_white_border(pixels):
    opaque = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    opaque[pixels.max(axis=2) < 4] = (255, 255, 255, 0)
    return pillow(opaque, "PNG", "RGBA")


FORMS = {
    "jpeg": lambda p: pillow(p, "JPEG", quality=98),
    "progressive jpeg": lambda p: pillow(p, "JPEG", quality=98, progressive=True),
    "cmyk jpeg": lambda p: pillow(p, "JPEG", "CMYK", quality=98),
    "png": lambda p: pillow(p, "PNG"),
    "png with alpha": lambda p: pillow(p, "PNG", "RGBA"),
    "png with a transparent border": hidden_white_border,
    "12-bit png": lambda p: deep(p, ".png", 12),
    "16-bit png": lambda p: deep(p, ".png", 16),
    "tiff": lambda p: pillow(p, "TIFF", compression="tiff_lzw"),
    "cmyk tiff": lambda p: pillow(p, "TIFF", "CMYK"),
    "12-bit tiff": lambda p: deep(p, ".tiff", 12),
    "16-bit tiff": lambda p: deep(p, ".tiff", 16),
    "webp": lambda p: pillow(p, "WEBP", lossless=True),
    "bmp": lambda p: pillow(p, "BMP"),
    "32-bit bmp": lambda p: pillow(p, "BMP", "RGBA"),
    "dicom": lambda p: saved(dicom(p)),
    "12-bit dicom": lambda p: saved(dicom(p.astype(np.uint16) * 16, bits=12)),
    "jpeg dicom": lambda p: compressed_dicom(
        p, pillow(p, "JPEG", quality=98, subsampling=1), uid.JPEGBaseline8Bit, "YBR_FULL_422"
    ),
    "lossless jpeg dicom": lambda p: compressed_dicom(
        p, imagecodecs.jpeg8_encode(p, lossless=True), uid.JPEGLosslessSV1
    ),
    "jpeg-ls dicom": lambda p: compressed_dicom(
        p, imagecodecs.jpegls_encode(p), uid.JPEGLSLossless
    ),
    "ppm": lambda p: pillow(p, "PPM"),
    "10-bit png": lambda p: deep(p, ".png", 10),
    "14-bit tiff": lambda p: deep(p, ".tiff", 14),
    "jpeg with a bad colour profile": lambda p: pillow(
        p, "JPEG", quality=98, icc_profile=bytes(99)
    ).replace(b"ICC_PROFILE\0\1\1", b"ICC_PROFILE\0\3\1"),
    "planar dicom": lambda p: saved(
        dicom(p, PlanarConfiguration=1, PixelData=p.transpose(2, 0, 1).tobytes())
    ),
    "dicom with 8 bits in 16": lambda p: saved(dicom(p.astype(np.uint16), bits=16)),
    "dicom without a preamble": lambda p: saved(dicom(p))[132:],
    "jpeg dicom, tagged planar": lambda p: compressed_dicom(
        p, jpeg(p), uid.JPEGBaseline8Bit, "YBR_FULL_422", PlanarConfiguration=1
    ),
    "YCbCr jpeg dicom, tagged RGB": lambda p: compressed_dicom(p, jpeg(p), uid.JPEGBaseline8Bit),
    "RGB jpeg dicom": lambda p: compressed_dicom(
        p, jpeg(p, colorspace="YCbCr"), uid.JPEGBaseline8Bit
    ),
    **{
        f"jpeg dicom, Adobe transform {transform}": lambda p, transform=transform: compressed_dicom(
            p, jpeg(p, adobe=transform), uid.JPEGBaseline8Bit, "YBR_FULL"
        )
        for transform in (0, 1)
    },
    "12-bit jpeg dicom": lambda p: compressed_dicom(
        twelve(p),
        imagecodecs.jpeg8_encode(twelve(p), 98, bitspersample=12),
        uid.JPEGExtended12Bit,
        "YBR_FULL_422",
    ),
    "12-bit jpeg 2000 dicom": lambda p: compressed_dicom(
        twelve(p),
        imagecodecs.jpeg2k_encode(twelve(p), level=0, codecformat="j2k", bitspersample=12),
        uid.JPEG2000Lossless,
        "YBR_RCT",
    ),
    "htj2k dicom": lambda p: compressed_dicom(
        p, imagecodecs.htj2k_encode(p, reversible=True), uid.HTJ2KLossless, "YBR_RCT"
    ),
    "jpeg 2000 dicom": lambda p: compressed_dicom(
        p, imagecodecs.jpeg2k_encode(p, level=0, codecformat="j2k", mct=False), uid.JPEG2000Lossless
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pixels_and_score(form, grader, tmp_path):
    pixels = drawn(3)
    (tmp_path / "wrong.jpg").write_bytes(FORMS[form](pixels))
    assert np.abs(decode(FORMS[form](pixels)).pixels - pixels.astype(int)).mean() < 1
    score = grader.grade(tmp_path / "wrong.jpg").row["score"]
    assert score == pytest.approx(grader.grade(pixels).row["score"], abs=0.1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"compression": "tiff_lzw"} if kind == "TIFF" else {}
    content = pillow(drawn()[:300, :400], kind, exif=exif, **options)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    picture = decode(content)
    assert (picture.height, picture.width, 3) == picture.pixels.shape == upright.shape
    assert np.abs(picture.pixels - upright.astype(int)).mean() < 1


def test_a_damaged_exif_block_does_not_cost_the_photograph():
    assert decode(pillow(drawn(), "JPEG", exif=b"Exif\0\0garbage!")).width == 536


@pytest.mark.parametrize("form", FORMS)
def test_half_a_file_is_unreadable(form, tmp_path):
    content = FORMS[form](drawn())
    (tmp_path / "half").write_bytes(content[: len(content) // 2])
    assert preprocess(tmp_path / "half", []).status == "unreadable"


@pytest.mark.parametrize("form", ["jpeg", "png"])
def test_a_hole_in_the_middle_is_unreadable(form, tmp_path):
    content = bytearray(FORMS[form](drawn()))
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    (tmp_path / "holed").write_bytes(content)
    assert preprocess(tmp_path / "holed", []).status == "unreadable"


@pytest.mark.parametrize("kind", ["WEBP", "BMP", "TIFF"])
def test_a_copy_that_ends_in_zeros_is_unreadable_but_a_black_border_is_not(kind):
    content = pillow(drawn(), kind, quality=90) if kind == "WEBP" else pillow(drawn(), kind)
    kept = content[: len(content) * 3 // 5].ljust(len(content), b"\0")
    assert examine(kept, "", []).status == "unreadable"
    assert examine(pillow(pad(drawn(), 0.2), kind), "", []).status == "usable"


@pytest.mark.parametrize("light", [0.24, 0.1])
def test_a_dim_photograph_is_as_dim_in_16_bits(light):
    pixels = (drawn() * light).astype(np.uint8)
    assert (decode(deep(pixels, ".png", 16)).pixels == pixels).all()
    assert np.abs(decode(FORMS["12-bit dicom"](pixels)).pixels - pixels.astype(int)).max() <= 1


def test_padding_that_cameras_leave_in_a_jpeg_is_harmless():
    content = FORMS["jpeg"](drawn())
    tables = content.index(b"\xff\xdb")
    for padded in (
        content[:-2] + bytes(7) + content[-2:],
        content[:-2] + bytes(4000) + content[-2:],
        content[:tables] + bytes(20) + content[tables:],
    ):
        assert (decode(padded).pixels == decode(content).pixels).all()
    lost = content[: len(content) // 2].ljust(len(content) - 2, b"\0") + content[-2:]
    assert examine(lost, "", []).status == "unreadable"


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_of(pixels, *chunks):
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 8, 2, 0, 0, 0)
    return b"".join([b"\x89PNG\r\n\x1a\n", chunk(b"IHDR", header), *chunks, chunk(b"IEND", b"")])


def png_stream(pixels):
    return zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))


@pytest.mark.parametrize("tail", [2, 4, 1000])
def test_a_png_whose_pixels_fail_their_checksum_is_unreadable(tail):
    """Each chunk's own checksum is right, as after a program has repacked a damaged file."""
    pixels, changed = drawn(), drawn().copy()
    changed[100:150] //= 2
    stream = png_stream(changed)[:-4] + png_stream(pixels)[-4:]
    content = png_of(pixels, chunk(b"IDAT", stream[:-tail]), chunk(b"IDAT", stream[-tail:]))
    assert examine(content, "", []).status == "unreadable"


@pytest.mark.parametrize("flaw", ["profile", "rows to spare", "padding"])
def test_a_flaw_beside_a_pngs_pixels_is_harmless_and_goes_unmentioned(flaw, caplog):
    profile = chunk(b"iCCP", b"camera\0\0" + zlib.compress(b"no profile"))
    chunks = {
        "profile": [profile, chunk(b"IDAT", png_stream(drawn()))],
        "rows to spare": [chunk(b"IDAT", png_stream([*drawn(), *drawn()[:3]]))],
        "padding": [chunk(b"IDAT", png_stream(drawn()) + bytes(20))],
    }
    content = png_of(drawn(), *chunks[flaw])
    assert (decode(content).pixels == drawn()).all()
    assert not caplog.records
    imagecodecs.png_decode(content)
    assert caplog.records, "a caller's own use of the library still gets its warnings"


def test_limits_are_enforced_from_the_header(tmp_path):
    for side in (11_000, 60_000):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
        assert "limit of 100 megapixels" in preprocess(tmp_path / "huge.png", []).reason
    os.truncate(tmp_path / "huge.png", decoding.MAX_BYTES + 1)
    assert "limit of 500 MB" in preprocess(tmp_path / "huge.png", []).reason


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.jpg")
    assert preprocess(tmp_path / "pipe.jpg", []).reason == "not a regular file"


@pytest.mark.parametrize("form", ["jpeg", "png", "16-bit png", "png with alpha"])
@pytest.mark.parametrize("short_side", [np.inf, 80])
def test_kaggles_decoders_give_the_same_pixels(form, short_side, monkeypatch):
    content = FORMS[form](drawn()[:351, :533])
    fast = decode(content, short_side).pixels
    monkeypatch.setattr(raster, "HAS_SIMPLEJPEG", False)
    monkeypatch.setattr(raster, "HAS_IMAGECODECS", False)
    assert (decode(content, short_side).pixels == fast).all()


def test_a_jpeg_is_reduced_only_as_far_as_its_retina_allows(tmp_path):
    large = cv2.resize(drawn(), None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    widths = []
    for pixels in (large, np.pad(large[::3, ::3], ((900, 900), (900, 900), (0, 0)))):
        (tmp_path / "a.jpg").write_bytes(pillow(pixels, "JPEG", quality=95))
        found = preprocess(tmp_path / "a.jpg", [224])
        assert found.retina.diameter(*found.preview.shape[1::-1]) >= 224
        widths.append(found.width / found.preview.shape[1])
    assert widths[0] >= 4 > widths[1]


def test_dicom_gives_the_id_and_the_eye_but_never_the_name():
    tags = {"PatientName": "Example^Test", "ImageLaterality": "L"}
    content = saved(dicom(drawn(), PatientID="P-17", **tags))
    for part, status in ((content, "usable"), (content[:9000], "unreadable")):
        found = examine(part, "", [])
        assert (found.status, found.patient, found.eye) == (status, "P-17", "left")
    for name, typed_in in (("Example^Test", "EXAMPLE 1950"), ("Prüfung", "PRUEFUNG_1")):
        content = saved(dicom(drawn(), PatientName=name, PatientID=typed_in))
        assert re.fullmatch("patient-[0-9a-f]+", examine(content, "", []).patient)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (uid.OphthalmicTomographyImageStorage, "Tomography"),
        (uid.WideFieldOphthalmicPhotography3DCoordinatesImageStorage, "a wide-field photograph"),
    ],
)
def test_other_imaging_is_refused_by_its_dicom_class(kind, reason):
    found = examine(saved(dicom(drawn(), kind)), "", [])
    assert found.status == "ungradable"
    assert reason in found.reason


@pytest.mark.parametrize("form", [form for form in FORMS if "dicom" in form or form == "ppm"])
def test_a_last_third_of_zeros_is_unreadable(form):
    content = FORMS[form](drawn())
    zeroed = content[: len(content) * 2 // 3].ljust(len(content), b"\0")
    assert examine(zeroed, "", []).status == "unreadable"


def test_a_tiff_with_two_pages_is_refused_but_not_one_with_a_thumbnail():
    def status(second):
        pages = pillow(drawn(), "TIFF", save_all=True, append_images=[Image.fromarray(second)])
        return examine(pages, "", []).reason

    assert "several pages" in status(drawn(3))
    assert status(drawn()[::4, ::4]) == ""


def test_a_huge_16_bit_image_does_not_take_the_batch_down(photos, tmp_path):
    large = cv2.resize(drawn(), (12_000, 8_300), interpolation=cv2.INTER_NEAREST)
    cv2.imwrite(photos / "huge.tif", large[..., ::-1].astype(np.uint16) << 8)
    cap = "import resource\nresource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))"
    cli("predict", photos, "--model", STORED, "--out", tmp_path / "out.csv", prelude=cap)
    table = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert set(table["status"][:6]) == {"graded"}
    assert table["status"][6] == "graded" or "memory" in table["reason"][6]
