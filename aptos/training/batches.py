"""The sampler, which assigns examples to batches and builds each batch from the crop cache."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from aptos.base.arrays import Array
from aptos.base.grades import LESIONS, UNKNOWN
from aptos.config import Config
from aptos.imaging.cache import CropCache
from aptos.imaging.normalize import normalize
from aptos.imaging.pixels import Pixels
from aptos.runs.decision import HALVES
from aptos.training.augment import Augmenter
from aptos.training.lesions import Marks, Paster, as_cells, as_chances, no_lesions, unpack_guess

Batch = tuple[Pixels, dict[str, Array]]


@dataclass(frozen=True)
class Example:
    """Examples with the same `eye` are its fields. One with `marks` has no grade.

    `guess` holds the lesions that an earlier model found, cell by cell. If `is_partial`, `target`
    says only whether there is retinopathy.
    """

    sha256: str
    target: float
    camera: str
    eye: str = ""
    marks: Marks | None = None
    guess: Marks | None = None
    oedema: float = UNKNOWN
    is_partial: bool = False

    @property
    def healthy(self) -> bool:
        return 0 <= self.target < HALVES[0]


@dataclass(frozen=True)
class Row:
    """A place in a batch. The eye's other field is `partner` rows on: 1, -1, or 0 for none."""

    example: Example
    partner: int = 0
    pasted: bool = False
    seed: int = 0


class Batches:
    """What goes into one model's batches. `cells` is the side of its lesion maps, if it has any."""

    def __init__(
        self, examples: Sequence[Example], config: Config, batch_size: int, cells: int = 0
    ) -> None:
        self.config, self.cells, self.cache = config, cells, CropCache(config.preprocessing.size)
        self.augment = Augmenter(config.augmentation)
        self.graded = [one for one in examples if not one.marks]
        self.masked = [one for one in examples if one.marks]
        self.healthy = [one for one in self.graded if one.healthy and not one.is_partial]
        self.paste = Paster(
            (self.cache.read(one.sha256), one.marks.pixels()) for one in self.masked if one.marks
        )
        self.marked = tuple(kind in config.model.lesions for kind in LESIONS)
        lesions = config.lesions
        self.masked_rows = math.ceil(batch_size * lesions.masked) if self.masked else 0
        self.pasted_rows = int(batch_size * lesions.pasted) if self.masked and self.healthy else 0
        self.pasted_rows = min(self.pasted_rows, batch_size - self.masked_rows - 1)
        self.graded_rows = batch_size - self.masked_rows - self.pasted_rows
        self.steps = steps(len(self.graded), self.graded_rows)

    def draw(self, random: Generator) -> list[list[Row]]:
        """One epoch's rows, batch by batch."""
        eyes: dict[object, list[Example]] = defaultdict(list)
        for number, one in enumerate(self.graded):
            paired = self.config.worse_field and one.eye and not one.healthy
            eyes[one.eye if paired else number].append(one)
        units = [eye[at : at + 2] for eye in eyes.values() for at in range(0, len(eye), 2)]
        weights = camera_weights(self.graded, self.config.balance_cameras)
        by_example = dict(zip(self.graded, weights, strict=True))
        # Evenly spaced draws: with equal weights, each example comes exactly once.
        ends = np.cumsum([by_example[unit[0]] for unit in units])
        draws = (np.arange(len(units)) + random.random()) / len(units) * ends[-1]
        rows = cycle(
            Row(one, len(units[unit]) - 1 - 2 * place)
            for unit in random.permutation(np.searchsorted(ends, draws))
            for place, one in enumerate(units[unit])
        )
        masked, healthy = (_endless(each, random) for each in (self.masked, self.healthy))
        return [
            [
                *_whole_pairs(list(islice(rows, self.graded_rows))),
                *map(Row, islice(masked, self.masked_rows)),
                *(Row(one, pasted=True) for one in islice(healthy, self.pasted_rows)),
            ]
            for _ in range(self.steps)
        ]

    def sample_epoch(self, fold: int, epoch: int) -> list[list[Row]]:
        """Return the seeded rows of each batch. They are the same in every process."""
        random = np.random.default_rng([self.config.seed, fold, epoch])
        batches = self.draw(random)
        seeds = random.integers(2**31, size=(len(batches), len(batches[0]))).tolist()
        return [
            [
                Row(row.example, row.partner, row.pasted, seed)
                for row, seed in zip(*pair, strict=True)
            ]
            for pair in zip(batches, seeds, strict=True)
        ]

    def build_batch(self, rows: Sequence[Row]) -> Batch:
        """Return the augmented and normalized images of `rows`, and their targets by name."""
        images, targets = zip(*map(self._build_example, rows), strict=True)
        return np.array(images), {
            name: np.array([target[name] for target in targets], "float32") for name in targets[0]
        }

    def _build_example(self, row: Row) -> tuple[Pixels, dict[str, ArrayLike]]:
        example, crop = row.example, self.cache.read(row.example.sha256)
        grade, lesions = example.target, None
        if row.pasted:
            crop, lesions, grade = self.paste(crop, np.random.default_rng([row.seed, 2]))
        elif example.marks:
            lesions = example.marks.pixels()
        elif example.guess and not example.healthy:
            lesions = unpack_guess(
                example.guess, is_mild=grade < HALVES[1] and not example.is_partial
            )
        crop, lesions = self.augment.with_lesions(crop, lesions, row.seed)
        targets: dict[str, ArrayLike] = {"grade": (grade, row.partner, example.is_partial)}
        if self.config.model.oedema:
            targets["oedema"] = (UNKNOWN if row.pasted else example.oedema,)
        if self.config.model.lesions:
            if lesions is None and example.healthy:
                lesions = no_lesions(self.cells)
            pool = as_chances if example.guess and not row.pasted else as_cells
            marked = example.marks.marked if example.marks else self.marked
            targets["lesions"] = pool(lesions, marked, self.cells)
        return normalize(crop, self.config.preprocessing.normalization), targets


def _endless(examples: Sequence[Example], random: Generator) -> Iterator[Example]:
    while examples:
        yield from (examples[row] for row in random.permutation(len(examples)).tolist())


def _whole_pairs(rows: list[Row]) -> list[Row]:
    """A field whose partner fell into another batch stands alone."""
    return [
        row if 0 <= place + row.partner < len(rows) else replace(row, partner=0)
        for place, row in enumerate(rows)
    ]


def steps(examples: int, batch_size: int) -> int:
    return math.ceil(examples / batch_size)


def camera_weights(examples: Sequence[Example], strength: float) -> Array:
    """How often to draw each example, so that the camera says less about the grade.

    Healthy eyes are drawn more from cameras that saw mostly disease, and less from the others.
    """
    healthy = Counter(example.camera for example in examples if example.healthy)
    diseased = Counter(example.camera for example in examples if not example.healthy)
    overall = (diseased.total() + 1) / (healthy.total() + 1)
    odds = [
        (diseased[example.camera] + overall) / (healthy[example.camera] + 1) / overall
        if example.healthy
        else 1
        for example in examples
    ]
    weights: Array = np.clip(odds, 1 / 16, 16) ** strength
    return weights
