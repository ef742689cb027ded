"""Stand-ins for the layers that are slow on TensorFlow's CPU. Each gives its layer's results.

Keras spells some layers out in many small steps, and TensorFlow lacks a fast kernel for others.
Other backends, and GPUs, compile the steps into one by themselves.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import keras
import numpy as np
from keras import activations, layers, ops

from aptos.models.hardware import on_tensorflows_cpu

Tensor = Any


class _StandIn(layers.Layer):
    """Runs `compute` in the place of a chain of layers, whose weights it uses and updates."""

    def __init__(self, compute: Callable[..., Tensor], *chain: layers.Layer) -> None:
        super().__init__(dtype=chain[0].dtype_policy)
        self.compute, self.chain = compute, chain

    def compute_output_shape(self, shape: tuple[int, ...]) -> Any:
        return self.chain[0].compute_output_shape(shape)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self.compute(x, *self.chain, training=training)


def _norm(x: Tensor, norm: layers.BatchNormalization, training: bool) -> Tensor:
    import tensorflow as tf

    fused, weights = tf.compat.v1.nn.fused_batch_norm, [each.value for each in norm.weights]
    if not (training and norm.trainable):
        return fused(x, *weights, epsilon=norm.epsilon, is_training=False)[0]
    x, mean, variance = fused(x, *weights[:2], epsilon=norm.epsilon)
    for moving, now in ((norm.moving_mean, mean), (norm.moving_variance, variance)):
        moving.assign(moving * norm.momentum + now * (1 - norm.momentum))
    return x


def _conv_and_norm(
    x: Tensor, conv: layers.Conv2D, norm: layers.BatchNormalization, training: bool
) -> Tensor:
    import tensorflow as tf

    if training and norm.trainable:
        if conv.kernel_size == conv.strides == (1, 1):  # A matrix product has a faster gradient.
            rows = ops.reshape(x, (-1, x.shape[-1])) @ ops.reshape(conv.kernel, (-1, conv.filters))
            return _norm(ops.reshape(rows, (-1, *x.shape[1:3], conv.filters)), norm, training)
        return _norm(conv(x), norm, training)
    # With fixed statistics, the norm only scales and shifts, which the convolution can do as well.
    gamma, beta, mean, variance = (each.value for each in norm.weights)
    scale = gamma * ops.rsqrt(variance + norm.epsilon)
    kernel = ops.cast(ops.cast(conv.kernel, "float32") * scale, x.dtype)
    return tf.nn.bias_add(conv.convolution_op(x, kernel), ops.cast(beta - mean * scale, x.dtype))


def _halving(x: Tensor, conv: layers.DepthwiseConv2D, **_: bool) -> Tensor:
    """It gives every other row and column of what stride 1 gives, whose gradient is far faster."""
    import tensorflow as tf

    strides = (1, 2, 2, 1)

    def forwards(x: Tensor, kernel: Tensor) -> tuple[Tensor, Callable[[Tensor], list[Tensor]]]:
        def backwards(upstream: Tensor) -> list[Tensor]:
            _, height, width, channels = upstream.shape
            spaced = upstream
            for length in (channels, 2 * width * channels):
                spaced = ops.reshape(spaced, (-1, length))
                spaced = ops.concatenate([ops.zeros_like(spaced), spaced], axis=1)
            spaced = ops.reshape(spaced, (-1, 2 * height, 2 * width, channels))
            return [
                tf.nn.depthwise_conv2d_backprop_input(tf.shape(x), kernel, spaced, [1] * 4, "SAME"),
                tf.nn.depthwise_conv2d_backprop_filter(x, kernel.shape, upstream, strides, "SAME"),
            ]

        return tf.nn.depthwise_conv2d(x, kernel, strides, "SAME"), backwards

    return tf.custom_gradient(forwards)(x, ops.convert_to_tensor(conv.kernel, x.dtype))


def along_rows(rescaling: layers.Rescaling, width: int) -> list[Any]:
    """Its scale and offset for each pixel of a row. Broadcasting three at a time is slow."""
    return [
        np.broadcast_to(one, (width, 3)).tolist() for one in (rescaling.scale, rescaling.offset)
    ]


@cache
def _swish() -> Callable[[Tensor], Tensor]:
    import tensorflow as tf

    def backwards(x: Tensor, upstream: Tensor) -> Tensor:
        wide = tf.cast(x, "float32")
        gate = tf.sigmoid(wide)
        return tf.cast(tf.cast(upstream, "float32") * gate * (1 + wide * (1 - gate)), x.dtype)

    compiled = tf.function(backwards, jit_compile=True, autograph=False)
    swish: Callable[[Tensor], Tensor] = tf.custom_gradient(
        lambda x: (x * tf.sigmoid(x), lambda upstream: compiled(x, upstream))
    )
    return swish


def with_stand_ins(model: keras.Model) -> keras.Model:
    """A model of the same layers and weights, frozen as they are now, that is not for saving."""
    if not on_tensorflows_cpu():
        return model

    def call(layer: layers.Layer, *inputs: Tensor, **options: Any) -> Tensor:
        stand_in = _stand_in(layer, inputs[0]) if keras.backend.is_keras_tensor(inputs[0]) else None
        return layer(*inputs, **options) if stand_in is None else stand_in

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)


def _stand_in(layer: layers.Layer, x: Tensor) -> Tensor | None:
    """What `layer` gives for `x`, by a faster way if there is one."""
    if len(x.shape) != 4:
        return None
    match layer:
        case layers.BatchNormalization(scale=True, center=True):
            before, call, _ = x._keras_history
            if type(before) is layers.Conv2D and _plain(before):
                return _StandIn(_conv_and_norm, before, layer)(
                    *before._inbound_nodes[call].input_tensors
                )
            return _StandIn(_norm, layer)(x)
        case layers.Activation(activation=activations.silu):
            return layers.Lambda(_swish(), lambda shape: shape, dtype=layer.dtype_policy)(x)
        case layers.DepthwiseConv2D(strides=(2, 2), padding="same", kernel_size=(3, 3)):
            even = x.shape[1] % 2 == x.shape[2] % 2 == 0
            return _StandIn(_halving, layer)(x) if even and _plain(layer) else None
        case layers.Rescaling() if np.shape(layer.scale) == (3,):
            return layers.Rescaling(*along_rows(layer, x.shape[2]), dtype=layer.dtype_policy)(x)
    return None


def _plain(conv: layers.Layer) -> bool:
    simple = conv.dilation_rate == (1, 1) and getattr(conv, "groups", 1) == 1
    return simple and not conv.use_bias and conv.activation is activations.linear
