"""What the gate learns from: a crop as it sees it, with the answers that it should give."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from aptos.base.arrays import Array
from aptos.base.grades import UNKNOWN
from aptos.base.work import each
from aptos.config import Augmentation
from aptos.data.images import find_images
from aptos.data.labels import match, read_labels
from aptos.imaging.gate_view import GATE_SIZE, gate_view
from aptos.imaging.pixels import Pixels
from aptos.imaging.preprocess import crop_of
from aptos.imaging.quality import FAULTS
from aptos.imaging.retina import crop_retina, find_retina, retina_mask, whole_circle
from aptos.training.augment import clip_retina
from aptos.training.camera_effects import add_camera_effects
from aptos.training.gate.spoiling import SPOILERS, compress, rate_light
from aptos.training.gate.strangers import stranger

SOURCE_SIZE = 448
# What DeepDRiD's graders' scores mean: the chances that plain disease shows, and that the eye can
# be cleared. Scores that are not listed mean that both are certain.
CLARITY = {"1": (0.1, 0.0), "4": (0.85, 0.3), "6": (1.0, 0.9)}
ARTEFACT = {"10": (0.8, 0.3), "8": (1.0, 0.8)}
# The shares of the lessons that are no fundus, compressed, spoiled otherwise, and poor by nature.
STRANGERS, COMPRESSED, SPOILED, POOR = 0.17, 0.07, 0.4, 0.12
HARMLESS = Augmentation(
    clip=0,
    colour=0,
    sharpness=0,
    compression=0,
    pigment=0.8,
    artefacts=0.08,
    noise=0.3,
    resolution=0,
)


@dataclass(frozen=True)
class Source:
    """A real photograph. `patient` and `clarity` are empty unless DeepDRiD's labels give them."""

    crop: Pixels
    patient: str = ""
    clarity: str = ""
    seen: float = 1.0
    clear: float = 1.0


def read_sources(good: Sequence[Path], scored: Sequence[tuple[Path, Path]]) -> list[Source]:
    """`good` are folders of gradable photographs. `scored` are DeepDRiD's labels and images."""
    rows: list[tuple[Path, str, dict[str, str]]] = [(one.path, "", {}) for one in find_images(good)]
    for table, folder in scored:
        files = find_images([folder])
        labels = read_labels(table, extra=("Clarity", "Artifact"))
        found = match(labels, [file.name for file in files], files[0].folder).found
        rows += [(files[row].path, label.patient, label.extra) for row, label in found.items()]

    def read(row: tuple[Path, str, dict[str, str]]) -> Source | None:
        path, patient, scores = row
        clarity, artefact = scores.get("Clarity", ""), scores.get("Artifact", "")
        fitness = np.minimum(CLARITY.get(clarity, (1, 1)), ARTEFACT.get(artefact, (1, 1)))
        crop = crop_of(path, SOURCE_SIZE)
        return None if crop is None else Source(crop, patient, clarity, *fitness.tolist())

    return [source for source in each(read, rows, "Cropping") if source]


class Lessons:
    """Each seed gives a lesson: the source that it shows, the gate's view, and the answers.

    The answers are those to the gate's three questions, and then the number of the fault.
    """

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        clear = np.array([source.clear for source in sources])
        self.good = np.flatnonzero(clear == 1)
        self.by_doubt = (1 - clear) ** 2 / ((1 - clear) ** 2).sum()

    def __call__(self, seed: int) -> tuple[int, Array, Array]:
        random = np.random.default_rng(seed)
        kind = np.searchsorted(np.cumsum([STRANGERS, COMPRESSED, SPOILED, POOR]), random.random())
        chances = self.by_doubt if kind == 3 else None
        number = int(random.choice(self.good if kind < 3 else len(self.sources), p=chances))
        source = self.sources[number]
        crop, seen, clear, fault = source.crop, source.seen, source.clear, ""
        if kind == 1:
            spoiled = compress(_tinted(crop, random), random)
            crop = np.maximum(spoiled.light, 1) * retina_mask(crop)[..., None]
        crop, mask = _as_another_camera(
            crop, random, plain=bool(kind == 1), sharp=bool(kind > 3 and clear > 0.9)
        )
        light: Array = crop.astype(np.float32)
        if kind == 0:
            light, seen, clear = stranger(light, random), 0, 0
        elif kind == 2:
            spoiled = SPOILERS[random.integers(len(SPOILERS))](light, mask, random)
            light = spoiled.light
        if kind and (dim := rate_light(light, mask)).clear < 1 and kind != 2:
            seen, clear, fault = min(seen, dim.seen), min(clear, dim.clear), dim.fault
        if kind in (1, 2):
            seen, clear, fault = min(seen, spoiled.seen), min(clear, spoiled.clear), spoiled.fault
        crop = cv2.convertScaleAbs(np.maximum(light, 0))
        crop = np.maximum(crop if kind == 1 else _false_detail(crop, random), 1) * mask.astype(
            np.uint8
        )
        if fault == "hidden" and random.random() < 0.8:
            crop = _found_again(crop)
        named = list(FAULTS).index(fault) if fault and clear < 0.7 else UNKNOWN
        return number, gate_view(crop), np.array([kind != 0, seen, clear, named], np.float32)


