"""The training config: a YAML file, validated before any long work starts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from aptos.base.errors import InputError
from aptos.base.files import StrPath
from aptos.imaging.crop_settings import AUTO_SIZES, Preprocessing
from aptos.runs.architecture import Architecture

SHIPPED = Path(__file__).parent / "configs"
AUTO = "auto"
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Stage(Section):
    train: Literal["head", "top", "all"]
    epochs: Annotated[int, Field(ge=1)]
    learning_rate: Annotated[float, Field(gt=0)]


class Augmentation(Section):
    """The chance of each change. Flips, rotation and zoom are always on."""

    clip: Share
    colour: Share
    sharpness: Share
    compression: Share
    pigment: Share
    artefacts: Share
    noise: Share
    resolution: Share


class Lesions(Section):
    """Folders of masks, and the shares of a batch that are masked or get pasted lesions."""

    masks: list[str]
    masked: Annotated[float, Field(gt=0, le=0.4)]
    pasted: Annotated[float, Field(ge=0, le=0.4)]


class PartialLabels(Section):
    """Directories of images that have no grade, by whether they show retinopathy."""

    retinopathy: list[str]
    no_retinopathy: list[str]


class Config(Section):
    """Every key is described in docs/training.md. The defaults are in configs/default.yaml."""

    preprocessing: Preprocessing
    model: Architecture
    weights: str | None
    start_from: str | None
    stages: Annotated[list[Stage], Field(min_length=1)]
    mixed_precision: bool
    batch_size: Annotated[int, Field(ge=2)]
    weight_decay: Annotated[float, Field(ge=0)]
    warmup: Annotated[float, Field(ge=0, lt=1)]
    averaged_epochs: Annotated[int, Field(ge=1)]
    augmentation: Augmentation
    lesions: Lesions
    worse_field: bool
    balance_cameras: Share
    flips: Literal[1, 2, 4]
    folds: Annotated[int, Field(ge=1, le=20)]
    validation: Annotated[float, Field(ge=0.01, le=0.5)]
    referral_sensitivity: Annotated[float, Field(gt=0, le=1)]
    unseen: Literal["sets", "cameras"] | None
    teacher: str | None
    teacher_weight: Share
    unlabelled: list[str]
    partial_labels: PartialLabels
    seed: Annotated[int, Field(ge=0, lt=2**31)]
    # While the size is `auto`, `preprocessing` holds the smallest that it may become.
    auto_size: bool = Field(False, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _read_auto(cls, values: dict[str, Any]) -> dict[str, Any]:
        crop = values.get("preprocessing")
        if isinstance(crop, dict) and crop.get("size") == AUTO:
            return values | {"preprocessing": crop | {"size": AUTO_SIZES[0]}, "auto_size": True}
        return values

    def with_size(self, size: int) -> Self:
        crop = replace(self.preprocessing, size=size)
        return self.model_copy(update={"preprocessing": crop, "auto_size": False})

    def with_masks(self, folders: Sequence[StrPath]) -> Self:
        masks = [*self.lesions.masks, *map(str, folders)]
        return self.model_copy(update={"lesions": self.lesions.model_copy(update={"masks": masks})})


def load_config(source: StrPath = "default", overrides: Sequence[str] = ()) -> Config:
    """The default config, under a shipped config or a file, under `KEY=VALUE` overrides."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(f"A config is a YAML file or one of {list(shipped)}. Received: {source}")
    values = _parse(shipped["default"].read_bytes(), "default")
    chosen = _parse(path.read_bytes(), str(path)) or {}
    if not isinstance(chosen, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    for key, value in chosen.items():
        nested = isinstance(value, dict) and isinstance(values.get(key), dict)
        values[key] = values[key] | value if nested else value
    for override in overrides:
        _override(values, override)
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise InputError(f"The config is not valid:{problems}") from error


def dump_config(config: Config) -> str:
    values = config.model_dump(mode="json")
    if config.auto_size:
        values["preprocessing"]["size"] = AUTO
    return yaml.safe_dump(values, sort_keys=False)


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from error


def _override(values: Any, override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as batch_size=32. Received: {override}")
    *parents, last = (int(part) if part.isdigit() else part for part in key.strip().split("."))
    value = _parse(text, f"--set {override}")
    try:
        for parent in parents:
            values = values[parent]
        values[last] = value
    except (LookupError, TypeError) as error:
        raise InputError(f"--set {override}: the config has no {key}.") from error


def _describe(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{key}: there is no such key. docs/training.md lists the keys."
    return f"{key}: {problem['msg']}. Received: {problem['input']!r}"
