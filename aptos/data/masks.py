"""Lesion masks: finding each photograph's, and cutting them as its crop was cut."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from aptos.base.errors import InputError, lines, some
from aptos.base.files import StrPath
from aptos.base.grades import LESIONS
from aptos.data.images import find_images
from aptos.data.names import squeeze
from aptos.imaging.decode import read_bytes
from aptos.imaging.pixels import Pixels, UnreadableError, brightest
from aptos.imaging.preprocess import Photograph
from aptos.imaging.retina import crop_retina

# Each kind's folder, once digits and punctuation are dropped. Masks of anatomy are passed over.
FOLDERS = {
    "microaneurysms": r"ma|microaneurysms?",
    "haemorrhages": r"he|ha?emorrhages?",
    "hard_exudates": r"ex|(hard)?exudates?",
    "soft_exudates": r"se|softexudates?|cottonwool(spots?)?",
    "anatomy": r"od|opticdis[ck]s?|(blood)?vessels?|fovea",
}
KIND_IN_NAME = re.compile(r"[_ -](ma|he|ex|se)$")
# A mask may be stored at another size than its photograph, but not in another shape.
SHAPE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Masked:
    """`marked` says which lesions were looked for. For those, no file means that none was seen."""

    photograph: Path
    files: dict[str, Path]
    marked: tuple[bool, ...]


def find_masked(folders: Sequence[StrPath], labelled: Sequence[Path] = ()) -> list[Masked]:
    """The photographs that have masks. They lie in `folders` too, or else among the `labelled`."""
    own: dict[str, set[Path]] = defaultdict(set)
    masks: dict[str, dict[str, Path]] = defaultdict(dict)
    for file in find_images(folders):
        stem, kind = file.path.stem.casefold(), _kind(file.path.absolute().parent.name)
        if kind is None:
            own[stem].add(file.path)
        elif kind in LESIONS:
            other = masks[KIND_IN_NAME.sub("", stem)].setdefault(kind, file.path)
            if other != file.path:
                raise InputError(f"Two masks are for one photograph: {other} and {file.path}")
    if not masks:
        raise InputError(
            f"No lesion masks are in {', '.join(map(str, folders))}. They belong in folders named "
            f"after the lesions: {', '.join(LESIONS)}, or MA, HE, EX and SE."
        )
    others: dict[str, set[Path]] = defaultdict(set)
    for path in labelled:
        others[path.stem.casefold()].add(path)
    photographs = {stem: own.get(stem) or others[stem] for stem in sorted(masks)}
    if unclear := [
        f"{min(masks[stem].values())}: {len(found)} other images have its name"
        + (f" ({some(sorted(map(str, found)), 3)})" if found else "")
        for stem, found in photographs.items()
        if len(found) != 1
    ]:
        raise InputError(f"Each mask needs exactly one photograph:{lines(unclear)}")
    # Each set has its lesion folders side by side, and another set may mark other lesions.
    looked_for = {(_home(path), kind) for files in masks.values() for kind, path in files.items()}

    def marked(files: dict[str, Path]) -> tuple[bool, ...]:
        homes = set(map(_home, files.values()))
        return tuple(any((home, kind) in looked_for for home in homes) for kind in LESIONS)

    return [
        Masked(one.pop(), masks[stem], marked(masks[stem])) for stem, one in photographs.items()
    ]


def _home(mask: Path) -> Path:
    return mask.absolute().parent.parent


def crop_masks(masked: Masked, photograph: Photograph, size: int) -> Pixels:
    """A channel for each lesion, which holds how much of each pixel it covers, from 0 to 255."""
    assert photograph.retina
    lesions = np.zeros((size, size, len(LESIONS)), np.uint8)
    for kind, path in masked.files.items():
        mask = read_mask(path)
        shapes = mask.shape[1] / len(mask) * photograph.height / photograph.width
        if abs(shapes - 1) > SHAPE_TOLERANCE:
            raise InputError(
                f"{path} is {mask.shape[1]} x {len(mask)} pixels, which is not the shape of "
                f"{masked.photograph}: {photograph.width} x {photograph.height}."
            )
        scale = min(1, 2 * size / photograph.retina.diameter(*mask.shape[::-1]))
        cover = cv2.resize(mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        crop = crop_retina(cv2.cvtColor(cover, cv2.COLOR_GRAY2RGB), photograph.retina, size)[..., 0]
        lesions[..., LESIONS.index(kind)] = np.where(crop > 1, crop, 0)
    return lesions


def _kind(folder: str) -> str | None:
    word = re.sub(r"\d|masks?", "", squeeze(folder))
    return next((kind for kind, names in FOLDERS.items() if re.fullmatch(names, word)), None)


def read_mask(path: Path) -> Pixels:
    """Lesions may be drawn in any colour and at any depth, as 1 or as 255, on black."""
    try:
        content = np.frombuffer(read_bytes(path), np.uint8)
        pixels = cv2.imdecode(content, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except (UnreadableError, cv2.error) as error:
        raise InputError(f"The mask {path} cannot be read: {error}") from error
    if pixels is None:
        raise InputError(f"The mask {path} is damaged, or is not an image.")
    levels = brightest(pixels)
    mask: Pixels = (levels > levels.max() / 2).view(np.uint8) * np.uint8(255)
    if np.count_nonzero(mask) > mask.size / 2:
        raise InputError(f"The mask {path} is mostly lit. Lesions must be drawn on black.")
    return mask