def _false_detail(crop: Pixels, random: Generator) -> Pixels:
    """Grain, dust on the lens and burned-in text are sharp even where the retina is not."""
    if random.random() < 0.6:
        side = int(GATE_SIZE / max(1, random.uniform(0, 2.5)))
        grain, coloured = random.standard_normal((side, side, 3), np.float32), random.random()
        grain += (1 - coloured) * (grain[..., :1] - grain)
        grain *= 5 * random.random() ** 2
        crop = cv2.add(crop, cv2.resize(grain, crop.shape[:2]), dtype=cv2.CV_8U)
    if random.random() < 0.4:
        dust = np.zeros_like(crop)
        for _ in range(random.integers(1, 12)):
            place, light = random.normal(GATE_SIZE / 2, 45, 2).astype(int), random.uniform(5, 45)
            cv2.circle(dust, place.tolist(), int(1 + random.exponential(1.5)), (light,) * 3, -1)
        crop = cv2.add(crop, cv2.GaussianBlur(dust, (5, 5), 0.8))
    if random.random() < 0.25:
        corner = random.integers(20, 180, 2).tolist()
        ink = (255 * random.integers(2, size=3)).tolist()
        cv2.putText(crop, str(random.integers(10**8)), corner, 0, random.uniform(0.15, 0.3), ink)
    return crop


def _found_again(crop: Pixels) -> Pixels:
    """Where part of it is black, the retina finder often takes the rest for a smaller retina."""
    frame = np.pad(crop, ((8, 8), (8, 8), (0, 0)))
    retina = find_retina(frame, borders=0)
    return crop_retina(frame, retina, GATE_SIZE) if retina else crop


def _tinted(crop: Pixels, random: Generator) -> Pixels:
    """Other light and colour. A picture that is dim or pale already is not made more so."""
    level = cv2.mean(crop, retina_mask(crop))[0]
    gain = np.clip(random.uniform(0.55, 1.4), min(1, 50 / level), max(1, 215 / level))
    saturation = random.uniform(0.35, 1.4)
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.6, 0.1])
    return cv2.transform(
        crop, gain * mixing * random.uniform((1, 0.8, 0.1), (1, 1.45, 1.4))[:, None]
    )


def _as_another_camera(
    crop: Pixels, random: Generator, plain: bool, sharp: bool
) -> tuple[Pixels, Array]:
    """The crop at the gate's size, and where it shows retina.

    `plain` keeps its pixels' values. Only a `sharp` one may gain contrast.
    """
    mask = cv2.erode(retina_mask(crop), np.ones((3, 3), np.uint8))
    if not plain and random.random() < 0.5:  # Some cameras see a narrower field.
        middle = (len(crop) / 2,) * 2
        turn = cv2.getRotationMatrix2D(middle, random.uniform(-180, 180), random.uniform(1, 1.4))
        crop, mask = (cv2.warpAffine(part, turn, crop.shape[:2]) for part in (crop, mask))
    size, careless = (GATE_SIZE, GATE_SIZE), not plain and random.random() < 0.25
    crop = cv2.resize(crop, size, interpolation=cv2.INTER_NEAREST if careless else cv2.INTER_AREA)
    mask = mask[::2, ::2] & whole_circle(GATE_SIZE)[..., 0]
    if random.random() < 0.45:
        mask = clip_retina(mask, random.uniform(0.62, 0.95))
        if random.random() < 0.35:
            mask = clip_retina(mask.T, random.uniform(0.78, 0.95)).T
    if sharp and random.random() < 0.3:  # Some cameras raise the contrast a great deal.
        gain, lit = (
            random.uniform(0, 2.2),
            np.where(crop > 1, crop, crop[GATE_SIZE // 2, GATE_SIZE // 2]),
        )
        around = cv2.blur(lit, (int(random.integers(9, 60)),) * 2)
        crop = cv2.addWeighted(lit, 1 + gain, around, -gain, 0)
    if not plain:
        crop = add_camera_effects(_tinted(crop, random), HARMLESS, random)
    if not plain and random.random() < 0.3:
        crop = _diseased(crop, random)
    return crop, mask[..., None].astype(np.float32)


def _diseased(crop: Pixels, random: Generator) -> Pixels:
    """Blood and exudate, from dots to pools, are no fault of the picture."""
    gains = np.ones(crop.shape, np.float32)
    pools = random.uniform(8, 22, random.integers(3) * (random.random() < 0.5))
    for radius in (*(1 + random.exponential(1.8, random.integers(1, 50))), *pools):
        gain = [(0.8, 0.35, 0.35), (1.12, 1.9, 1.6)][int(random.random() < 0.4)]
        place, axes = random.uniform(35, 190, 2), radius * random.uniform(0.7, 1.3, 2)
        cv2.ellipse(gains, (place.tolist(), (2 * axes).tolist(), random.uniform(0, 180)), gain, -1)
    return cv2.multiply(crop, cv2.GaussianBlur(gains, (5, 5), 0.7), dtype=cv2.CV_8U)
