"""Finding the retina in a frame, and cutting it out at a standard centre and radius."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import cache
from itertools import combinations, compress

import cv2
import numpy as np
from PIL import Image

from aptos.base.arrays import Array
from aptos.imaging.ellipse import fit_ellipse, sharpen_ellipse
from aptos.imaging.montage import MONTAGE_REASON, is_montage
from aptos.imaging.pixels import NotFundusError, Pixels, brightest, halve, rank

THUMBNAIL = 256
# The share of the radius that is kept. The rim holds glare and the camera's notch, not retina.
KEPT_RADIUS = 0.98
BLACK, MOST_PATCHES = 16, 4
CORNERS = np.ix_(np.r_[:4, -4:0], np.r_[:4, -4:0])


@dataclass(frozen=True)
class Retina:
    """An axis-aligned ellipse and the box that the camera shows of it, as shares of the frame."""

    centre_x: float
    centre_y: float
    radius_x: float
    radius_y: float
    left: float
    top: float
    right: float
    bottom: float

    def diameter(self, width: int, height: int) -> float:
        """The shorter diameter, in pixels, in a frame of this size."""
        return 2 * min(self.radius_x * width, self.radius_y * height)

    def roundness(self, width: int, height: int) -> float:
        shorter, longer = sorted([self.radius_x * width, self.radius_y * height])
        return shorter / longer


def find_retina(pixels: Pixels, borders: int = 2) -> Retina | None:
    """The retina, or None if the frame holds no round outline.

    `borders` is how many nested borders may be peeled off, such as a white page around a black
    frame. A retina that is small in its frame is also looked at again, more closely. A frame with
    several eyes, or a montage of several fields, raises `NotFundusError`.
    """
    if min(pixels.shape[:2]) < 32:
        return None
    thumbnail = _thumbnail(pixels)
    outlines = _outlines(thumbnail)
    if not outlines:
        return None
    outline, size = outlines[0], np.array(thumbnail.shape[1::-1])
    if borders and len(outlines) > 1:
        _check_one_eye(pixels, outlines, size, borders - 1)
    if borders and _is_dark_on_light(thumbnail, outline):
        return find_retina(_blacken_around(pixels, outline, size), borders - 1)
    if borders and is_montage(outline):
        raise NotFundusError(MONTAGE_REASON)
    low, high = outline.min(axis=0), outline.max(axis=0) + 1
    boxed = cv2.contourArea(cv2.convexHull(outline)) > 0.985 * np.prod(high - low - 1)
    box = np.array([low, high]) / size
    inset = borders > 0 and bool((high - low < size).any())

    def within_frame() -> Retina | None:
        return _find_within(pixels, _exact_box(pixels, box, [True, True]), borders - 1)

    if inset and boxed:
        return within_frame() or _fit_outline(pixels, outline, size)
    if inset and (high - low).max() < 0.6 * size.max():
        closer = _find_within(pixels, box + [[-6], [6]] / size, borders - 1)
        return closer or _fit_outline(pixels, outline, size)
    # A frame that is hardly lighter than its border shows only in part, so it is not quite a box.
    return _fit_outline(pixels, outline, size) or (within_frame() if inset else None)


def _check_one_eye(pixels: Pixels, outlines: list[Array], size: Array, borders: int) -> None:
    """A shadow can cut one retina into two patches, but both then lie on the same ellipse."""
    boxes = [np.array([one.min(axis=0) - 2, one.max(axis=0) + 3]) / size for one in outlines]
    retinas = [found for box in boxes if (found := _find_within(pixels, box, borders))]
    for one, other in combinations(retinas, 2):
        across = (one.centre_x - other.centre_x) / (one.radius_x + other.radius_x)
        down = (one.centre_y - other.centre_y) / (one.radius_y + other.radius_y)
        if np.hypot(across, down) > 0.6:
            raise NotFundusError("not a single photograph: the picture shows several eyes")


def _is_dark_on_light(thumbnail: Pixels, outline: Array) -> bool:
    """Whether this outlines a camera's black surround, of any shape, on a light page."""
    if thumbnail[CORNERS].min(axis=2).mean() < 128:
        return False
    inwards = (outline + 0.04 * (outline.mean(axis=0) - outline)).round().astype(int)
    low, high = outline.min(axis=0), outline.max(axis=0)
    curved = ((outline > low + 1) & (outline < high - 1)).all(axis=1)
    rim = brightest(thumbnail)[inwards[curved, 1], inwards[curved, 0]]
    return bool(curved.mean() > 0.25 and (rim < BLACK).mean() > 0.6)


