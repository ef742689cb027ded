"""Choosing the hardware, every GPU or else the CPU, and the precision that is fastest on it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

from aptos.base.work import cores
from aptos.models import hardware

CPU_FEATURES = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Devices:
    names: list[str]
    gpu: bool
    mixed: bool = True

    @property
    def policy(self) -> str:
        if self.mixed and self.gpu:
            return "mixed_bfloat16" if hardware.gpus_support_bfloat16() else "mixed_float16"
        return "mixed_bfloat16" if self.mixed and _cpu_has_bfloat16() else "float32"

    def shareable(self, batch_size: int) -> int:
        """A batch is shared among the devices, so its size is made a multiple of their number."""
        return max(1, batch_size // len(self.names)) * len(self.names)

    def __str__(self) -> str:
        kind = "GPU" if self.gpu else f"CPU (cores: {cores()})"
        return f"{len(self.names)} x {kind}, {keras.backend.backend()}, {self.policy}"


def _cpu_has_bfloat16() -> bool:
    """Only TensorFlow's oneDNN kernels use those instructions. Without them it is far slower."""
    onednn = keras.backend.backend() == "tensorflow" and os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"
    return onednn and CPU_FEATURES.exists() and "avx512_bf16" in CPU_FEATURES.read_text()


def find_devices(mixed: bool = True) -> Devices:
    return Devices(*hardware.device_names(), mixed)


@contextmanager
def use_devices(mixed: bool = True) -> Iterator[Devices]:
    """Models built inside share each batch among the devices, by the backend's own means."""
    devices = find_devices(mixed)
    hardware.enable_compilation_cache()
    with ExitStack() as stack:
        if len(devices.names) > 1 and keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            stack.enter_context(tf.distribute.MirroredStrategy(devices.names).scope())
        elif len(devices.names) > 1:
            stack.enter_context(keras.distribution.DataParallel(auto_shard_dataset=False).scope())
        stack.callback(keras.config.set_dtype_policy, keras.config.dtype_policy())
        keras.config.set_dtype_policy(devices.policy)
        yield devices


def pool_statistics(model: keras.Model) -> None:
    """On TensorFlow each device keeps its own batch-norm statistics, and only one set is saved."""
    strategy = getattr(model, "distribute_strategy", None)
    if strategy and strategy.num_replicas_in_sync > 1:
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
                for variable in (layer.moving_mean, layer.moving_variance):
                    copies = strategy.experimental_local_results(variable.value)
                    variable.assign(np.mean([copy.numpy() for copy in copies], axis=0))
