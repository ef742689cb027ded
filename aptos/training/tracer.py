"""Making the tracer, which turns a grader's coarse lesion cells into pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers, ops

from aptos.base.arrays import Array
from aptos.base.grades import LESIONS
from aptos.base.work import each
from aptos.config import Augmentation
from aptos.imaging.pixels import Pixels
from aptos.imaging.retina import retina_mask
from aptos.inference.grader import Grader
from aptos.inference.lesions import FINE_SIZE, LOGIT_RANGE, LOWEST_LOGIT, tracer_view
from aptos.training.augment import Augmenter
from aptos.training.lesions import no_lesions
from aptos.training.small import fit_small, unit

Tensor = Any
COLOURS = 6
CHANNELS = COLOURS + len(LESIONS)
PATCH, BATCH_SIZE, EPOCHS, LEARNING_RATE = 64, 32, 4, 0.004
# How many changed copies are made of a masked eye, and patches cut from a copy and a healthy eye.
COPIES, PATCHES, HEALTHY_PATCHES = 8, 96, 32
CHANGES = Augmentation(
    clip=0.3,
    colour=0.6,
    sharpness=0.3,
    compression=0.2,
    pigment=0.6,
    artefacts=0.2,
    noise=0.3,
    resolution=0.25,
)
# The grader has met the masked eyes, so it is surer of them than it will be of new ones. Each
# patch's cells are therefore moved by this many logits, on average.
DOUBT = 0.7
ENTROPY = 20
# The share of patches that lie anywhere in the retina.
ANYWHERE = 0.3


@dataclass(frozen=True)
class Traced:
    """A crop of `FINE_SIZE` and its masks. A healthy eye has none."""

    crop: Pixels
    lesions: Pixels | None = None


def cut_patches(eyes: Sequence[Traced], grader: Grader) -> Pixels:
    """Each has the tracer's view, then the masks. Most lie where there is, or seems, a lesion."""
    augment, (size,) = Augmenter(CHANGES), grader.sizes

    def cut(job: tuple[int, Traced]) -> Pixels:
        seed, eye = job
        crop, lesions = augment.with_lesions(eye.crop, eye.lesions, seed)
        lesions = no_lesions(FINE_SIZE) if lesions is None else lesions
        small = cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
        chances = grader.outputs({size: small})["lesions"]
        whole = np.concatenate([tracer_view(crop, chances), lesions], axis=2)
        truth = cv2.resize(lesions, chances.shape[:2], interpolation=cv2.INTER_AREA) > 0
        interest = np.maximum(truth, np.sqrt(chances))
        weights = (interest / (interest.sum(axis=(0, 1)) + 20)).sum(axis=2, dtype=float).ravel()
        shown = cv2.resize(retina_mask(crop), truth.shape[:2]).ravel()
        weights = (1 - ANYWHERE) * weights / weights.sum() + ANYWHERE * shown / shown.sum()
        random = np.random.default_rng(seed)
        count = HEALTHY_PATCHES if eye.lesions is None else PATCHES
        cells = np.divmod(random.choice(weights.size, count, p=weights), len(truth))
        middles = (np.transpose(cells) + 0.5) * FINE_SIZE / len(truth)
        corners = middles - random.uniform(0.2, 0.8, (count, 2)) * PATCH
        return np.array(
            [
                whole[top : top + PATCH, left : left + PATCH]
                for top, left in corners.clip(0, FINE_SIZE - PATCH).astype(int)
            ]
        )

    copies = [eye for eye in eyes for _ in range(1 if eye.lesions is None else COPIES)]
    return np.concatenate(list(each(cut, list(enumerate(copies)), "Cutting patches")))


class _Batches(keras.utils.PyDataset):
    def __init__(self, patches: Pixels) -> None:
        super().__init__()
        self.patches = patches

    def __len__(self) -> int:
        return EPOCHS * len(self.patches) // BATCH_SIZE

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        random = np.random.default_rng(index)
        batch = self.patches[random.integers(len(self.patches), size=BATCH_SIZE)]
        batch = np.rot90(batch[:, :: random.choice([1, -1])], index, (1, 2))
        views = batch[..., :CHANNELS].astype(np.float32)
        doubt = random.normal(0, DOUBT * 255 / LOGIT_RANGE, (BATCH_SIZE, 1, 1, len(LESIONS)))
        views[..., COLOURS:] += doubt.astype(np.float32)
        return views, batch[..., CHANNELS:] / np.float32(255)


def build(size: int = PATCH) -> keras.Model:
    """A small U-Net. What it gives is added to the cells' own logits."""
    views = keras.Input((size, size, CHANNELS))
    fine = unit(unit(layers.Rescaling(1 / 32, -4)(views), 16, 2), 16)
    middle = unit(unit(fine, 32, 2), 32)
    x = unit(unit(middle, 48, 2), 32)
    for skip in (middle, fine):
        x = unit(layers.Add()([skip, layers.UpSampling2D()(x)]), 16)
    x = layers.Conv2DTranspose(len(LESIONS), 4, 2, "same", bias_initializer=_constant(-2.0))(x)
    start = np.eye(CHANNELS)[None, None, :, COLOURS:] * LOGIT_RANGE / 255
    cells = layers.Conv2D(
        len(LESIONS),
        1,
        kernel_initializer=_constant(start),
        bias_initializer=_constant(LOWEST_LOGIT),
        trainable=False,
        dtype="float32",
    )(views)
    return keras.Model(views, layers.Add(dtype="float32")([x, cells]))


def _constant(values: Array | float) -> Any:
    return lambda shape, dtype: ops.convert_to_tensor(np.broadcast_to(values, shape), dtype)


def _loss(cover: Tensor, logits: Tensor) -> Tensor:
    chances = ops.sigmoid(logits)
    shared, both = (ops.sum(each, axis=(0, 1, 2)) for each in (cover * chances, cover + chances))
    entropy = ops.mean(ops.binary_crossentropy(cover, logits, from_logits=True))
    return ENTROPY * entropy + ops.mean(1 - (2 * shared + 1) / (both + 1))


def train_tracer(patches: Pixels) -> keras.Model:
    """For whole crops of `FINE_SIZE`."""
    trained = fit_small(build, _loss, _Batches(patches), LEARNING_RATE)
    (model := build(FINE_SIZE)).set_weights(trained.get_weights())
    return model
