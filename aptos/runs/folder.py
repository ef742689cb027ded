"""The names of a run's files. docs/formats.md says what each holds."""

import re
from dataclasses import dataclass
from pathlib import Path

from aptos.base.outputs import BOOKKEEPING

MODEL_FILE = re.compile(r"(run\d+-)?fold\d+\.(weights\.h5|onnx)")


class _File:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, folder: "RunFolder", owner: type) -> Path:
        return folder.path / self.name


@dataclass(frozen=True)
class RunFolder:
    """The files stand in the order of the stages that write them."""

    path: Path

    record = _File("run.json")
    config = _File("config.yaml")
    split = _File("split.csv")
    seen = _File("seen.npz")
    looks = _File("looks.npy")
    history = _File("history.csv")
    scores = _File("validation_scores.csv")
    validation = _File("validation.csv")
    unseen = _File("validation_unseen.csv")
    card = _File("grader.json")
    metrics = _File("metrics.json")
    report = _File("report.html")
    # It is there from a run's first step until its last stage is done.
    progress = _File("progress")

    def weights(self, model: str) -> Path:
        return self.path / f"{model}.weights.h5"

    def onnx(self, model: str) -> Path:
        return self.path / f"{model}.onnx"

    def checkpoint(self, model: str) -> Path:
        return self.progress / f"{model}.npz"

    def answers(self, models: str) -> Path:
        """What a teacher, or the run that this one starts from, says about each image."""
        return self.progress / f"answers-{models}.npz"

    def fitted(self, model: str) -> Path:
        """The record of a model that has had its last epoch."""
        return self.progress / f"{model}.json"

    @property
    def replacement(self) -> "RunFolder":
        """Where a new run is made while this one still stands."""
        return RunFolder(self.path / BOOKKEEPING / "replacement")

    def without(self, number: int) -> "RunFolder":
        """Where a run that leaves one set or camera out is made. It goes when this one is done."""
        return RunFolder(self.progress / f"without{number}")

    @property
    def finished(self) -> bool:
        return self.card.exists() and not self.progress.exists()

    @property
    def has_trained(self) -> bool:
        return self.card.exists() or any(
            not path.name.startswith("answers-") for path in self.progress.glob("*")
        )

    def files(self) -> list[Path]:
        """The run's own files that exist. Whatever else is in the folder is the user's."""
        names = {each.name for each in vars(RunFolder).values() if isinstance(each, _File)}
        return [
            path
            for path in self.path.glob("*")
            if path.is_file() and (path.name in names or MODEL_FILE.fullmatch(path.name))
        ]


def model_name(fold: int) -> str:
    return f"fold{fold}"