def _blacken_around(pixels: Pixels, outline: Array, size: Array) -> Pixels:
    inside = cv2.fillConvexPoly(np.zeros(size[::-1], np.uint8), cv2.convexHull(outline), 1)
    inside = cv2.resize(cv2.erode(inside, np.ones((5, 5), np.uint8)), pixels.shape[1::-1])
    return cv2.copyTo(pixels, inside, np.zeros_like(pixels))


def _fit_outline(pixels: Pixels, outline: Array, size: Array) -> Retina | None:
    """The retina whose outline this is, in a thumbnail of this size."""
    low, high = outline.min(axis=0), outline.max(axis=0) + 1
    # Where the outline runs along its own box, it is the camera's clip and not the retina's edge.
    edge = outline[((outline > low + 1) & (outline < high - 2)).all(axis=1)]
    ellipse = fit_ellipse(edge + 0.5, (low + high) / 2, (high - low).max() / 2)
    if ellipse is None:
        return None
    radii = ellipse[1]
    cover = (high - low) / (2 * radii)
    if cover.min() < 0.4 or cover.max() > 1.5 or radii.max() > 2.5 * radii.min():
        return None
    box = _exact_box(pixels, np.array([low, high]) / size, cover < KEPT_RADIUS)
    frame = np.array(pixels.shape[1::-1])
    ellipse = sharpen_ellipse(pixels, *ellipse / size * frame, *box * frame) / frame
    return Retina(*ellipse.ravel().tolist(), *box.ravel().tolist())


def _exact_box(pixels: Pixels, box: Array, straight: Iterable[bool]) -> Array:
    """A box from the thumbnail, with its `straight` pairs of sides put right to the pixel."""
    (low, high), middle = box.copy(), box.mean(axis=0)
    for axis, view in compress(enumerate((pixels.swapaxes(0, 1), pixels)), straight):
        reach = 2 * max(view.shape) / THUMBNAIL / len(view)
        low[axis] = _first_row_inside(view, low[axis], reach, middle[1 - axis])
        high[axis] = 1 - _first_row_inside(view[::-1], 1 - high[axis], reach, middle[1 - axis])
    return np.array([low, high])


def _first_row_inside(pixels: Pixels, near: float, reach: float, column: float) -> float:
    """The first row, within `reach` of `near`, free of border. All are shares of the frame."""
    height, width = pixels.shape[:2]
    first = max(0, int((near - reach) * height))
    middle = int(np.clip(column * width, 8, width - 8))
    strip = pixels[first : int((near + reach) * height) + 2, middle - 8 : middle + 8].mean(axis=1)
    steps = np.abs(strip - strip[0]).max(axis=1)
    return (first + int((steps >= 0.8 * steps[-1]).argmax())) / height if near else 0


def _find_within(pixels: Pixels, box: Array, borders: int) -> Retina | None:
    size = np.array(pixels.shape[1::-1])
    low, high = np.round(box.clip(0, 1) * size).astype(int)
    found = find_retina(pixels[low[1] : high[1], low[0] : high[0]], borders)
    if found is None:
        return None
    pairs = np.reshape(astuple(found), (4, 2)) * (high - low)
    pairs[[0, 2, 3]] += low
    return Retina(*(pairs / size).ravel().tolist())


