"""`check`: what is wrong with a labelled set, found before the long job."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from aptos.base.errors import InputError, lines
from aptos.base.files import StrPath
from aptos.base.grades import GRADE_NAMES, GRADES, UNGRADABLE, UNREADABLE
from aptos.data.columns import Columns
from aptos.data.folds import split
from aptos.data.sets import Sample, examine_entries, fitting_size, read_sets
from aptos.imaging.cache import CropCache

GEOMETRY_NEEDS = 50
SHOWN = 12


def audit(
    labels: Sequence[StrPath],
    images: Sequence[StrPath],
    size: int | None = None,
    columns: Columns = Columns(),
) -> dict[str, Any]:
    """The findings, ready for JSON. The crops stay cached, by default at the size of training."""
    labelled = read_sets(labels, images, columns)
    missing = [f"{label.place}: {label.image}" for label in labelled.missing]
    if not labelled.entries:
        raise InputError(f"No row has both a grade and an image.{lines(missing)}")
    cache = CropCache(size or fitting_size(labelled.entries))
    samples = examine_entries(labelled.entries, cache, columns.name_pattern)
    usable = [sample for sample in samples if sample.photograph.usable]
    cameras, copies = defaultdict(list), defaultdict(list)
    for sample in usable:
        cameras[sample.camera].append(sample)
        copies[sample.copies].append(sample)
    largest_first = sorted(cameras, key=lambda camera: -len(cameras[camera]))
    return {
        "images": len(samples),
        "grades": _grade_counts(samples),
        "patients": len({sample.patient for sample in samples} - {""}),
        "labelled_ungradable": len(labelled.ungradable),
        "without_label": labelled.unlabelled,
        "missing": missing,
        **{
            status: [
                f"{sample.entry.name}: {sample.photograph.reason}"
                for sample in samples
                if sample.photograph.status == status
            ]
            for status in (UNREADABLE, UNGRADABLE)
        },
        "cameras": {camera: _grade_counts(cameras[camera]) for camera in largest_first},
        "duplicates": [_describe(group) for group in copies.values() if len(group) > 1],
        "geometry_kappa": _geometry_kappa(usable),
    }


def _grade_counts(samples: Sequence[Sample]) -> list[int]:
    counts = Counter(sample.entry.grade for sample in samples)
    return [counts[grade] for grade in GRADES]


def _describe(copies: Sequence[Sample]) -> dict[str, Any]:
    grades = {sample.entry.name: sample.entry.grade for sample in copies}
    exact = len({sample.photograph.sha256 for sample in copies}) == 1
    return {"grades": grades, "exact": exact, "conflict": len(set(grades.values())) > 1}


def _geometry_kappa(samples: Sequence[Sample]) -> float | None:
    """Five-fold kappa of a model that sees the frame's size and outline, but no retina."""
    grades = [sample.entry.grade for sample in samples]
    if len({sample.group for sample in samples}) < GEOMETRY_NEEDS or len(set(grades)) < 2:
        return None
    photographs = [sample.photograph for sample in samples]
    shapes = [(one.width, one.height, *astuple(one.retina)) for one in photographs if one.retina]
    model = HistGradientBoostingRegressor(max_iter=50, max_depth=4, random_state=0)
    folds = PredefinedSplit(split(samples, 5, seed=0))
    scores = cross_val_predict(model, np.array(shapes), grades, cv=folds)
    guesses = scores.round().clip(GRADES[0], GRADES[-1])
    return float(cohen_kappa_score(grades, guesses, labels=GRADES, weights="quadratic"))


def describe_audit(found: dict[str, Any]) -> str:
    def listed(title: str, items: list[str]) -> str:
        return f"{title}: {len(items):,}{lines(items) if items else ''}"

    def copies(group: dict[str, Any]) -> str:
        return ", ".join(
            f"{name} (grade {grade})" for name, grade in list(group["grades"].items())[:6]
        )

    duplicates, cameras = found["duplicates"], found["cameras"]
    exact = sum(group["exact"] for group in duplicates)
    text = [
        f"{found['images']:,} labelled images"
        + (f" of {found['patients']:,} patients" if found["patients"] else ""),
        *(f"  {grade} {GRADE_NAMES[grade]:14}{found['grades'][grade]:8,}" for grade in GRADES),
        *(
            ["Only one grade is present, so this cannot be trained on."]
            * (max(found["grades"]) == found["images"])
        ),
        f"Rows labelled ungradable (left out): {found['labelled_ungradable']:,}",
        f"Images without a label (left out): {found['without_label']:,}",
        listed("Missing images (these stop `aptos train`)", found["missing"]),
        listed("Unreadable images (left out)", found[UNREADABLE]),
        listed("Ungradable images (left out)", found[UNGRADABLE]),
        f"Cameras, told apart by their frames: {len(cameras):,}. Images of grades 0 to 4:",
        *(
            f"  {camera:32}" + "".join(f"{count:8,}" for count in counts)
            for camera, counts in list(cameras.items())[:SHOWN]
        ),
        f"Groups of duplicates: {exact:,} exact, {len(duplicates) - exact:,} near",
        listed(
            "Groups whose grades agree",
            [copies(each) for each in duplicates if not each["conflict"]],
        ),
        listed(
            "Groups with conflicting grades",
            [copies(each) for each in duplicates if each["conflict"]],
        ),
    ]
    if found["geometry_kappa"] is None:
        text.append(
            f"Kappa from the frame's geometry: needs {GEOMETRY_NEEDS} patients and two grades"
        )
    else:
        text.append(f"Kappa from the frame's geometry alone: {found['geometry_kappa']:.3f}")
        if found["geometry_kappa"] > 0.2:
            text.append(
                "  The camera gives the grade away here. Test on photographs from another one."
            )
    return "\n".join([*text, "--json lists every finding."])
