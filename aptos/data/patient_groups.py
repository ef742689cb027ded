"""Grouping the images that may show one person, for validation splits and the bootstrap.

Grouping two people only makes an estimate more cautious, but separating one person's images is a
leak. So this also follows evidence that is too weak for a patient table.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from aptos.base.arrays import Array
from aptos.data.groups import join_groups
from aptos.data.name_batches import MAX_IMAGES_PER_PATIENT, get_leading_id, get_text_before_date
from aptos.data.name_parsing import (
    MAX_IMAGE_INDEX,
    YEAR,
    ParsedName,
    find_id_number,
    is_generic_name,
    is_patient_directory,
    is_placeholder_name,
)
from aptos.data.patient_ids import ResolvedIdentity

SPLIT_OR_DATE_PATTERN = re.compile(
    r"(train|training|val|valid|validation|test|testing|dev)([_ -]?(set|images))?"
    r"|(19|20)\d\d([_-]\d\d){0,2}|\d\d?[_.-]\d\d?[_.-](19|20)\d\d"
)
# A hint that would join more known patients than this is a site, a camera or an image index.
MAX_IDS_PER_PATIENT = 10


def group_patients(identities: Sequence[ResolvedIdentity]) -> Array:
    """Return a group number for each image. Images that may show one person share a number."""
    patients = [
        normalize_patient_id(identity.patient) or identity.rounded_id for identity in identities
    ]
    recorded_ids = [normalize_patient_id(identity.recorded_id) for identity in identities]
    members: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, identity in enumerate(identities):
        # File names may number patients otherwise than a table or the DICOM tags do, so a name is
        # compared with their ids only if its own image has none.
        name_hints = set(_list_hints(identity.parsed_name)) - {""}
        known_id = normalize_patient_id(identity.explicit_id or identity.recorded_id)
        for hint in name_hints:
            members["name", hint].append(index)
        for hint in {known_id} if known_id else name_hints:
            members["id", hint].append(index)
    pairs = [
        (indices[0], index)
        for indices in members.values()
        if len(indices) > 1 and _may_be_one_person([identities[index] for index in indices])
        for index in indices
    ]
    return join_groups(patients, recorded_ids, pairs=pairs)


def normalize_patient_id(patient: str) -> str:
    """Return what two ids share if they differ in case, zero padding, split, date or grade."""
    *directories, last = re.sub(r" #\d+$", "", patient).casefold().split("/")
    kept = [part for part in directories if not SPLIT_OR_DATE_PATTERN.fullmatch(part)]
    if re.search(r"\d", last):
        kept = [part for part in kept if not re.fullmatch("[0-5]", part)]
    return re.sub(r"(?<!\d)0+(?=\d)", "", "/".join(filter(None, [*kept, last])))


def _list_hints(name: ParsedName) -> list[str]:
    """Return every normalized id that the path could give its patient."""
    if is_placeholder_name(name.local_id):
        return []
    hints = []
    in_patient_directory = bool(name.directories) and is_patient_directory(name.directories[-1])
    is_specific = not is_generic_name(name.local_id)
    if is_specific or (name.eye and not name.is_ambiguous):
        # With an empty last part, 10/2024/left is normalized to 10, but images/2024_left is not.
        hints.append("/".join((*name.directories, name.local_id)))
    if in_patient_directory:
        hints.append("/".join(name.directories))
    elif is_specific:
        hints.append(name.local_id)  # One patient's images may be in several directories.
    number = find_id_number(name.local_id)
    if number and get_leading_id(name) and not in_patient_directory:
        # In 20_123 the first number is a site's. In 70001_002 and 10_Smith it is the patient's.
        other_numbers = re.findall(r"(?<![^\W_])\d+", name.local_id[number.end() :])
        is_longest = all(len(other) < len(number[2]) for other in other_numbers)
        if name.is_ambiguous or (is_longest and not YEAR.match(number[0])):
            hints.append(name.local_id[: number.end()])
    if name.id_may_be_time:
        hints.append(get_text_before_date(name))
    if not (name.rival_id or in_patient_directory or is_generic_name(name.prefix)):
        hints.append(name.prefix)  # What resembles a date in it may be the id.
    if name.rival_id:
        is_distinctive = int(name.rival_id) > MAX_IMAGE_INDEX or not is_specific
        hints.append(name.rival_id if is_distinctive else f"{name.local_id} {name.rival_id}")
    elif name.is_ambiguous and (suffix := name.rival_words or name.image_index):
        hints.append(f"{name.local_id} {suffix}")
    return list(map(normalize_patient_id, hints))


def _may_be_one_person(identities: Sequence[ResolvedIdentity]) -> bool:
    """Whether the images that share a hint are few, and the user gave them no different ids.

    The review page and the predictions repeat the id in the name, which is no further evidence.
    """
    explicit_ids = {
        normalize_patient_id(identity.explicit_id)
        for identity in identities
        if identity.explicit_id not in ("", identity.parsed_name.patient)
    } - {""}
    patients = [normalize_patient_id(identity.patient) for identity in identities]
    return (
        len(explicit_ids) < 2
        and len(set(patients)) <= MAX_IDS_PER_PATIENT
        and patients.count("") <= MAX_IMAGES_PER_PATIENT
    )
