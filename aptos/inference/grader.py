"""The grader: one or more stored runs, ready to grade photographs."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched, chain, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from aptos.base.arrays import Array
from aptos.base.errors import InputError
from aptos.base.files import StrPath, digest
from aptos.base.grades import GRADED, LESIONS
from aptos.base.work import in_threads, on_every_core, progress
from aptos.data.images import ImageFile
from aptos.data.manifest import match_manifest
from aptos.data.name_patterns import compile_name_pattern
from aptos.data.patient_ids import resolve_identities
from aptos.data.spreadsheets import TableSource
from aptos.imaging.look import Look
from aptos.imaging.pixels import Pixels
from aptos.imaging.preprocess import Content, Photograph, preprocess
from aptos.imaging.quality import GATE, STRICTNESS, TO_GRADE
from aptos.inference.aggregation import (
    EYE_COLUMNS,
    PATIENT_COLUMNS,
    aggregate_eyes,
    aggregate_patients,
)
from aptos.inference.drift import watch_for_drift
from aptos.inference.early_exit import EARLY_EXIT_SETTINGS, find_decided
from aptos.inference.engines import GPU_BATCHES, EngineName, Outputs
from aptos.inference.lesions import Findings, belief_in_lesions
from aptos.inference.predictions import (
    COLUMNS,
    Row,
    apply_identity,
    as_frame,
    conclude,
    from_frame,
    get_identity_sources,
    make_row,
)
from aptos.inference.scoring import Scorer, lighter, load_scorer, score_crops
from aptos.inference.sources import Named, Source, Sources, as_content, file_name, named
from aptos.runs.card import FLIPS, Run, read_runs
from aptos.runs.decision import blend
from aptos.runs.looks import read_looks
from aptos.runs.seen import ROLES, role_of

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Result:
    """`evidence` covers the crop; it is positive where the retina raised the score.

    `oedema` is the model's own logit, before any calibration.
    """

    row: Row
    photograph: Photograph
    evidence: Array | None = None
    findings: Findings | None = None
    oedema: float | None = None

    @cached_property
    def lesions(self) -> dict[str, Array]:
        """Each kind's probabilities over the whole frame. They are worked out on first use."""
        return self.findings.maps() if self.findings else {}


