"""Reading what earlier releases stored as if this one had. Nothing on disk is changed."""

import json
from typing import TYPE_CHECKING, Any

from aptos.base.errors import InputError
from aptos.base.files import digest, digest_file
from aptos.base.work import warn
from aptos.runs.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
# The rules that group images for a split. 0.1.0 and 0.2.0 recorded none.
LEGACY_SPLIT_VERSION, SPLIT_VERSION = 1, 2


def upgrade_card(card: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
    record = _record(folder)
    if _is_scrambled(record) and not folder.scores.exists():  # An export does not mend that.
        warn(f"{folder.path} has unreliable thresholds. {SCRAMBLED}")
    if card["format"] != 1:
        return card
    # These trained behind a layer that their weights file and their ONNX file both lack.
    downloaded = record.get("config", {}).get("weights") is None
    fresh = record.get("config", {}).get("start_from") is None
    rescaled = card["architecture"]["backbone"].startswith("EfficientNetB") and downloaded and fresh

    def export(name: str) -> str:
        """Format 1 kept no hash of this file, so it is taken as it is now."""
        return (
            digest_file(folder.onnx(name)) if folder.onnx(name).is_file() and not rescaled else ""
        )

    models = [
        {"name": name, "weights_sha256": sha256, "onnx_sha256": export(name), "rescaled": rescaled}
        for name, sha256 in card["members"].items()
    ]
    ensemble = {key: card[key] for key in ("preprocessing", "architecture", "flips")}
    return {
        "format": FORMAT,
        "crop_version": 1,
        "ensembles": [ensemble | {"share": 1.0, "models": models}],
        "decision": card["decision"],
    }


def format_1_scores(
    folder: RunFolder, validation: "pd.DataFrame", split: "pd.DataFrame"
) -> "pd.DataFrame":
    """Format 1 kept the held-out scores in validation.csv, and their labels in split.csv."""
    if _is_scrambled(_record(folder)):
        raise InputError(f"The scores of {folder.path} cannot be used. {SCRAMBLED}")
    return validation.assign(truth=validation["image"].map(split.set_index("image")["grade"]))


def begun_in_format_1(folder: RunFolder) -> bool:
    return folder.has_trained and not folder.finished and _record(folder).get("format") == 1


def get_split_version(record: dict[str, Any]) -> int:
    return int(record.get("split_version", LEGACY_SPLIT_VERSION))


def format_1_hash(folder: RunFolder) -> str:
    """What an unfinished run of format 1 knows its teacher or its starting run by."""
    return digest(json.dumps(json.loads(folder.card.read_bytes()), sort_keys=True).encode())


SCRAMBLED = (
    "aptos 0.1.0 mixed up validation scores when TensorFlow had several GPUs. "
    "`aptos calibrate`, with labelled images, writes a sound grader from the same weights."
)


def _is_scrambled(record: dict[str, Any]) -> bool:
    device = record.get("device", "")
    return record.get("format") == 1 and "tensorflow" in device and not device.startswith("1 x")


def _record(folder: RunFolder) -> dict[str, Any]:
    """A shared grader has none."""
    return json.loads(folder.record.read_bytes()) if folder.record.is_file() else {}
