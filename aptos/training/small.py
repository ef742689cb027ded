"""What the two small shipped networks share: their layers, their training and their file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
from keras import layers

from aptos.base.files import atomic
from aptos.models.stand_ins import with_stand_ins
from aptos.training.devices import use_devices
from aptos.training.export import as_onnx
from aptos.training.optimizer import one_cycle, with_loss_scale

Tensor = Any


def unit(x: Tensor, width: int, stride: int = 1) -> Tensor:
    x = layers.Conv2D(width, 3, stride, padding="same", use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(x))


def fit_small(
    build: Callable[[], keras.Model], loss: Any, batches: keras.utils.PyDataset, rate: float
) -> keras.Model:
    """One pass through `batches`, from random weights. The result is in full precision."""
    keras.utils.set_random_seed(0)
    schedule = one_cycle(rate, len(batches), len(batches) // 20)
    with use_devices():
        training = with_stand_ins(trained := build())
        training.compile(with_loss_scale(keras.optimizers.AdamW(schedule, weight_decay=0.05)), loss)
        training.fit(batches, verbose=2, shuffle=False)
    (model := build()).set_weights(trained.get_weights())
    return model


def save_small(model: keras.Model, path: Path) -> None:
    """With its channels first, as OpenCV wants them."""
    height, width, channels = model.input.shape[1:]
    planes = keras.Input((channels, height, width))
    whole = keras.Model(planes, {"logits": model(layers.Permute((2, 3, 1))(planes))})
    with atomic(path) as draft:
        draft.write_bytes(as_onnx(whole, {}))
