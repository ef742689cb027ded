"""What a run will train and validate on, settled before Keras is asked to do anything."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from aptos.base.errors import InputError, lines
from aptos.base.files import StrPath
from aptos.base.grades import LESIONS
from aptos.base.work import each, say, warn
from aptos.config import Config, PartialLabels
from aptos.data.columns import Columns
from aptos.data.folds import split
from aptos.data.images import ImageFile, find_images
from aptos.data.masks import Masked, crop_masks, find_masked
from aptos.data.sets import Entry, Sample, examine_entries, find_entries, fitting_size
from aptos.evaluation.thresholds import MIN_OEDEMA, enough_oedema, too_few
from aptos.imaging.cache import CropCache
from aptos.imaging.preprocess import Photograph
from aptos.runs.architecture import Architecture
from aptos.runs.card import Run, read_run
from aptos.runs.migrations import SPLIT_VERSION
from aptos.training.ancestry import Ancestor, meet, share_fold
from aptos.training.auxiliary_images import find_related_groups
from aptos.training.lesions import Marks

# Each labelled image, with its fold.
InFolds = list[tuple[Sample, int]]


@dataclass(frozen=True)
class Placed:
    """An image in the plan. `sample` is None where it has no label.

    `related_groups` are the groups of labelled images that it copies, or whose patient it shows.
    A model never trains on it while one of them validates that model. `has_retinopathy` is a
    partial label.
    """

    path: Path
    name: str
    photograph: Photograph
    related_groups: frozenset[int]
    sample: Sample | None = None
    marks: Marks | None = None
    has_retinopathy: bool | None = None


PlaceImages = Callable[[Sequence[ImageFile]], list[Placed]]


@dataclass(frozen=True)
class Plan:
    """`leaked_hashes` is empty unless the split is a stored one, of an earlier `split_version`."""

    config: Config
    labelled: InFolds
    unlabelled: list[Placed]
    masked: list[Placed]
    start: Ancestor | None
    teacher: Ancestor | None
    format_1: bool = False
    split_version: int = SPLIT_VERSION
    leaked_hashes: frozenset[str] = frozenset()

    @property
    def ancestors(self) -> list[Ancestor]:
        return [one for one in (self.start, self.teacher) if one]

    def validation(self, fold: int) -> list[Sample]:
        return [one for one, at in self.labelled if at == fold and one.photograph.usable]

    def training(self, fold: int) -> list[Placed]:
        labelled = [
            Placed(one.entry.path, one.entry.name, one.photograph, frozenset({one.group}), one)
            for one, sample_fold in self.labelled
            if sample_fold != fold
        ]
        held_out = {sample.group for sample, sample_fold in self.labelled if sample_fold == fold}
        held_out -= {sample.group for sample in self.validation(fold) if self.is_leaked(sample)}
        auxiliary = [
            image
            for image in self.unlabelled + self.masked
            if image.related_groups.isdisjoint(held_out)
        ]
        return [image for image in labelled + auxiliary if image.photograph.usable]

    def is_leaked(self, sample: Sample) -> bool:
        return sample.photograph.sha256 in self.leaked_hashes


def make_plan(
    labels: Sequence[StrPath],
    images: Sequence[StrPath],
    config: Config,
    columns: Columns,
    format_1: bool = False,
) -> Plan:
    return complete_plan(draft_plan(labels, images, config, columns, format_1))


def complete_plan(draft: Plan) -> Plan:
    """Check the split, and give the model the outputs that the plan can teach."""
    check_split(draft)
    return replace(draft, config=draft.config.model_copy(update={"model": _learnable(draft)}))


def draft_plan(
    labels: Sequence[StrPath],
    images: Sequence[StrPath],
    config: Config,
    columns: Columns,
    format_1: bool = False,
) -> Plan:
    """`format_1` plans as that release did, for a run that it began: all sets as one, at 224."""
    if config.unlabelled and not config.teacher:
        raise InputError("`unlabelled` images need a `teacher` run to score them.")
    has_partial_labels = config.partial_labels.retinopathy or config.partial_labels.no_retinopathy
    if has_partial_labels and not config.teacher and config.model.loss != "ordinal":
        raise InputError(
            f"partial_labels needs model.loss=ordinal or a teacher. Received: {config.model.loss}"
        )
    earlier = (read_starting_run(config), read_run(config.teacher) if config.teacher else None)
    entries, masks = find_entries(labels, images, columns), config.lesions.masks
    masked = find_masked(masks, [entry.path for entry in entries]) if masks else []
    if format_1:
        config = config.with_size(config.preprocessing.size)
    config = _sized(config, entries, earlier[0])
    cache = CropCache(config.preprocessing.size)
    samples = examine_entries(entries, cache, columns.name_pattern)
    if refused := [sample for sample in samples if not sample.photograph.usable]:
        reasons = [f"{sample.entry.name}: {sample.photograph.reason}" for sample in refused]
        warn(f"Left out {len(refused):,} images that cannot be graded:{lines(reasons)}")
    say(f"{len(samples) - len(refused):,} images to train and validate on.")
    start, teacher = (meet(run, samples) if run else None for run in earlier)
    ancestors = [one for one in (start, teacher) if one]
    parts = config.folds if config.folds > 1 else round(1 / config.validation)
    labelled = [
        (sample, share_fold(sample.group, fold, config.folds, ancestors))
        for sample, fold in zip(
            samples, split(samples, parts, config.seed, not format_1), strict=True
        )
    ]
    place = partial(_place, samples=samples, cache=cache, labels=labels, columns=columns)
    unlabelled = _unlabelled(config, place) + _place_partial(config.partial_labels, place)
    others = unlabelled, _masked(masked, place, cache.size)
    return Plan(config, labelled, *others, start, teacher, format_1)


def read_starting_run(config: Config) -> Run | None:
    if config.start_from is None:
        return None
    run = read_run(config.start_from)
    free = {name: getattr(config.model, name) for name in ("dropout", "lesions", "oedema")}
    theirs = [replace(one.architecture, **free) for one in run.ensembles]
    if theirs != [config.model]:
        raise InputError(
            f"start_from needs one run with the same `model` settings, but for dropout. "
            f"{config.start_from} has {theirs}, and this config has {config.model}."
        )
    return run


def _sized(config: Config, entries: Sequence[Entry], start: Run | None) -> Config:
    if not config.auto_size:
        return config
    size = start.ensembles[0].preprocessing.size if start else fitting_size(entries)
    say(f"Training at {size} pixels, to suit {start.name if start else 'the photographs'}.")
    return config.with_size(size)


def _learnable(plan: Plan) -> Architecture:
    """The model, with an output for each finding that the masks, labels or starting run teach."""
    if plan.format_1:
        return plan.config.model
    earlier = plan.start.run.ensembles[0].architecture if plan.start else Architecture()
    folds = range(plan.config.folds)
    masks = [image.marks for fold in folds for image in plan.training(fold) if image.marks]
    marked = {kind for marks in masks for kind in compress(LESIONS, marks.marked)}
    known = [one.entry.label.oedema for fold in folds for one in plan.validation(fold)]
    oedema = earlier.oedema or enough_oedema(known.count(True), known.count(False))
    if not oedema and any(sample.entry.label.oedema for sample, _ in plan.labelled):
        warn(
            f"Oedema is not learned: that needs {MIN_OEDEMA} held-out eyes with it, "
            "and as many without."
        )
    lesions = tuple(kind for kind in LESIONS if kind in marked or kind in earlier.lesions)
    return replace(plan.config.model, lesions=lesions, oedema=oedema)


def _unlabelled(config: Config, place: PlaceImages) -> list[Placed]:
    if not config.unlabelled:
        return []
    placed = place(find_images(config.unlabelled))
    usable = sum(one.photograph.usable for one in placed)
    say(f"{usable:,} of {len(placed):,} unlabelled images will be labelled by the teacher.")
    return placed


def _place_partial(partial_labels: PartialLabels, place: PlaceImages) -> list[Placed]:
    positives, negatives = (
        place(find_images(directories)) if directories else []
        for directories in (partial_labels.retinopathy, partial_labels.no_retinopathy)
    )
    conflicts = {image.photograph.sha256 for image in positives if image.photograph.usable}
    conflicts &= {image.photograph.sha256 for image in negatives}
    if conflicts:
        warn(f"Left out {len(conflicts):,} images that are in both lists of partial_labels.")
    return [
        replace(image, has_retinopathy=has_retinopathy)
        for has_retinopathy, images in ((True, positives), (False, negatives))
        for image in images
        if image.photograph.sha256 not in conflicts
    ]


def _masked(masked: Sequence[Masked], place: PlaceImages, size: int) -> list[Placed]:
    if not masked:
        return []

    def with_marks(pair: tuple[Masked, Placed]) -> Placed:
        masks, one = pair
        lesions = crop_masks(masks, one.photograph, size)
        return replace(one, marks=Marks.of(lesions, masks.marked))

    paths = [annotation.photograph.absolute() for annotation in masked]
    files = [ImageFile(path.parent, path.name, branch=path.parent.name) for path in paths]
    pairs = zip(masked, placed := place(files), strict=True)
    usable = [(masks, one) for masks, one in pairs if one.photograph.usable]
    say(f"{len(usable):,} of {len(masked):,} photographs with lesion masks can be used.")
    if not usable:
        reasons = [f"{one.path}: {one.photograph.reason}" for one in placed]
        raise InputError(f"No photograph with masks can be used:{lines(reasons)}")
    return list(each(with_marks, usable, "Reading masks"))


def _place(
    files: Sequence[ImageFile],
    samples: Sequence[Sample],
    cache: CropCache,
    labels: Sequence[StrPath],
    columns: Columns,
) -> list[Placed]:
    photographs = cache.fill([file.path for file in files])
    paths = [f"{file.branch}/{file.name}" for file in files]
    related_groups = find_related_groups(paths, photographs, samples, labels, columns)
    return [
        Placed(file.path, file.name, photograph, groups)
        for file, photograph, groups in zip(files, photographs, related_groups, strict=True)
    ]


def check_split(plan: Plan) -> None:
    def problem(samples: list[Sample]) -> str:
        grades, groups = np.reshape([(one.entry.grade, one.group) for one in samples], (-1, 2)).T
        return too_few(grades, groups)

    if found := problem([sample for sample, _ in plan.labelled if sample.photograph.usable]):
        raise InputError(found)
    folds = [
        [sample for sample in plan.validation(fold) if not plan.is_leaked(sample)]
        for fold in range(plan.config.folds)
    ]
    if any(ancestor.holders for ancestor in plan.ancestors):
        advice = "Images that `start_from` or `teacher` trained on cannot be held out."
    else:
        advice = "`--set folds=5` holds every image out once."
    if found := problem([sample for fold in folds for sample in fold]):
        raise InputError(f"{found} {advice}")
    if not all(held and plan.training(fold) for fold, held in enumerate(folds)):
        raise InputError(f"There are too few images for {len(folds)} folds. {advice}")
