"""How the photographs behind a grader looked: a few numbers each, for a sample of them."""

from collections.abc import Iterable, Sequence

import numpy as np

from aptos.base.arrays import Array
from aptos.base.errors import InputError
from aptos.base.files import atomic
from aptos.imaging.preprocess import Photograph
from aptos.runs.folder import RunFolder

SAMPLE = 400


def write_looks(
    folder: RunFolder, photographs: Iterable[Photograph], inherited: Sequence[RunFolder] = ()
) -> None:
    by_content = {one.sha256: one.look for one in photographs if one.look}
    own = [by_content[sha256] for sha256 in sorted(by_content)[:SAMPLE]]
    if looks := [*own, *read_looks(inherited)]:
        with atomic(folder.looks) as draft:
            np.save(draft, np.array(looks, np.float32))


def read_looks(folders: Sequence[RunFolder]) -> Array:
    """A row for each photograph. Runs of format 1 have none."""
    looks: list[list[float]] = []
    for folder in folders:
        try:
            looks += np.load(folder.looks).tolist() if folder.looks.exists() else []
        except (OSError, EOFError, ValueError) as error:
            raise InputError(f"{folder.looks} is damaged. Copy it again, or delete it.") from error
    return np.array(sorted(set(map(tuple, looks))), np.float32)
