"""The one way from a photograph to its crop, for training, grading and the Kaggle notebook."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from PIL import Image

from aptos.base.files import digest
from aptos.base.grades import UNGRADABLE, UNREADABLE, USABLE
from aptos.imaging.decode import decode, from_pillow, identify, read_bytes
from aptos.imaging.fingerprint import fingerprint
from aptos.imaging.gate_view import GATE_SIZE
from aptos.imaging.identity import Identity, Traits
from aptos.imaging.look import look
from aptos.imaging.pixels import (
    NotFundusError,
    Picture,
    Pixels,
    UnreadableError,
    check_size,
    shrink,
    to_rgb,
)
from aptos.imaging.quality import STRICTNESS, TO_GRADE, assess, why_no_retina
from aptos.imaging.retina import Retina, crop_retina, find_retina

# A reduced decode must leave the retina this much wider than the crop, or the crop would be softer.
HEADROOM = 1.25
MIN_DIAMETER = 96
Content = Path | bytes | Pixels | Image.Image


@dataclass(frozen=True)
class Photograph:
    """What is known about an image short of its grade. `fault` is the gate's likeliest.

    `preview` is the frame at the scale of the crops. `whole` is the picture as it was decoded.
    """

    status: Literal["usable", "ungradable", "unreadable"]
    reason: str = ""
    sha256: str = ""
    width: int = 0
    height: int = 0
    patient: str = ""
    eye: str = ""
    traits: Traits = ()
    visit_date: str = ""
    dicom_uid: str = ""
    retina: Retina | None = None
    quality: float = 0.0
    fault: str = ""
    fingerprint: bytes = b""
    look: list[float] = field(default_factory=list)
    crops: dict[int, Pixels] = field(default_factory=dict)
    preview: Pixels | None = None
    whole: Picture | None = None

    @property
    def usable(self) -> bool:
        return self.status == USABLE

    @property
    def complaint(self) -> str:
        """Why it cannot clear an eye at the default strictness, or "" if it can."""
        return self.reason or (self.fault if self.quality <= STRICTNESS else "")

    @property
    def camera(self) -> str:
        """Files rarely name their camera, but its frame size tells most apart."""
        return f"{self.width}x{self.height}" if self.retina else ""

    @property
    def framing(self) -> str:
        """The camera, and in tenths how much of its frame the retina spans each way."""
        radii = (self.retina.radius_x, self.retina.radius_y) if self.retina else ()
        return f"{self.camera} {[round(20 * radius) for radius in radii]}"

    def with_identity(self, identity: Identity) -> Self:
        return replace(self, **vars(identity))

    def without_pixels(self) -> Self:
        return replace(self, crops={}, preview=None, whole=None)


def load(path: Path) -> tuple[bytes | UnreadableError, str]:
    """A file's content and its SHA-256, or why it has neither."""
    try:
        content = read_bytes(path)
    except UnreadableError as error:
        return error, ""
    return content, digest(content)


def preprocess(source: Content, sizes: Collection[int]) -> Photograph:
    """Decode once, find the retina, judge it and crop it at each size. Bad images do not raise."""
    if isinstance(source, Path):
        return examine(*load(source), sizes)
    return examine(source, digest(source) if isinstance(source, bytes) else "", sizes)


def examine(
    content: bytes | UnreadableError | Pixels | Image.Image, sha256: str, sizes: Collection[int]
) -> Photograph:
    """`preprocess` for a caller that has loaded the file already, to look its hash up."""
    if isinstance(content, UnreadableError):
        return Photograph(UNREADABLE, str(content))
    sizes = {*sizes, GATE_SIZE}
    identity = identify(content) if isinstance(content, bytes) else Identity()
    known = Photograph(UNGRADABLE, sha256=sha256).with_identity(identity)
    try:
        picture, pixels, retina = _locate(content, HEADROOM * max(sizes))
    except UnreadableError as error:
        return replace(known, status=UNREADABLE, reason=str(error))
    except NotFundusError as error:
        return replace(known, reason=str(error))
    known = replace(known, width=picture.width, height=picture.height, retina=retina)
    known = replace(known, preview=pixels, whole=picture)
    if retina is None:
        return replace(known, reason=why_no_retina(pixels))
    if retina.diameter(picture.width, picture.height) < MIN_DIAMETER:
        reason = f"too small: the retina is under {MIN_DIAMETER} pixels across"
        return replace(known, reason=reason)
    # A smaller crop, such as the gate's, starts from the scale that it would have had alone.
    largest, across = max(sizes), retina.diameter(*pixels.shape[1::-1])
    shorter = max(1, min(pixels.shape[:2]) / across) * HEADROOM
    crops = {
        size: crop_retina(
            pixels if size == largest else shrink(pixels, shorter * max(size, GATE_SIZE)),
            retina,
            size,
        )
        for size in sizes
    }
    quality = assess(crops[GATE_SIZE], retina.roundness(picture.width, picture.height))
    usable = quality.value > STRICTNESS * TO_GRADE
    return replace(
        known,
        status=USABLE if usable else UNGRADABLE,
        reason="" if usable else quality.fault,
        fault=quality.fault,
        quality=quality.value,
        fingerprint=fingerprint(crops[GATE_SIZE]) if quality.value else b"",
        look=look(crops[GATE_SIZE]) if usable else [],
        crops=crops,
    )


def crop_of(path: Path, size: int) -> Pixels | None:
    """The crop alone, with no word from the gate."""
    _, pixels, retina = _locate(read_bytes(path), HEADROOM * size)
    return crop_retina(pixels, retina, size) if retina else None


def _locate(
    source: bytes | Pixels | Image.Image, diameter: float
) -> tuple[Picture, Pixels, Retina | None]:
    """The picture, and its pixels at the least scale that keeps the retina `diameter` across."""
    if isinstance(source, bytes):
        picture = decode(source, diameter)
    else:
        pixels = to_rgb(from_pillow(source) if isinstance(source, Image.Image) else source)
        check_size(*pixels.shape[1::-1])
        picture = Picture(pixels, *pixels.shape[1::-1])
    # Halving is most of the work on a large frame, so the search and the crop share it.
    pixels = shrink(picture.pixels, diameter)
    retina = find_retina(pixels)
    if retina and (found := retina.diameter(*pixels.shape[1::-1])) < diameter:
        short_side = min(pixels.shape[:2]) * diameter / found
        if isinstance(source, bytes) and picture.reduction > 1:
            picture = decode(source, short_side)
        if picture.pixels is not pixels:
            pixels = shrink(picture.pixels, short_side)
            retina = find_retina(pixels)
    return picture, pixels, retina
