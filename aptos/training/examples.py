"""What one fold's model learns from: crops with their labels, earlier runs' answers, or both."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from aptos.base.files import digest
from aptos.base.grades import GRADES, UNKNOWN
from aptos.base.work import progress
from aptos.imaging.cache import CropCache
from aptos.inference.engines import Outputs, engine_at_hand
from aptos.inference.scoring import load_scorer, score_in_batches
from aptos.models.hardware import has_gpu
from aptos.runs.card import Ensemble
from aptos.runs.folder import RunFolder
from aptos.training.ancestry import Ancestor
from aptos.training.answers import Answer, read_answers, write_answers
from aptos.training.batches import Example
from aptos.training.lesions import guessed
from aptos.training.plan import Placed, Plan


class Teachers:
    """What the teacher and the starting run say.

    It is kept with the checkpoints, so no model is asked twice, even by a run that resumes.
    """

    def __init__(self, plan: Plan, folder: RunFolder) -> None:
        self.plan, self.folder = plan, folder

    def grades(self, fold: int, images: Sequence[Placed]) -> dict[str, Answer]:
        """By each image's hash, from models that never trained on the fold's validation images."""
        if (teacher := self.plan.teacher) is None:
            return {}
        ensembles = teacher.models_for(fold) if teacher.holders else teacher.run.ensembles
        return self._ask(teacher, tuple(ensembles), images, "Asking the teacher")

    def findings(self, fold: int, images: Sequence[Placed]) -> dict[str, Answer]:
        """Return the lesions and oedema that the starting run finds, or else the teacher."""
        for ancestor in self.plan.ancestors:
            for ensemble in ancestor.models_for(fold):
                if ensemble.architecture.lesions or ensemble.architecture.oedema:
                    one_view = (replace(ensemble, flips=1),)
                    return self._ask(ancestor, one_view, images, "Finding lesions")
        return {}

    def _ask(
        self, run: Ancestor, ensembles: tuple[Ensemble, ...], images: Sequence[Placed], doing: str
    ) -> dict[str, Answer]:
        models = [(one.flips, model.weights_sha256) for one in ensembles for model in one.models]
        path = self.folder.answers(digest(str([doing, models]).encode())[:16])
        known = read_answers(path)
        if new := [one for one in images if one.photograph.sha256 not in known]:
            for size in {ensemble.preprocessing.size for ensemble in ensembles}:
                found = CropCache(size).fill([one.path for one in new])
                new = [one for one, crop in zip(new, found, strict=True) if crop.usable]
        if new:
            engine = "keras" if has_gpu() else engine_at_hand(run.run.models())
            scorers = [load_scorer(ensemble, engine) for ensemble in ensembles]
            hashes = [one.photograph.sha256 for one in new]
            size = 1 if engine == "onnx" else self.plan.config.batch_size
            batches = score_in_batches(scorers, hashes, size, threads=True)
            answers = (answer for batch in batches for answer in _answers(batch))
            known |= zip(hashes, progress(answers, len(hashes), doing), strict=True)
            write_answers(path, known)
        return known


def _answers(batch: Outputs) -> Iterator[Answer]:
    for row, score in enumerate(batch["score"]):
        yield Answer(
            float(np.clip(score, GRADES[0], GRADES[-1])),
            float(expit(batch["oedema"][row])) if "oedema" in batch else UNKNOWN,
            guessed(batch["lesions"][row]) if "lesions" in batch else None,
        )


def examples(plan: Plan, fold: int, teachers: Teachers) -> list[Example]:
    """The teacher's score is mixed into a label, and taken whole where there is none."""
    images, found = plan.training(fold), []
    grades = teachers.grades(fold, [image for image in images if not image.marks])
    findings = teachers.findings(
        fold,
        [one for one in images if one.has_retinopathy or (one.sample and one.sample.entry.grade)],
    )
    for image in images:
        sha256, eye = image.photograph.sha256, ""
        target = UNKNOWN if image.marks else grades[sha256].score if sha256 in grades else None
        guess = Answer(0) if image.marks else findings.get(sha256, Answer(0))
        oedema = guess.oedema
        if sample := image.sample:
            label, grade = sample.entry.label, sample.entry.grade
            target = (
                grade if target is None else grade + plan.config.teacher_weight * (target - grade)
            )
            if label.oedema is not None or grade == 0:
                oedema = float(bool(label.oedema))
            if sample.patient and sample.eye:
                visit = f"{sample.entry.source} {sample.patient} {sample.visit_date}"
                eye = f"{visit} {sample.eye} {grade}"
        is_partial = image.has_retinopathy is not None and target is None
        if image.has_retinopathy is not None:
            # The label is the nearest grade to the teacher's score that the finding allows.
            allowed = max(1.0, target or 0) if image.has_retinopathy else 0.0
            weight = plan.config.teacher_weight
            target = allowed if target is None else allowed + weight * (target - allowed)
            oedema = oedema if image.has_retinopathy else 0.0
        if target is not None:
            camera = image.photograph.framing
            found.append(
                Example(sha256, target, camera, eye, image.marks, guess.cells, oedema, is_partial)
            )
    return found
