"""A model in mid-training, with each variable under its name, so that any device can carry on."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import keras
import numpy as np

from aptos.base.arrays import Array
from aptos.base.errors import InputError
from aptos.base.files import atomic
from aptos.base.work import say

History = list[dict[str, Any]]
Owner = Any  # A model, or its optimizer.
# The running mean of each floating-point variable of a model, by its name after this prefix.
Average = dict[str, Array]
AVERAGE_PREFIX = "average/"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    history: History
    arrays: dict[str, Array]

    @classmethod
    def read(cls, path: Path) -> Self:
        """An empty one if there is none, or none that is whole."""
        try:
            if path.exists():
                with np.load(path) as saved:
                    return cls(path, json.loads(str(saved["history"])), dict(saved))
        except (OSError, EOFError, ValueError, KeyError, BadZipFile):
            say(f"{path} is damaged, so that model starts again.")
        return cls(path, [], {})

    def get_average(self) -> Average:
        return {
            name: array for name, array in self.arrays.items() if name.startswith(AVERAGE_PREFIX)
        }

    def restore(self, owner: Owner) -> None:
        variables, arrays = _variables(owner), self.arrays
        part = "model" if isinstance(owner, keras.Model) else "optimizer"
        if f"{part}0" in arrays:  # Format 1 numbered the variables, any loss scale among them.
            count = sum(name.startswith(part) for name in arrays)
            numbered = [arrays[f"{part}{index}"] for index in range(count)]
            arrays = dict(zip(variables, numbered[-len(variables) :], strict=False))
        try:
            for name, variable in variables.items():
                variable.assign(arrays[name])
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{self.path} does not fit this model. Delete it, and that model starts again."
            ) from error


def update_average(average: Average, model: keras.Model, sample_count: int) -> Average:
    """Add the weights and batch-norm statistics of `model` to a mean of `sample_count` epochs."""
    updated = {}
    for name, variable in _variables(model).items():
        if keras.backend.is_float_dtype(variable.dtype):
            value = keras.ops.convert_to_numpy(variable)
            mean = average.get(AVERAGE_PREFIX + name, value)
            updated[AVERAGE_PREFIX + name] = mean + (value - mean) / (sample_count + 1)
    return updated


def assign_average(average: Average, model: keras.Model) -> None:
    variables = _variables(model)
    for name, mean in average.items():
        variables[name.removeprefix(AVERAGE_PREFIX)].assign(mean)


def save_checkpoint(
    path: Path, model: keras.Model, optimizer: Owner, history: History, average: Average
) -> None:
    variables = _variables(model) | _variables(optimizer)
    arrays: dict[str, Any] = {
        name: keras.ops.convert_to_numpy(each) for name, each in variables.items()
    }
    arrays.update(average)
    with atomic(path) as draft:
        np.savez(draft, history=json.dumps(history), **arrays)


def _variables(owner: Owner) -> dict[str, Any]:
    if not isinstance(owner, keras.Model):
        # A GPU wraps the optimizer in a loss scale, which finds its level again in a few steps.
        optimizer: Any = getattr(owner, "inner_optimizer", owner)
        return {f"optimizer/{each.name}": each for each in optimizer.variables}
    # These include each dropout's random state, so a resumed run draws the same.
    return {
        f"model/{layer.name}/{each.name}": each
        for layer in owner.layers
        for each in layer.variables
    }
