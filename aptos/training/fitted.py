"""What the fit leaves for each model that has had its last epoch."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from aptos.base.files import digest_file, write_json
from aptos.runs.folder import RunFolder
from aptos.training.checkpoint import History

# A saved or exported model must give this many validation images their scores again.
PROOF_IMAGES = 64


@dataclass(frozen=True)
class Fitted:
    """`own_scores` are the first validation images', with one view, from the model in memory."""

    history: History
    weights_sha256: str
    own_scores: list[float] = field(default_factory=list)
    gpu: bool = False

    def write(self, folder: RunFolder, model: str) -> None:
        write_json(folder.fitted(model), asdict(self))


def read_fitted(folder: RunFolder, model: str) -> Fitted | None:
    """None unless the model is fitted, and both its record and its weights are whole."""
    with suppress(OSError, ValueError, TypeError):
        values, weights = json.loads(folder.fitted(model).read_bytes()), folder.weights(model)
        if "scores" in values:  # Format 1.
            return Fitted(values["history"], digest_file(weights))
        if (fitted := Fitted(**values)).weights_sha256 == digest_file(weights):
            return fitted
    return None
