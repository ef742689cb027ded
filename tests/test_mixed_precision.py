"""Float16 training on two devices, as on Kaggle's two T4s. Two logical CPUs substitute for them."""

import json
import os
import subprocess
import sys

import pytest

from aptos.training.devices import find_devices
from tests.helpers import (
    HEAD_ONLY,
    TINY,
    TWO_DEVICES,
    assert_grades_as_validated,
    cli,
    pretend_gpu,
    set_options,
)

PRETEND_GPUS = """
from aptos.models import hardware
names = hardware.device_names()[0]
hardware.device_names = lambda: (names, True)"""
ONE_STEP = """
import json, keras, numpy as np
from aptos.training.devices import use_devices
from aptos.training.optimizer import adamw, one_cycle

results = []
# A gradient of 9 times the initial loss scale of 32768 exceeds float16's maximum of 65504.
for targets in ([10, 1.5], [1.5, 10], [1.5, 1.5]):
    with use_devices():
        inputs = keras.Input((1,))
        hidden = keras.layers.Dense(1, kernel_initializer="ones")(inputs)
        model = keras.Model(inputs, keras.layers.Activation("linear", dtype="float32")(hidden))
        model.compile(adamw(one_cycle(0.01, 10, 1), 0), "mse")
        model.optimizer.build(model.trainable_variables)
        model.fit(np.ones((2, 1)), np.array(targets)[:, None], 2, shuffle=False, verbose=0)
        scale = keras.ops.convert_to_numpy(model.optimizer.dynamic_scale)
        results.append([model.get_weights()[0].item(), scale.item()])
print(json.dumps(results))"""


@pytest.mark.parametrize("backend", TWO_DEVICES)
def test_loss_scale_skips_the_step_and_halves_when_either_device_overflows(backend):
    script = TWO_DEVICES[backend] + PRETEND_GPUS + ONE_STEP
    environment = os.environ | {"KERAS_BACKEND": backend}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    first_overflows, second_overflows, (weight, scale) = json.loads(output)
    assert first_overflows == second_overflows == [1, 16384]
    assert (weight, scale) == (pytest.approx(1 + 0.01 / 25), 32768)


def test_train_in_float16_on_two_devices_grades_as_it_validated(labels, images, tmp_path):
    arguments = ["train", labels, "--images", images, "--out", tmp_path]
    prelude = TWO_DEVICES["tensorflow"] + PRETEND_GPUS
    result = cli(*arguments, *set_options([*TINY, HEAD_ONLY]), prelude=prelude)
    assert "2 x GPU, tensorflow, mixed_float16" in result.stderr
    assert_grades_as_validated(tmp_path, images, tolerance=0.05)


@pytest.mark.parametrize(
    ("compute_capability", "policy"), [((7, 5), "mixed_float16"), ((8, 0), "mixed_bfloat16")]
)
def test_policy_on_a_gpu_follows_its_compute_capability(compute_capability, policy, monkeypatch):
    pretend_gpu(monkeypatch, compute_capability)
    assert find_devices().policy == policy
    assert find_devices(mixed=False).policy == "float32"
