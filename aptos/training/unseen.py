"""Each set or camera as if it were new: graded by a run that was made without it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from aptos.base.errors import InputError
from aptos.base.work import say
from aptos.data.sets import Sample
from aptos.imaging.fingerprint import as_words
from aptos.inference.scoring import load_scorer, score_cached
from aptos.runs.card import read_run
from aptos.runs.folder import RunFolder
from aptos.runs.seen import TRAINING, holds, role_of
from aptos.training.plan import Placed, Plan, check_split

COLUMNS = ("part", "image", "truth", "group", "grade", "score", "refer")
# Each camera costs a training, so only the commonest are left out, and none with few images.
MOST_CAMERAS, LEAST_IMAGES = 5, 30


@dataclass(frozen=True)
class LeftOut:
    name: str
    samples: list[Sample]
    plan: Plan


def leave_each_out(plan: Plan) -> list[LeftOut]:
    """None unless the config asks. What could not be trained is refused before any training."""
    if (kind := plan.config.unseen) is None:
        return []
    part_of: Callable[[Sample], str] = {
        "sets": lambda sample: f"set{sample.entry.source}",
        "cameras": lambda sample: sample.camera,
    }[kind]
    usable = [sample for sample, _ in plan.labelled if sample.photograph.usable]
    counts = Counter(map(part_of, usable))
    if len(counts) < 2:
        raise InputError(f"unseen={kind} needs several {kind}, but these images come from one.")
    common = [name for name, count in counts.most_common(MOST_CAMERAS) if count >= LEAST_IMAGES]
    return [
        _left_out(plan, name, [sample for sample in usable if part_of(sample) == name])
        for name in (counts if kind == "sets" else common)
    ]


def grade_left_out(part: LeftOut, folder: RunFolder) -> list[dict[str, Any]]:
    """By the run in `folder`, with its own thresholds."""
    say(f"Grading {part.name} as unseen.")
    run, hashes = read_run(folder.path), [one.photograph.sha256 for one in part.samples]
    scorers = [load_scorer(ensemble, "keras") for ensemble in run.ensembles]
    scores = score_cached(scorers, hashes, part.plan.config.batch_size, threads=True)[
        "score"
    ].tolist()
    return [
        {"part": part.name, "image": one.entry.name, "truth": one.entry.grade, "group": one.group}
        | run.decision.judge(score)
        for one, score in zip(part.samples, scores, strict=True)
    ]


def _left_out(plan: Plan, name: str, samples: list[Sample]) -> LeftOut:
    """The plan without these patients, and without masked or unlabelled images like theirs."""
    prints = [one.photograph.fingerprint for one in samples]
    for ancestor in plan.ancestors:
        if any(role_of(ancestor.run.seen, one) == TRAINING for one in prints):
            raise InputError(f"{name} cannot be unseen: {ancestor.run.name} was trained on it.")
    groups, cameras = {one.group for one in samples}, {one.photograph.framing for one in samples}
    words = as_words(b"".join(prints))

    def others(images: Sequence[Placed]) -> list[Placed]:
        return [
            one
            for one in images
            if one.photograph.usable
            and one.related_groups.isdisjoint(groups)
            and one.photograph.framing not in cameras
            and not holds(words, one.photograph.fingerprint)
        ]

    rest = replace(
        plan,
        labelled=[(sample, fold) for sample, fold in plan.labelled if sample.group not in groups],
        unlabelled=others(plan.unlabelled),
        masked=others(plan.masked),
    )
    try:
        check_split(rest)
    except InputError as error:
        raise InputError(f"No run can be made without {name}. {error}") from error
    return LeftOut(name, samples, rest)
