"""Finding the labelled patients that unlabelled and masked images show."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from aptos.base.files import StrPath
from aptos.data.columns import Columns, Sheet
from aptos.data.duplicates import duplicate_groups
from aptos.data.groups import join_groups
from aptos.data.identity_columns import read_stated_patients
from aptos.data.names import NameIndex
from aptos.data.patient_groups import group_patients, normalize_patient_id
from aptos.data.patient_ids import IdentitySources, resolve_identities
from aptos.data.sets import Sample
from aptos.imaging.preprocess import Photograph


def find_related_groups(
    paths: Sequence[str],
    photographs: Sequence[Photograph],
    samples: Sequence[Sample],
    label_sources: Sequence[StrPath],
    columns: Columns,
) -> list[frozenset[int]]:
    """Return, for each image, the groups of `samples` that it copies or whose patient it shows.

    The relation is transitive, so an image may be related to a group through another one.
    """
    identities = resolve_identities(
        map(IdentitySources.from_photograph, paths, photographs), columns.name_pattern
    )
    components = join_groups(
        duplicate_groups([*(sample.photograph for sample in samples), *photographs]),
        group_patients([*(sample.identity for sample in samples), *identities]),
        pairs=_link_ungraded_rows(paths, samples, label_sources, columns),
    ).tolist()
    groups: dict[int, set[int]] = defaultdict(set)
    for sample, component in zip(samples, components, strict=False):
        groups[component].add(sample.group)
    frozen_groups = {component: frozenset(members) for component, members in groups.items()}
    return [frozen_groups.get(component, frozenset()) for component in components[len(samples) :]]


def _link_ungraded_rows(
    paths: Sequence[str],
    samples: Sequence[Sample],
    label_sources: Sequence[StrPath],
    columns: Columns,
) -> list[tuple[int, int]]:
    """Return index pairs of a sample and a path that a row without a grade gives to its patient.

    The indices of `paths` follow those of `samples`.
    """
    sample_indices = {
        normalize_patient_id(sample.patient): index
        for index, sample in enumerate(samples)
        if sample.patient
    }
    graded_images, names = {sample.entry.label.image for sample in samples}, NameIndex(paths)
    sheets = (Sheet(source, columns) for source in label_sources if not Path(source).is_dir())
    return [
        (sample_index, len(samples) + path_index)
        for sheet in sheets
        for image, patient in zip(sheet.required("image"), read_stated_patients(sheet), strict=True)
        if image not in graded_images
        if (sample_index := sample_indices.get(normalize_patient_id(patient))) is not None
        for path_index in names.find(image)
    ]
