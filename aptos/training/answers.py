"""What an earlier run says about each image, in a file beside the checkpoints."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from aptos.base.files import atomic
from aptos.base.grades import LESIONS, UNKNOWN
from aptos.imaging.cache import DAMAGE
from aptos.training.lesions import Marks


@dataclass(frozen=True)
class Answer:
    score: float
    oedema: float = UNKNOWN
    cells: Marks | None = None


def write_answers(path: Path, answers: dict[str, Answer]) -> None:
    maps = [one.cells for one in answers.values() if one.cells]
    with atomic(path) as draft:
        np.savez(
            draft,
            hashes=list(answers),
            numbers=[(one.score, one.oedema) for one in answers.values()],
            shapes=[(one.size, len(one.places)) for one in maps],
            places=np.concatenate([np.empty(0, int), *(one.places for one in maps)]),
            cover=np.concatenate([np.empty(0, np.uint8), *(one.cover for one in maps)]),
        )


def read_answers(path: Path) -> dict[str, Answer]:
    """By each image's hash. A file that is absent or damaged holds none."""
    try:
        with np.load(path) as file:
            saved = dict(file)
    except (*DAMAGE, BadZipFile):
        return {}
    sizes, lengths = saved["shapes"].reshape(-1, 2).astype(int).T
    parts = (np.split(saved[name], np.cumsum(lengths)) for name in ("places", "cover"))
    maps = iter(
        Marks(int(size), places, cover, (True,) * len(LESIONS))
        for size, places, cover in zip(sizes, *parts, strict=False)
    )
    return {
        sha256: Answer(score, oedema, next(maps, None))
        for sha256, (score, oedema) in zip(
            saved["hashes"].tolist(), saved["numbers"].tolist(), strict=True
        )
    }
