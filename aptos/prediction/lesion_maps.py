"""`predict --lesions`: a directory for each graded image, with a map of each kind of lesion."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2

from aptos.base.errors import InputError
from aptos.base.files import digest, digest_file
from aptos.base.grades import GRADED
from aptos.base.outputs import Outputs, claim_folder
from aptos.inference.grader import Result
from aptos.inference.predictions import Row
from aptos.prediction.job import RenderedFiles


class LesionMapWriter:
    def __init__(self, outputs: Outputs, kinds: Sequence[str]) -> None:
        self.outputs, self.kinds = outputs, kinds

    @staticmethod
    def render(result: Result) -> RenderedFiles:
        return {
            kind: cv2.imencode(".png", cv2.convertScaleAbs(probabilities, alpha=255))[1].tobytes()
            for kind, probabilities in result.lesions.items()
        }

    def write(self, row: Row, files: RenderedFiles) -> Row:
        for kind, content in files.items():
            with self.outputs.writing(_get_map_name(row, kind)) as temporary_path:
                temporary_path.write_bytes(content)
        return {"lesion_map_hashes": {kind: digest(content) for kind, content in files.items()}}

    def is_complete(self, row: Row) -> bool:
        """Compare hashes: a map under this name may be another photograph's or another model's."""
        expected_hashes = row.get("lesion_map_hashes", {})
        paths = {kind: self.outputs.folder / _get_map_name(row, kind) for kind in self.kinds}
        return row["status"] != GRADED or all(
            path.is_file() and digest_file(path) == expected_hashes.get(kind)
            for kind, path in paths.items()
        )

    def remove_other_maps(self, rows: Iterable[Row]) -> None:
        graded_rows = (row for row in rows if row["status"] == GRADED)
        self.outputs.keep_only(
            {_get_map_name(row, kind) for row in graded_rows for kind in self.kinds}
        )


def _get_map_name(row: Row, kind: str) -> str:
    return f"{row['image']}/{kind}.png"


@contextmanager
def open_lesion_maps(directory: Path, kinds: Sequence[str]) -> Iterator[LesionMapWriter]:
    if not kinds:
        raise InputError(
            "--lesions needs a grader that has learned from lesion masks, as the starter has. "
            "Train with --masks, or with --config finetune."
        )
    with claim_folder(directory, "predict --lesions") as outputs:
        yield LesionMapWriter(outputs, kinds)
