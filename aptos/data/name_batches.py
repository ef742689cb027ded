"""Settling what one file name leaves open, from the other names of its batch."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from aptos.data.name_parsing import (
    EYE_WORDS,
    SEPARATORS,
    ParsedName,
    find_id_number,
    is_generic_name,
    is_patient_directory,
    parse_name,
)
from aptos.data.names import split_name, squeeze
from aptos.data.visit_dates import OTHER_DATE, PATH_DATE, format_path_date

# More images than this, under one leading id, are a site's and not one patient's.
MAX_IMAGES_PER_PATIENT = 60


def parse_names(paths: Sequence[str]) -> list[ParsedName]:
    """Parse each path, and mark the patients and eyes that the batch does not confirm.

    A layout is confirmed if some patient has both eyes in it, which shows that the text before
    the eye does not vary by image, and that `L` and `R` are not initials.
    """
    names = list(map(parse_name, paths))
    layouts = list(map(_get_layout, names))
    eyes_by_patient = _collect_eyes(names, [name.patient for name in names])
    confirmed_layouts = {
        layout
        for name, layout in zip(names, layouts, strict=True)
        if len(eyes_by_patient[name.patient]) > 1
    }
    # If 10432 in CR2_OD_10432 may be the patient, then so may the 7 in CR2_OD_7.
    ambiguous_ids = {name.patient for name in names if name.rival_id}
    ambiguous_ids |= _find_shared_ids(names)
    varying_ids = _find_varying_ids(names)
    results = []
    for name, layout in zip(names, layouts, strict=True):
        is_unconfirmed = layout not in confirmed_layouts
        varies = name.id_may_be_time or get_leading_id(name) in varying_ids
        if name.eye and (name.patient in ambiguous_ids or (is_unconfirmed and varies)):
            name = replace(name, is_ambiguous=True)
        if is_unconfirmed and name.eye_may_be_initial:
            name = replace(name, eye="")
        results.append(name)
    return results


def get_leading_id(name: ParsedName) -> str:
    """Return the patient directory or the first id number, if more text follows it, else ""."""
    if name.directories and is_patient_directory(name.directories[-1]) and name.local_id:
        return "/".join(name.directories)
    number = find_id_number(name.local_id)
    if number is None or number.end() == len(name.local_id):
        return ""
    return "/".join((*name.directories, name.local_id[: number.end()]))


def get_text_before_date(name: ParsedName) -> str:
    """Return the start of the name up to its first date, unless it is generic."""
    text = OTHER_DATE.split(PATH_DATE.split(name.prefix)[0])[0].strip(SEPARATORS)
    return "" if is_generic_name(text) else text


def _find_shared_ids(names: Sequence[ParsedName]) -> set[str]:
    """Return the ids that precede several people's words, as in CR2_OD_Doe and CR2_OD_Roe."""
    pairs = {(name.patient, squeeze(name.rival_words)) for name in names if name.rival_words}
    counts = Counter(patient for patient, _ in pairs)
    return {patient for patient, count in counts.items() if count > 1}


def _find_varying_ids(names: Sequence[ParsedName]) -> set[str]:
    """Return the leading ids that have both eyes, and few enough images to be one patient."""
    leading_ids = [get_leading_id(name) if name.eye else "" for name in names]
    counts = Counter(leading_ids)
    return {
        leading_id
        for leading_id, eyes in _collect_eyes(names, leading_ids).items()
        if leading_id and len(eyes) > 1 and counts[leading_id] <= MAX_IMAGES_PER_PATIENT
    }


def _collect_eyes(names: Sequence[ParsedName], keys: Sequence[str]) -> dict[str, set[str]]:
    eyes: dict[str, set[str]] = defaultdict(set)
    for name, key in zip(names, keys, strict=True):
        if name.eye:
            eyes[key].add(name.eye)
    return eyes


def _get_layout(name: ParsedName) -> Hashable:
    """Return what names from one export share: their sequence of words and numbers."""
    shape = re.sub(r"[^\W\d_]+", "a", re.sub(r"\d+", "9", name.local_id))
    return shape, name.id_may_be_time, name.eye_may_be_initial, bool(name.visit_date)


def suggest_name_pattern(path: str) -> str:
    """Return a name pattern that matches `path`, with its likeliest patient id as `{patient}`."""
    name, stem = parse_name(path), (split_name(path)[0] or ("",))[-1]
    number = find_id_number(name.local_id)
    patient_id = (
        name.rival_id
        or name.rival_words
        or (get_text_before_date(name) if name.id_may_be_time else "")
        or (number[0] if number else name.image_index)
    )
    stem = PATH_DATE.sub(lambda match: "{date}" if format_path_date(match) else "*", stem, count=1)
    stem = OTHER_DATE.sub("*", stem)
    if patient_id:
        stem = re.sub(rf"(?<!\d){re.escape(patient_id)}(?!\d)", "{patient}", stem, count=1)
    if eye_word := next(filter(None, (words.search(stem) for words in EYE_WORDS)), None):
        stem = f"{stem[: eye_word.start()]}{{eye}}{stem[eye_word.end() :]}"
    pattern = re.sub(r"(\{\w+\})|[^-_ .{]+", lambda match: match[1] or "*", stem)
    return pattern if "{patient}" in pattern else f"{{patient}}/{pattern}"
