"""AdamW, and its learning rate over a training: a short rise, then a cosine decay."""

from typing import Any

import keras
from keras import ops
from keras.optimizers.schedules import CosineDecay

from aptos.models.hardware import backend, on_tensorflows_cpu

Tensor = Any
# The rate starts at its peak over this.
RISE = 25


def one_cycle(peak: float, steps: int, warmup: int) -> CosineDecay:
    return CosineDecay(peak / RISE, max(1, steps - warmup), warmup_target=peak, warmup_steps=warmup)


def adamw(schedule: CosineDecay, weight_decay: float) -> keras.optimizers.Optimizer:
    kind = _OneKernel if on_tensorflows_cpu() else keras.optimizers.AdamW
    optimizer = kind(schedule, weight_decay=weight_decay, name="adamw")
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return with_loss_scale(optimizer)


def with_loss_scale(optimizer: keras.optimizers.Optimizer) -> keras.optimizers.Optimizer:
    """Wrap `optimizer` in dynamic loss scaling if the global dtype policy computes in float16."""
    if keras.config.dtype_policy().compute_dtype != "float16":
        return optimizer
    return _SynchronizedLossScale(optimizer, name="loss_scale_optimizer")


class _SynchronizedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step if any replica overflows. On TensorFlow, Keras checks only the first."""

    def check_finite(self, grads: list[Tensor]) -> Tensor:
        is_finite = super().check_finite(grads)
        if backend() != "tensorflow":  # The other backends reduce the gradients before the check.
            return is_finite
        import tensorflow as tf

        overflow = 1 - tf.cast(is_finite, "float32")
        return tf.equal(tf.distribute.get_replica_context().all_reduce("SUM", overflow), 0)


class _OneKernel(keras.optimizers.AdamW):
    """Keras's own takes some thirty operations for each variable, which are half of the graph."""

    def _apply_weight_decay(self, variables: list[Tensor]) -> None:
        """Left to `update_step`, which is given the rate. Keras works it out for each variable."""

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        import tensorflow as tf

        if self._use_weight_decay(variable):
            variable.assign_sub(variable * (self.weight_decay * learning_rate))
        index, step = self._get_variable_index(variable), ops.cast(self.iterations + 1, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )
