"""On two cores, each trains on half of the batch.

TensorFlow otherwise shares every operation between them, and they spend a third of the time
waiting for each other. As with several GPUs, batch norm then takes its statistics from each half.
"""

from contextlib import suppress
from typing import Any

import keras
from keras import ops

from aptos.base.work import cores
from aptos.models.hardware import on_tensorflows_cpu

Tensor = Any
LEAST_HALF = 8


def suits_halves(batch_size: int) -> bool:
    even = batch_size >= 2 * LEAST_HALF and batch_size % 2 == 0
    return even and cores() == 2 and on_tensorflows_cpu()


def keep_operations_on_one_core() -> None:
    """This lasts for the process. Once TensorFlow has run anything, it is too late for it."""
    import tensorflow as tf

    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)


class _Split(keras.layers.Layer):
    """Every other row, since a batch ends with its masked and its pasted images."""

    def call(self, batch: Tensor) -> list[Tensor]:
        # A strided slice would copy number by number.
        rows = ops.shape(batch)[0]
        return [ops.take(batch, ops.arange(first, rows, 2), axis=0) for first in (0, 1)]

    def compute_output_shape(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [shape, shape]


class _Join(keras.layers.Layer):
    def call(self, halves: list[Tensor]) -> Tensor:
        return ops.reshape(ops.stack(halves, axis=1), (-1, *halves[0].shape[1:]))

    def compute_output_shape(self, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
        return shapes[0]


def in_halves(model: keras.Model) -> keras.Model:
    """The same weights in two branches that can run side by side. It takes even batches only."""
    images = keras.Input(model.input.shape[1:])
    halves = [model(half) for half in _Split(dtype="float32")(images)]
    return keras.Model(
        images,
        {name: _Join(dtype="float32")([one[name] for one in halves]) for name in model.output},
    )
