"""Resuming a run whose split an earlier release made, without validating on what it leaked."""

import re
from collections import defaultdict
from dataclasses import replace

from aptos.base.errors import InputError, some
from aptos.base.work import warn
from aptos.data.name_parsing import parse_name
from aptos.data.names import split_name
from aptos.data.sets import Sample
from aptos.imaging.fingerprint import NEAR, as_words, distance
from aptos.runs.folder import RunFolder
from aptos.runs.migrations import LEGACY_SPLIT_VERSION, get_split_version
from aptos.runs.record import read_record
from aptos.runs.scores import read_text_table
from aptos.training.plan import Placed, Plan, check_split, complete_plan
from aptos.training.start import is_same_run

# The names that 0.1.0 and 0.2.0 both read, and read alike.
LEGACY_NAME = re.compile(r"(.+)[_-](?:left|right|os|od|l|r)\d?", re.IGNORECASE)


def select_split(draft: Plan, run: RunFolder, overwrite: bool) -> Plan:
    """Complete `draft`, with the stored folds if it continues a run of an earlier release.

    The models keep their training images. A validation image whose patient or copy they trained
    on, by today's resolver, is listed in `leaked_hashes` and gets no held-out score.
    """
    for directory in (run, run.replacement) if overwrite else (run,):
        if (plan := _restore_plan(draft, directory)) is None:
            continue
        leaked = _find_leaked_samples(plan)
        plan = replace(plan, leaked_hashes=frozenset(one.photograph.sha256 for one in leaked))
        if not leaked:
            return plan
        cause = (
            f"An earlier release split {run.path}, and its models may have trained on the patients "
            f"or copies of {len(leaked):,} validation images"
        )
        try:
            check_split(plan)
        except InputError as error:
            if overwrite:
                continue
            raise InputError(
                f"{cause}. Too few others remain to validate it. Choose another --out, or pass "
                "--overwrite, to train with a new split."
            ) from error
        names = [sample.entry.name for sample in leaked]
        warn(f"{cause}. Its thresholds and final figures leave these out: {some(names, 3)}")
        return plan
    return complete_plan(draft)


def _restore_plan(draft: Plan, directory: RunFolder) -> Plan | None:
    """Return the plan that a legacy run in `directory` began with, or None if it is another run."""
    record = read_record(directory) or {}
    is_resumable = "config" in record and directory.has_trained and not directory.finished
    if not is_resumable or get_split_version(record) != LEGACY_SPLIT_VERSION:
        return None
    labelled = draft.labelled
    if directory.split.exists():
        folds = read_text_table(directory.split)["fold"].astype(int).tolist()
        if len(folds) != len(labelled):
            return None
        labelled = [(sample, fold) for (sample, _), fold in zip(labelled, folds, strict=True)]
    # The outputs stay as they were, even if this release reads more of the label file.
    stored_model = record["config"]["model"]
    model = replace(
        draft.config.model,
        lesions=tuple(stored_model.get("lesions", ())),
        oedema=stored_model.get("oedema", False),
    )
    config = draft.config.model_copy(update={"model": model})
    plan = replace(draft, config=config, labelled=labelled, split_version=LEGACY_SPLIT_VERSION)
    return plan if is_same_run(plan, directory) else None


def _find_leaked_samples(plan: Plan) -> list[Sample]:
    members: dict[int, list[tuple[Sample, int]]] = defaultdict(list)
    for sample, fold in plan.labelled:
        if sample.photograph.usable:
            members[sample.group].append((sample, fold))
    leaked_groups = {
        group for group, pairs in members.items() if len({fold for _, fold in pairs}) > 1
    }
    for image in (*plan.unlabelled, *plan.masked):
        for group in image.related_groups if image.photograph.usable else ():
            if not any(_was_held_out_with(image, sample) for sample, _ in members[group]):
                leaked_groups.add(group)
    return [
        sample
        for fold in range(plan.config.folds)
        for sample in plan.validation(fold)
        if sample.group in leaked_groups
        or not all(ancestor.allows(sample.group, fold) for ancestor in plan.ancestors)
    ]


def _was_held_out_with(image: Placed, sample: Sample) -> bool:
    """Whether 0.1.0 and 0.2.0 certainly gave the unlabelled or masked `image` the sample's fold."""
    fingerprints = image.photograph.fingerprint, sample.photograph.fingerprint
    if distance(*map(as_words, fingerprints))[0] < NEAR:
        return True
    label = sample.entry.label
    if label.patient or not parse_name(label.image).eye:
        patient = label.patient or sample.photograph.patient
    else:
        patient = _parse_legacy_patient(label.image)
    return bool(patient) and patient == (
        image.photograph.patient or _parse_legacy_patient(image.name)
    )


def _parse_legacy_patient(name: str) -> str:
    match = LEGACY_NAME.fullmatch("/".join(split_name(name)[0]))
    return match[1] if match else ""
