"""The one resolver of each image's patient, eye and visit date. It reads a whole batch."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Self

from aptos.base.errors import some
from aptos.base.work import warn
from aptos.data.name_batches import parse_names, suggest_name_pattern
from aptos.data.name_parsing import (
    ParsedName,
    is_generic_report,
    is_placeholder_name,
    list_id_prefixes,
)
from aptos.data.name_patterns import compile_name_pattern, match_name_pattern
from aptos.data.stated_ids import clean_patient_ids
from aptos.imaging.identity import alias
from aptos.imaging.preprocess import Photograph

REPORT_SUFFIX = ".pdf"


@dataclass(frozen=True, slots=True)
class Identity:
    """What one source says. `eye` is left or right, `visit_date` is ISO, and "" is unknown."""

    patient: str = ""
    eye: str = ""
    visit_date: str = ""


@dataclass(frozen=True, slots=True)
class IdentitySources:
    """Everything that can identify one image.

    Attributes:
        path: The path below the directory that all images of the batch share.
        stated: From a manifest or a label file.
        recorded: From DICOM tags, or from the image's row in a predictions table.
        demographic_hashes: From DICOM tags. They separate people who share a `recorded.patient`.
    """

    path: str
    stated: Identity = Identity()
    recorded: Identity = Identity()
    demographic_hashes: Sequence[str] = ()

    @classmethod
    def from_photograph(
        cls, path: str, photograph: Photograph, stated: Identity = Identity()
    ) -> Self:
        recorded = Identity(photograph.patient, photograph.eye, photograph.visit_date)
        return cls(path, stated, recorded, photograph.traits)


@dataclass(frozen=True, slots=True)
class ResolvedIdentity:
    """An image's patient, eye and visit date, each "" if unknown.

    The other attributes are the evidence that lost, which `group_patients` still respects:
    the id that the user gave, the recorded id, an id that Excel rounded, and the path.
    """

    patient: str
    eye: str
    visit_date: str
    explicit_id: str
    recorded_id: str
    rounded_id: str
    parsed_name: ParsedName


def resolve_identities(
    sources: Iterable[IdentitySources], name_pattern: str | None = None, *, quiet: bool = False
) -> list[ResolvedIdentity]:
    """Resolve a batch, in order.

    Each field comes from the first source that has it: `stated`, `name_pattern`, `recorded`, and
    the path. Unless `quiet`, one warning for each cause says which patients remain unknown.
    """
    sources = list(sources)
    pattern = compile_name_pattern(name_pattern) if name_pattern else None
    stated_ids, rounded_ids = clean_patient_ids([source.stated.patient for source in sources])
    recorded_ids, rounded_recorded_ids = clean_patient_ids([s.recorded.patient for s in sources])
    rounded_ids |= rounded_recorded_ids
    names = parse_names([source.path for source in sources])
    identities, unresolved_paths = [], []
    for source, name, (recorded_id, recorded_patient) in zip(
        sources, names, _resolve_recorded_ids(sources, recorded_ids), strict=True
    ):
        match = match_name_pattern(pattern, source.path) if pattern else None
        matched = match or ParsedName()
        if is_placeholder_name(matched.local_id):
            matched = replace(matched, directories=(), local_id="")
        stated_id = stated_ids[source.stated.patient]
        is_name_usable = not (
            pattern or recorded_id or name.is_ambiguous or is_placeholder_name(name.local_id)
        )
        patient = stated_id or matched.patient or recorded_patient
        if not patient and is_name_usable and (name.eye or name.eye_may_be_initial):
            patient = name.patient
        if not patient and (match is None if pattern else name.is_ambiguous):
            unresolved_paths.append(source.path.removeprefix("./").lstrip("/"))
        identities.append(
            ResolvedIdentity(
                patient,
                source.stated.eye or matched.eye or source.recorded.eye or name.eye,
                source.stated.visit_date
                or matched.visit_date
                or source.recorded.visit_date
                or name.visit_date,
                stated_id or matched.local_id,
                recorded_id,
                min({source.stated.patient, source.recorded.patient} & rounded_ids, default=""),
                name,
            )
        )
    if not quiet:
        _warn_of_unknown_patients(unresolved_paths, sorted(rounded_ids), name_pattern)
    return _assign_reports(
        [source.path for source in sources], _separate_undated_visits(identities)
    )


def _assign_reports(
    paths: Sequence[str], identities: list[ResolvedIdentity]
) -> list[ResolvedIdentity]:
    """Give each PDF the patient and visit of the images that its name or directory points to."""
    visits: dict[str, set[tuple[str, str]]] = defaultdict(set)
    report_indices = []
    for index, (path, identity) in enumerate(zip(paths, identities, strict=True)):
        if path.lower().endswith(REPORT_SUFFIX):
            report_indices.append(index)
        else:
            for key in {identity.parsed_name.patient, identity.patient, _get_directory_key(path)}:
                visits[key].add((identity.patient, identity.visit_date))
    results = list(identities)
    for index in report_indices:
        report = identities[index]
        keys = [report.patient] if report.patient else list_id_prefixes(paths[index])
        if is_generic_report(paths[index]):
            keys.append(_get_directory_key(paths[index]))
        candidates = next((visits[key] for key in keys if key and key in visits), set())
        if report.explicit_id:
            candidates = {visit for visit in candidates if visit[0] == report.patient}
        if report.visit_date:
            candidates = {visit for visit in candidates if visit[1] in ("", report.visit_date)}
        if len(candidates) == 1:
            ((patient, visit_date),) = candidates
            results[index] = replace(report, patient=patient, visit_date=visit_date)
    return results


def _get_directory_key(path: str) -> str:
    """The trailing slash keeps the key distinct from every patient id."""
    return f"{posixpath.dirname(path)}/"


def _separate_undated_visits(identities: list[ResolvedIdentity]) -> list[ResolvedIdentity]:
    """Append `unparsed_date` to the id, where the names of one patient and visit date have several.

    Each may be another visit, or the birth date of another person with the same name.
    """
    indices: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, identity in enumerate(identities):
        is_date_from_path = identity.visit_date == identity.parsed_name.visit_date
        if identity.patient and is_date_from_path and not identity.explicit_id:
            indices[identity.patient, identity.visit_date].append(index)
    results = list(identities)
    for (patient, _), members in indices.items():
        dates = [identities[index].parsed_name.unparsed_date for index in members]
        if len(set(dates)) > 1:
            for index, date in zip(members, dates, strict=True):
                suffix = f" ({date})" if date else ""
                results[index] = replace(identities[index], patient=patient + suffix)
    return results


def _resolve_recorded_ids(
    sources: Sequence[IdentitySources], cleaned: dict[str, str]
) -> list[tuple[str, str]]:
    """Return each image's recorded id, and that id numbered if several people share it.

    The second is "" where the image's demographic hashes fit more than one of those people.
    """
    # One file may show that an id is a name, where another of the same patient has no name tag.
    ids = {cell: alias(cell) if alias(cell) in cleaned else id_ for cell, id_ in cleaned.items()}
    hashes: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for source in sources:
        hashes[ids[source.recorded.patient]].append(tuple(source.demographic_hashes))
    people = {
        recorded_id: _list_people(id_hashes)
        for recorded_id, id_hashes in hashes.items()
        if recorded_id
    }
    results = []
    for source in sources:
        patient = recorded_id = ids[source.recorded.patient]
        if len(candidates := people.get(recorded_id, [])) > 1:
            numbers = [
                number
                for number, candidate in enumerate(candidates, 1)
                if _hashes_match(candidate, source.demographic_hashes)
            ]
            patient = f"{recorded_id} #{numbers[0]}" if len(numbers) == 1 else ""
        results.append((re.sub(r" #\d+$", "", recorded_id), patient))
    return results


def _list_people(all_hashes: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Merge compatible hashes. The most complete come first, so that a blank one joins nobody."""
    people: list[tuple[str, ...]] = []
    for hashes in sorted(dict.fromkeys(all_hashes), key=lambda fields: -sum(map(bool, fields))):
        index = next((i for i, person in enumerate(people) if _hashes_match(person, hashes)), None)
        if index is None:
            people.append(hashes)
        else:
            pairs = zip_longest(people[index], hashes, fillvalue="")
            people[index] = tuple(known or new for known, new in pairs)
    return people


def _hashes_match(first: Sequence[str], second: Sequence[str]) -> bool:
    return all(a == b for a, b in zip(first, second, strict=False) if a and b)


def _warn_of_unknown_patients(
    paths: Sequence[str], rounded_ids: Sequence[str], name_pattern: str | None
) -> None:
    if rounded_ids:
        warn(
            f"{len(rounded_ids):,} patient ids are not used, because a spreadsheet rounded them "
            f"and several people may share each: {some(rounded_ids, 3)}. Export the table again, "
            "with the patient column formatted as text."
        )
    if paths and name_pattern:
        warn(
            f"The patient of {len(paths):,} images is unknown, because their paths do not match "
            f"the name pattern {name_pattern!r}: {some(paths, 3)}"
        )
    elif paths:
        warn(
            f"The patient of {len(paths):,} images is unknown, because their names are ambiguous: "
            f"{some(paths, 3)}. Say which part is the patient, as in --name-pattern "
            f"'{suggest_name_pattern(paths[0])}', or add a `patient` column to the manifest or "
            "the label file."
        )
