"""Writing a plan into a run folder: as a new run, or as the same run that carries on."""

import shutil
from pathlib import Path
from typing import Any

from aptos.base.errors import InputError
from aptos.base.files import digest, digest_file, write_csv, write_text
from aptos.config import dump_config
from aptos.data.sets import Sample
from aptos.runs.folder import RunFolder
from aptos.runs.looks import write_looks
from aptos.runs.migrations import format_1_hash, get_split_version
from aptos.runs.record import begin_run, read_record
from aptos.runs.seen import TRAINING, VALIDATION, as_seen, merged, write_seen
from aptos.training.plan import Plan

SPLIT_COLUMNS = (
    *("image", "grade", "fold", "used_for", "group", "reason", "sha256"),
    *("status", "patient", "eye", "camera", "quality", "oedema", "visit_date", "leaked"),
)


def start_run(plan: Plan, folder: RunFolder, device: str, overwrite: bool) -> RunFolder:
    """The folder to train in. A run that is in the way stays whole until the new one is."""
    facts = _facts(plan)
    changed = _changes(folder, facts)
    if folder.finished or (changed and folder.has_trained):
        if not overwrite:
            raise InputError(
                f"{folder.path} holds an unfinished run with different {', '.join(changed)}. "
                "Repeat its command to resume it, choose another --out, or pass --overwrite."
            )
        folder = folder.replacement
        changed = _changes(folder, facts)
    elif folder.replacement.path.exists():  # An abandoned one must never take this run's place.
        shutil.rmtree(folder.replacement.path)
    if changed or not folder.progress.exists():
        begin_run(folder, {"device": device, **facts})
    write_text(folder.config, dump_config(plan.config))
    _write_split(plan, folder)
    _write_seen(plan, folder)
    write_looks(folder, (sample.photograph for sample, _ in plan.labelled))
    return folder


def is_same_run(plan: Plan, directory: RunFolder) -> bool:
    """Whether the run in `directory` was begun with this plan."""
    return not _changes(directory, _facts(plan))


def _facts(plan: Plan) -> dict[str, Any]:
    """Everything that would change the fit."""
    labelled = [(sample.photograph.sha256, sample.entry.grade) for sample, _ in plan.labelled]
    folds = [fold for _, fold in plan.labelled]
    extra = [one.photograph.sha256 for one in plan.unlabelled]
    extra += [
        str(image.has_retinopathy) for image in plan.unlabelled if image.has_retinopathy is not None
    ]
    extra += [one.photograph.sha256 + one.marks.digest() for one in plan.masked if one.marks]
    if plan.config.model.oedema:
        extra += [str(sample.entry.label.oedema) for sample, _ in plan.labelled]
    runs = [ancestor.run for ancestor in plan.ancestors]
    earlier = [format_1_hash(run.folder) if plan.format_1 else run.content_hash() for run in runs]
    weights = plan.config.weights
    return {
        "data": digest(str([labelled, folds, extra, earlier]).encode()),
        "split_version": plan.split_version,
        "weights": weights and digest_file(Path(weights)),
        "config": plan.config.model_dump(mode="json"),
    }


def _changes(folder: RunFolder, facts: dict[str, Any]) -> list[str]:
    """What differs from the run that was begun here, as far as its record goes."""
    record = read_record(folder)
    if record is None or "config" not in record:
        return ["settings"]
    # The weights go by content, since their file moves between two runs of a Kaggle notebook.
    by_content = [key for key in ("data", "weights") if key in record]
    before, now = (
        each["config"] | {key: each[key] for key in by_content} for each in (record, facts)
    )
    changed = [key for key in before if not _agrees(before[key], now.get(key))]
    is_same_split = get_split_version(record) == facts["split_version"]
    return changed or ([] if is_same_split else ["split"])


def _agrees(before: Any, now: Any) -> bool:
    if isinstance(before, dict) and isinstance(now, dict):
        return all(_agrees(value, now.get(key)) for key, value in before.items())
    return bool(before == now)


def _role(plan: Plan, sample: Sample, fold: int) -> str:
    """With several folds, each image trains all models but one."""
    is_held_out = plan.config.folds == 1 and fold == 0
    if not sample.photograph.usable or (is_held_out and plan.is_leaked(sample)):
        return "nothing"
    return VALIDATION if is_held_out else TRAINING


def _write_split(plan: Plan, folder: RunFolder) -> None:
    rows = (
        {
            "image": sample.entry.name,
            "grade": sample.entry.grade,
            "fold": fold,
            "used_for": _role(plan, sample, fold),
            "group": sample.group,
            "reason": sample.photograph.complaint,
            "sha256": sample.photograph.sha256,
            "status": sample.photograph.status,
            "patient": sample.patient,
            "eye": sample.eye,
            "camera": sample.camera,
            "quality": sample.photograph.quality,
            "oedema": sample.entry.label.oedema_number,
            "visit_date": sample.visit_date,
            "leaked": int(plan.is_leaked(sample)),
        }
        for sample, fold in plan.labelled
    )
    write_csv(folder.split, SPLIT_COLUMNS, rows)


def _write_seen(plan: Plan, folder: RunFolder) -> None:
    folds = range(plan.config.folds)
    training = [one.photograph.fingerprint for fold in folds for one in plan.training(fold)]
    held_out: list[bytes] = []
    for sample in (sample for fold in folds for sample in plan.validation(fold)):
        (training if plan.is_leaked(sample) else held_out).append(sample.photograph.fingerprint)
    own = as_seen(training, held_out if len(folds) == 1 else [])
    write_seen(folder.seen, merged(own, *(each.passed_on(held_out) for each in plan.ancestors)))
