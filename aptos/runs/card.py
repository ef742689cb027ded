"""A grader as it is stored: its models, how they see a photograph, and its decision."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from aptos.base.errors import InputError
from aptos.base.files import StrPath, copy_file, digest, digest_file, write_json
from aptos.imaging.crop_settings import CROP_VERSION, Preprocessing
from aptos.imaging.shipped import STARTER
from aptos.runs.architecture import Architecture
from aptos.runs.decision import Decision, Oedema
from aptos.runs.folder import RunFolder
from aptos.runs.migrations import FORMAT, upgrade_card
from aptos.runs.seen import Seen, read_seen

FLIPS = (1, 2, 4)


@dataclass(frozen=True)
class StoredModel:
    """One network's files. `onnx_sha256` is empty until it has been exported.

    `rescaled` marks a Keras EfficientNet whose file lacks the rescaling that it trained behind.
    `int8` marks an export in 8 bits, whose scores differ a little from those of the weights.
    """

    folder: RunFolder
    name: str
    weights_sha256: str
    onnx_sha256: str = ""
    rescaled: bool = False
    int8: bool = False

    def checked_weights(self) -> Path:
        path = self.folder.weights(self.name)
        if not path.is_file() or digest_file(path) != self.weights_sha256:
            raise InputError(f"{path} is missing, or is not the file that this run wrote.")
        return path

    def checked_onnx(self) -> Path:
        path, advice = self.folder.onnx(self.name), f"`aptos export {self.folder.path}` writes it."
        if not path.is_file() or not self.onnx_sha256:
            raise InputError(f"{path} is missing or out of date. {advice}")
        if digest_file(path) != self.onnx_sha256:
            raise InputError(f"{path} is damaged, or belongs to another run. {advice}")
        return path

    def copied_to(self, folder: RunFolder, name: str) -> Self:
        """Copy the weights and the export. A shared grader may have come with only one of them."""
        if self.onnx_sha256:
            copy_file(self.checked_onnx(), folder.onnx(name))
        if not self.onnx_sha256 or self.folder.weights(self.name).exists():
            copy_file(self.checked_weights(), folder.weights(name))
        return replace(self, folder=folder, name=name)


@dataclass(frozen=True)
class Ensemble:
    """The models of one training, in the order of their folds. `share` is its weight in a blend.

    `narrow` affects no result. Stored cards have it, and it is part of their content hash.
    """

    preprocessing: Preprocessing
    architecture: Architecture
    flips: int
    models: tuple[StoredModel, ...]
    share: float = 1.0
    narrow: bool = False

    def __post_init__(self) -> None:
        if self.flips not in FLIPS or not self.models or not 0 < self.share <= 1:
            raise InputError("an ensemble needs 1, 2 or 4 flips, a model, and a share up to 1")


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    ensembles: tuple[Ensemble, ...]
    decision: Decision
    seen: Seen = field(compare=False, repr=False)

    def __post_init__(self) -> None:
        if not math.isclose(sum(each.share for each in self.ensembles), 1):
            raise InputError("the ensembles' shares must add up to 1")

    @property
    def name(self) -> str:
        return STARTER.name if self.folder.path == STARTER else str(self.folder.path)

    def models(self) -> Iterator[StoredModel]:
        return (model for ensemble in self.ensembles for model in ensemble.models)

    def with_model(self, new: StoredModel) -> Self:
        """The run with `new` in the place of the model of that name."""
        ensembles = tuple(
            replace(each, models=tuple(new if one.name == new.name else one for one in each.models))
            for each in self.ensembles
        )
        return replace(self, ensembles=ensembles)

    def card(self, without: tuple[str, ...] = ()) -> dict[str, Any]:
        def stored(fields: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: value for name, value in fields if name not in ("folder", *without)}

        return {
            "format": FORMAT,
            "crop_version": CROP_VERSION,
            "ensembles": [asdict(each, dict_factory=stored) for each in self.ensembles],
            "decision": asdict(self.decision),
        }

    def content_hash(self) -> str:
        """Of the weights, the crop and the decision. Exporting again leaves it as it is."""
        return digest(json.dumps(self.card(without=("onnx_sha256",)), sort_keys=True).encode())

    def write_card(self) -> None:
        write_json(self.folder.card, self.card())


def read_run(source: StrPath) -> Run:
    """`starter` is the shipped grader, unless a run in the working folder has that name."""
    folder = RunFolder(Path(source))
    if str(source) == STARTER.name and not (folder.card.exists() or folder.record.exists()):
        folder = RunFolder(STARTER)
    if not folder.card.is_file():
        if folder.record.exists():
            raise InputError(f"The run {source} is unfinished. Repeat its `aptos train` command.")
        raise InputError(
            f"{source} is not a run folder: it has no {folder.card.name}. "
            "`aptos train` writes one, and `starter` names the shipped grader."
        )
    try:
        card = upgrade_card(json.loads(folder.card.read_bytes()), folder)
        versions = card["format"], card.get("crop_version")
        if versions == (FORMAT, CROP_VERSION):
            ensembles = tuple(_ensemble(folder, **each) for each in card["ensembles"])
            oedema = card["decision"].get("oedema")
            decision = Decision(**card["decision"] | {"oedema": oedema and Oedema(**oedema)})
            return Run(folder, ensembles, decision, read_seen(folder.seen))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder.card} is damaged: {error}") from error
    raise InputError(
        f"{source} has format {versions[0]} and needs crops of version {versions[1]}. This aptos "
        f"reads format {FORMAT} and makes crops of version {CROP_VERSION}. Upgrade it."
    )


def read_runs(sources: Sequence[StrPath]) -> list[Run]:
    """The starter if there are none. The order that they came in decides nothing."""
    return sorted(map(read_run, sources or [STARTER]), key=Run.content_hash)


def _ensemble(
    folder: RunFolder, preprocessing: Any, architecture: Any, models: Any, **rest: Any
) -> Ensemble:
    lists = {key: tuple(architecture.get(key, ())) for key in ("strides", "lesions")}
    return Ensemble(
        Preprocessing(**preprocessing),
        Architecture(**architecture | lists),
        models=tuple(
            StoredModel(folder, **one | {"name": Path(one["name"]).name}) for one in models
        ),
        **rest,
    )
