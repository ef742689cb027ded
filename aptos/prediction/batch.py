"""The rows of one command: cached results, with the identities and annotations of its files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from aptos.base.errors import some
from aptos.base.work import say
from aptos.data.labels import Label
from aptos.data.patient_ids import Identity, ResolvedIdentity, resolve_identities
from aptos.inference.aggregation import find_superseded
from aptos.inference.predictions import IDENTITY_COLUMNS, Row, apply_identity, get_identity_sources
from aptos.prediction.annotations import (
    RECORDED_FIELDS,
    Annotation,
    iter_detached_rows,
    match_annotations,
)
from aptos.prediction.job import GradedFiles


@dataclass(frozen=True)
class Batch:
    """`annotations`, `identities` and `superseded` have one element for each graded file."""

    graded: GradedFiles
    annotations: Sequence[Annotation]
    unmatched_annotations: Sequence[Annotation]
    identities: Sequence[ResolvedIdentity]
    superseded: Sequence[bool]

    def iter_rows(self) -> Iterator[Row]:
        """Yield rows with `COLUMNS`, and with the keys `user_cells`, `new` and `superseded`."""
        for index, result in enumerate(self.graded.iter_results()):
            yield apply_identity(result, self.identities[index]) | {
                "user_cells": self.annotations[index].cells,
                "new": self.annotations[index].is_new,
                "superseded": self.superseded[index],
            }

    def record_in_journal(self) -> None:
        written = (
            {key: getattr(annotation, key) for key in RECORDED_FIELDS}
            | {column: getattr(identity, column) for column in IDENTITY_COLUMNS}
            for annotation, identity in zip(self.annotations, self.identities, strict=True)
        )
        self.graded.journal.record_table(written, iter_detached_rows(self.unmatched_annotations))


def build_batch(
    graded: GradedFiles,
    previous_annotations: Sequence[Annotation],
    manifest_rows: Mapping[str, Label],
    name_pattern: str | None,
) -> Batch:
    images, sources = [], []
    for file, result in zip(graded.files, graded.iter_results(), strict=True):
        images.append(Annotation(file.name, result["sha256"], path=os.path.abspath(file.path)))
        sources.append(get_identity_sources(result))
    matches, unmatched = match_annotations(previous_annotations, images)
    annotations = [_apply_manifest_row(match, manifest_rows.get(match.image)) for match in matches]
    _report_earlier_statements(annotations, previous_annotations, manifest_rows)
    identities = resolve_identities(
        [
            replace(source, stated=Identity(**annotation.stated))
            for source, annotation in zip(sources, annotations, strict=True)
        ],
        name_pattern,
    )
    superseded = find_superseded(map(apply_identity, graded.iter_results(), identities))
    return Batch(graded, annotations, unmatched, identities, superseded)


def _apply_manifest_row(annotation: Annotation, label: Label | None) -> Annotation:
    """The row replaces an earlier manifest's. Typed cells fill the fields that it leaves empty."""
    if label is None:
        return annotation
    stated = {column: value for column, value in asdict(label.identity).items() if value}
    return replace(annotation, stated=annotation.typed | stated)


def _report_earlier_statements(
    annotations: Sequence[Annotation],
    previous_annotations: Sequence[Annotation],
    manifest_rows: Mapping[str, Label],
) -> None:
    """Say where an identity may have been stated for an earlier run, and not for this one."""
    previous = {annotation.image: annotation for annotation in reversed(previous_annotations)}
    inherited_count, reused_names = 0, []
    for annotation in annotations:
        if annotation.image not in manifest_rows:
            inherited_count += annotation.stated != annotation.typed
        elif (
            (earlier := previous.get(annotation.image))
            and earlier.sha256 not in ("", annotation.sha256)
            and earlier.stated == annotation.stated
        ):
            reused_names.append(annotation.image)
    if inherited_count:
        say(f"{inherited_count:,} images keep the patient and eye that an earlier manifest gave.")
    if reused_names:
        say(
            f"{len(reused_names):,} file names now hold other photographs, but their rows in the "
            f"manifest are unchanged. Check their patients and dates: {some(reused_names, 3)}"
        )
