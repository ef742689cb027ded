"""The gate's network, and its training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np
from keras import layers, ops

from aptos.base.arrays import Array
from aptos.base.grades import UNKNOWN
from aptos.base.work import each
from aptos.imaging.gate_view import CELLS, MEASURES
from aptos.imaging.quality import FAULTS, QUESTIONS
from aptos.training.gate.lessons import Lessons, Source
from aptos.training.small import fit_small, unit

Tensor = Any
LESSONS, EPOCHS, BATCH_SIZE, LEARNING_RATE = 36_000, 10, 64, 0.005
# Each layer's width and stride, after the first.
LAYERS = ((32, 2), (48, 2), (48, 1))
FAULT_WEIGHT = 0.3


@dataclass(frozen=True)
class Course:
    """Lessons take longer to make than to learn from, so each is made once and shown often."""

    sources: Array
    views: Array
    answers: Array

    @classmethod
    def of(cls, sources: Sequence[Source], count: int = LESSONS) -> Self:
        views = np.empty((count, CELLS, CELLS, MEASURES), np.float16)
        course = cls(np.empty(count, int), views, np.empty((count, len(QUESTIONS) + 1), np.float32))
        for row, lesson in enumerate(each(Lessons(sources), range(count), "Spoiling")):
            course.sources[row], course.views[row], course.answers[row] = lesson
        return course


class _Batches(keras.utils.PyDataset):
    def __init__(self, course: Course, rows: Array, epochs: int) -> None:
        super().__init__()
        random = np.random.default_rng(0)
        order = np.concatenate([random.permutation(rows) for _ in range(epochs)])
        self.course = course
        self.rows = order[: len(order) // BATCH_SIZE * BATCH_SIZE].reshape(-1, BATCH_SIZE)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        views = np.rot90(self.course.views[self.rows[index]], index, (1, 2))
        return views[:, :: index // 4 % 2 * 2 - 1].astype(np.float32), self.course.answers[
            self.rows[index]
        ]


def build() -> keras.Model:
    views = keras.Input((CELLS, CELLS, MEASURES))
    x = layers.Conv2D(32, 1, activation="relu")(views)
    for width, stride in LAYERS:
        x = unit(x, width, stride)
    middle = layers.GlobalAveragePooling2D()(layers.Cropping2D(2)(x))
    x = layers.Dense(64, "relu")(layers.Concatenate()([layers.GlobalAveragePooling2D()(x), middle]))
    return keras.Model(views, layers.Dense(len(QUESTIONS) + len(FAULTS), dtype="float32")(x))


def _loss(answers: Tensor, logits: Tensor) -> Tensor:
    count = len(QUESTIONS)
    entropy = ops.binary_crossentropy(ops.relu(answers[:, :count]), logits[:, :count], True)
    faults = ops.cast(ops.relu(answers[:, count]), "int32")
    named = ops.sparse_categorical_crossentropy(faults, logits[:, count:], True)
    costs = ops.concatenate([entropy, FAULT_WEIGHT * named[:, None]], axis=1)
    return ops.sum(ops.where(answers == UNKNOWN, 0.0, costs), axis=1)


def train_gate(course: Course, without: Sequence[int] = (), epochs: int = EPOCHS) -> keras.Model:
    """`without` numbers the sources that it must not see."""
    rows = np.flatnonzero(~np.isin(course.sources, without))
    return fit_small(build, _loss, _Batches(course, rows, epochs), LEARNING_RATE)