class Grader:
    """Grades photographs. It never changes once it is loaded, so threads can share it.

    It can be pickled, with its models inside.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        engine: EngineName = "onnx",
        sensitivity: float | None = None,
        flips: int | None = None,
        every_pass: bool = False,
        strictness: float = STRICTNESS,
    ) -> None:
        if not runs or flips not in (None, *FLIPS) or engine not in ("onnx", "keras"):
            raise InputError(
                "A grader takes one run or more, 1, 2 or 4 flips, and the engine onnx or keras. "
                f"Received {len(runs)} runs, flips {flips} and engine {engine}."
            )
        if not 0 <= strictness < 1:
            raise InputError(f"The strictness is at least 0 and below 1. Received: {strictness}")
        self.runs = sorted(runs, key=Run.content_hash)  # The order that they came in is nothing.
        self.engine, self.every_pass, self.strictness = engine, every_pass, strictness
        self.batch_size = 1 if engine == "onnx" else GPU_BATCHES[-1]
        self.decision = blend([run.decision for run in self.runs])
        if sensitivity is not None:
            self.decision = self.decision.aiming_at(sensitivity)
        self.scorers: Sequence[Scorer] = [
            load_scorer(replace(ensemble, flips=flips or ensemble.flips), engine)
            for run in self.runs
            for ensemble in run.ensembles
        ]
        self.sizes = {scorer.preprocessing.size for scorer in self.scorers}
        taught = [one.architecture.lesions for run in runs for one in run.ensembles]
        # A blend's maps are those of its models that have any, so all of these must know a kind.
        self.lesions = [
            kind for kind in LESIONS if any(taught) and all(kind in one for one in taught if one)
        ]
        self.looks = read_looks([run.folder for run in self.runs])
        self.hash = self._hash()

    @classmethod
    def load(
        cls,
        *runs: StrPath,
        engine: EngineName = "onnx",
        sensitivity: float | None = None,
        flips: int | None = None,
        every_pass: bool = False,
        strictness: float = STRICTNESS,
    ) -> Self:
        """Load the starter, a run folder, or several to blend. docs/grading.md has the options."""
        return cls(read_runs(runs), engine, sensitivity, flips, every_pass, strictness)

    def predict(
        self, images: Sources, manifest: TableSource | None = None, name_pattern: str | None = None
    ) -> "pd.DataFrame":
        """One row an image, as in predictions.csv. docs/grading.md lists what `images` can be."""
        return as_frame(self._get_rows(images, manifest, name_pattern))

    def eyes(
        self, images: "Sources | pd.DataFrame", name_pattern: str | None = None
    ) -> "pd.DataFrame":
        """One row for each eye at each visit, for images or for a table from `predict`."""
        return as_frame(aggregate_eyes(self._get_rows(images, None, name_pattern)), EYE_COLUMNS)

    def patients(
        self, images: "Sources | pd.DataFrame", name_pattern: str | None = None
    ) -> "pd.DataFrame":
        """One row for each patient visit, for images or for a table from `predict`."""
        rows = self._get_rows(images, None, name_pattern)
        return as_frame(aggregate_patients(rows), PATIENT_COLUMNS)

    def _get_rows(
        self, images: Any, manifest: TableSource | None, name_pattern: str | None
    ) -> list[Row]:
        if name_pattern:
            compile_name_pattern(name_pattern)  # An invalid pattern raises before any grading.
        if manifest is None and hasattr(images, "itertuples"):
            return from_frame(images, name_pattern)
        sources = list(named(images))
        files = [source.file for source in sources]
        labels = {} if manifest is None else match_manifest(manifest, files)
        stated = {name: label.identity for name, label in labels.items()}
        rows, batches = [], self.in_batches(sources)
        # Pixels would cost as much to send to another process as to crop here.
        light = sum(isinstance(one.content, Path | bytes) for one in sources)
        graded = self.spread(self._grade_batch, batches, light * (light == len(sources)))
        with self.watching() as watch:
            for row, look in progress(chain.from_iterable(graded), len(sources), "Grading"):
                watch(look)
                rows.append(row)
        for row, file in zip(rows, files, strict=True):
            row["relative_prefix"] = file.branch
        identity_sources = [get_identity_sources(row, stated.get(row["image"])) for row in rows]
        return list(map(apply_identity, rows, resolve_identities(identity_sources, name_pattern)))

    def _grade_batch(self, batch: Sequence[Named]) -> list[tuple[Row, Look]]:
        results = self.judge_batch([(one.file, self.examine(one.content)) for one in batch])
        return [(result.row, result.photograph.look) for result in results]

    def examine(self, content: Content, with_pictures: bool = False) -> Photograph:
        """A whole batch waits in memory, so its large pictures stay only if they are wanted."""
        photograph = preprocess(content, self.sizes)
        return photograph if with_pictures else replace(photograph, preview=None, whole=None)

    def in_batches[Item](self, items: Iterable[Item]) -> Iterator[Sequence[Item]]:
        """As many images at a time as suit the engine."""
        return batched(items, self.batch_size)

    def spread[Item, Outcome](
        self, function: Callable[[Item], Outcome], batches: Iterable[Item], images: int
    ) -> Iterator[Outcome]:
        """Keras has one device, which some threads use while the others decode their batches."""
        if self.engine == "keras":
            return in_threads(function, batches)
        return on_every_core(function, batches, images)

    def watching(self) -> AbstractContextManager[Callable[[Look], None]]:
        """Show it the look of each photograph of a job. At the end it says if they are strange."""
        return watch_for_drift(self.looks)

    def grade(self, image: Source, name: str = "", name_pattern: str | None = None) -> Result:
        """One image, with its crop, its evidence map and its lesions."""
        source = as_content(image)
        name = name or (source.name if isinstance(source, Path) else file_name(image))
        result = self.judge(preprocess(source, self.sizes), name)
        sources = [get_identity_sources(result.row)]
        row = apply_identity(result.row, *resolve_identities(sources, name_pattern, quiet=True))
        return replace(result, row={column: row[column] for column in COLUMNS})

    def judge(self, photograph: Photograph, name: str) -> Result:
        return self.judge_batch([(ImageFile(Path(), name), photograph)])[0]

    def judge_batch(self, batch: Sequence[tuple[ImageFile, Photograph]]) -> list[Result]:
        fit = [one.quality > TO_GRADE * self.strictness for _, one in batch]
        scored = iter(self._outputs([one.crops for _, one in compress(batch, fit)]))
        return [
            self._result(file, photograph, next(scored) if is_fit else None)
            for (file, photograph), is_fit in zip(batch, fit, strict=True)
        ]

    def _result(self, file: ImageFile, photograph: Photograph, outputs: Outputs | None) -> Result:
        row = make_row(file.name, photograph)
        row |= {"model": self.hash, "target_sensitivity": self.decision.sensitivity}
        if outputs is None:
            return Result(row | {"reason": photograph.reason or photograph.fault}, photograph)
        if not all(np.isfinite(values).all() for values in outputs.values()):
            return Result(row | {"reason": "the model gave no finite score"}, photograph)
        oedema = float(outputs["oedema"]) if "oedema" in outputs else None
        judged = self.decision.judge(float(outputs["score"]), oedema)
        row |= conclude(judged, photograph.quality, photograph.fault, self.strictness)
        roles = {role_of(run.seen, photograph.fingerprint) for run in self.runs}
        row["seen_in"] = next((role for role in ROLES if role in roles), "")
        if row["status"] != GRADED:
            return Result(row, photograph)
        findings = None
        if self.lesions and "lesions" in outputs:
            belief = belief_in_lesions(judged["score"], self.decision.thresholds[0])
            findings = Findings(photograph, outputs["lesions"], self.lesions, belief)
            row |= findings.columns()
        return Result(row, photograph, outputs["evidence"], findings, oedema)

    def outputs(self, crops: dict[int, Pixels]) -> Outputs:
        """What the models give for one image, over as many passes as could change its grade."""
        return self._outputs([crops])[0]

    def _outputs(self, images: Sequence[dict[int, Pixels]]) -> list[Outputs]:
        if not images:
            return []
        batch = {size: [crops[size] for crops in images] for size in self.sizes}
        early_exit = None if self.every_pass else partial(find_decided, self.decision)
        outputs = score_crops(self.scorers, batch, early_exit)
        return [
            {name: values[row].astype(np.float32) for name, values in outputs.items()}
            for row in range(len(images))
        ]

    def lighter(self) -> tuple[Self, str]:
        """Another grader, with fewer passes and a hash of its own, and what it leaves out."""
        other = copy.copy(self)
        other.scorers, dropped = lighter(self.scorers)
        other.hash = other._hash()
        return other, dropped

    def _hash(self) -> str:
        """Of everything that decides a result, down to the files that the engine reads."""
        files = [model.onnx_sha256 for run in self.runs for model in run.models()]
        passes = [(len(scorer.engines), scorer.flips) for scorer in self.scorers]
        stops_early = not self.every_pass and any(scorer.passes > 1 for scorer in self.scorers)
        margins = stops_early and EARLY_EXIT_SETTINGS
        choices = [self.decision.sensitivity, passes, margins, self.engine == "onnx" and files]
        choices += [GATE.sha256, float(self.strictness)]
        return digest(str([*map(Run.content_hash, self.runs), *choices]).encode())[:16]
