"""The three ways to read a grade off the last layer, each with its loss.

Targets are numbers from 0 to 4 and need not be whole, so a teacher's scores train as labels do.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import losses, ops

from aptos.base.grades import GRADES, UNKNOWN
from aptos.runs.architecture import Loss

Tensor = Any
# PyTorch cannot mix an array with a GPU's tensor, so arrays go through `ops` and not operators.
LEVELS = np.array(GRADES, "float32")
# Beside the grade's loss. Cross-entropy alone would settle for no lesions, as few cells hold one.
LESION_ENTROPY, LESION_DICE = 3.0, 1.0
OEDEMA_ENTROPY = 0.4
# The first logit has the same weight as in a full label, whose loss is the mean of four.
PARTIAL_WEIGHT = 1 / (len(GRADES) - 1)


@dataclass(frozen=True)
class Output:
    """`severity` has one number for each unit: how far raising that unit raises the score."""

    severity: tuple[float, ...]
    start: tuple[float, ...]
    loss: Callable[[Tensor, Tensor], Tensor]
    score: Callable[[Tensor], Tensor]

    def eye_loss(self, targets: Tensor, logits: Tensor) -> Tensor:
        """Each target is a grade, the row offset of the eye's other field, and a partial flag.

        The disease may show in only one field, so the one with the higher score answers for both.
        A partial label says only whether there is retinopathy, and trains only the first logit.
        """
        grades, partner = targets[:, :1], targets[:, 1:2]
        # At the edge of a device's share of the batch, a field is its own partner.
        before = ops.concatenate([logits[:1], logits[:-1]])
        after = ops.concatenate([logits[1:], logits[-1:]])
        other = ops.where(partner > 0, after, ops.where(partner < 0, before, logits))
        worse = ops.where((self.score(other) > self.score(logits))[:, None], other, logits)
        partial_loss = PARTIAL_WEIGHT * _ordinal_loss(grades, worse[:, :1])
        loss = ops.where(targets[:, 2] > 0, partial_loss, self.loss(grades, worse))
        return ops.where(grades[:, 0] == UNKNOWN, 0.0, loss)


def lesion_loss(cells: Tensor, logits: Tensor) -> Tensor:
    """Over the cells of the whole batch that are known."""
    known = ops.cast(cells != UNKNOWN, "float32")
    truth, chance = cells * known, ops.sigmoid(logits) * known
    entropy = ops.binary_crossentropy(truth, logits, from_logits=True) * known
    shared, both = (ops.sum(each, axis=(0, 1, 2)) for each in (truth * chance, truth + chance))
    dice = ops.mean(1 - (2 * shared + 1) / (both + 1))
    return LESION_ENTROPY * ops.sum(entropy) / (ops.sum(known) + 1) + LESION_DICE * dice


def oedema_loss(targets: Tensor, logits: Tensor) -> Tensor:
    entropy = losses.binary_crossentropy(ops.relu(targets), logits, from_logits=True)
    return ops.where(targets[:, 0] == UNKNOWN, 0.0, OEDEMA_ENTROPY * entropy)


def _ordinal_loss(grades: Tensor, logits: Tensor) -> Tensor:
    worse_than = ops.clip(ops.subtract(grades, LEVELS[: logits.shape[1]]), 0, 1)
    return losses.binary_crossentropy(worse_than, logits, from_logits=True)


def _softmax_loss(grades: Tensor, logits: Tensor) -> Tensor:
    shares = ops.relu(1 - ops.abs(ops.subtract(grades, LEVELS)))
    return losses.categorical_crossentropy(shares, logits, from_logits=True)


def _softmax_score(logits: Tensor) -> Tensor:
    return ops.sum(ops.multiply(ops.softmax(logits), LEVELS), -1)


OUTPUTS: dict[Loss, Output] = {
    "ordinal": Output(
        (1, 1, 1, 1), (0, -0.5, -2, -2.5), _ordinal_loss, lambda x: ops.sum(ops.sigmoid(x), -1)
    ),
    "regression": Output((1,), (1,), losses.huber, lambda x: x[:, 0]),
    "softmax": Output((-2, -1, 0, 1, 2), (0,) * 5, _softmax_loss, _softmax_score),
}