def _thumbnail(pixels: Pixels) -> Pixels:
    while max(pixels.shape[:2]) >= 2 * THUMBNAIL and min(pixels.shape[:2]) >= 64:
        pixels = halve(pixels)
    scale = min(1, THUMBNAIL / max(pixels.shape[:2]))
    size = (max(8, round(pixels.shape[1] * scale)), max(8, round(pixels.shape[0] * scale)))
    return cv2.medianBlur(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR_EXACT), 3)


def _outlines(thumbnail: Pixels) -> list[Array]:
    """The points around each large patch that differs from the corners, the largest first."""
    corners = thumbnail[CORNERS].reshape(-1, 3)
    border = np.array([rank(channel, 0.5) for channel in corners.T])
    noise = rank(np.abs(corners - border), 0.5)
    distance = brightest(cv2.absdiff(thumbnail, np.array([*border, 0])))
    sparse = distance[::4, ::4]
    floor = max(2 + 4 * noise, 0.07 * rank(sparse, 0.97))
    if sparse.max() <= floor:
        return []
    # A bright retina glows into the border, so beside bright pixels more light is asked for.
    nearby = cv2.dilate(distance, np.ones((25, 25), np.uint8))
    glow = np.minimum(nearby, int(rank(sparse[sparse > floor], 0.5))) // 4
    lit = ((distance > int(floor)) & (distance > glow)).view(np.uint8)
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))  # Text and specks go.
    contours, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    large = sorted(contours, key=cv2.contourArea, reverse=True)[:MOST_PATCHES]
    return [one.reshape(-1, 2) for one in large if cv2.contourArea(one) >= 0.005 * lit.size]


def crop_retina(pixels: Pixels, retina: Retina, size: int) -> Pixels:
    """The retina as a centred circle, `size` pixels across. Exactly the pixels outside it are 0."""
    centre = np.array([retina.centre_x, retina.centre_y])
    step = 2 * np.array([retina.radius_x, retina.radius_y]) / size
    origin = centre - step * size / 2
    shown = np.array([[retina.left, retina.top], [retina.right, retina.bottom]])
    start = np.ceil((shown[0] - origin) / step).clip(0, size).astype(int)
    stop = np.floor((shown[1] - origin) / step).clip(0, size).astype(int)
    crop = np.zeros((size, size, 3), np.uint8)
    if (stop > start).all():
        # Only what is inside the clip is handed over, so that no border bleeds into the edge.
        frame = np.array(pixels.shape[1::-1])
        low, high = np.round(shown * frame).astype(int)
        # Pillow keeps four bytes a pixel, and would hold Python's lock while it pads them itself.
        padded = cv2.cvtColor(pixels[low[1] : high[1], low[0] : high[0]], cv2.COLOR_RGB2RGBA)
        inside = Image.frombuffer("RGBX", padded.shape[1::-1], padded, "raw", "RGBX", 0, 1)
        box = ((origin + step * np.array([start, stop])) * frame - low).clip(0, high - low)
        # Pillow anti-aliases and takes a box between pixels, so a wider border moves nothing.
        window = inside.resize(
            tuple((stop - start).tolist()), Image.Resampling.BICUBIC, tuple(box.ravel().tolist())
        )
        unpadded = cv2.cvtColor(np.asarray(window), cv2.COLOR_RGBA2RGB)
        crop[start[1] : stop[1], start[0] : stop[0]] = np.maximum(unpadded, 1)
    return crop & whole_circle(size)


@cache
def whole_circle(size: int) -> Pixels:
    offsets = (np.arange(size) + 0.5) / size * 2 - 1
    inside = np.hypot(offsets, offsets[:, None]) <= KEPT_RADIUS
    return np.repeat(inside[..., None], 3, axis=2).astype(np.uint8) * 255


def retina_mask(crop: Pixels) -> Pixels:
    """1 where a crop shows retina, 0 elsewhere."""
    mask: Pixels = (crop[..., 0] > 0).view(np.uint8)
    return mask
