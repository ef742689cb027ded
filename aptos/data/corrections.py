"""Label files whose rows win over older labels, such as those that the review page saves."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from aptos.base.errors import InputError, some
from aptos.base.files import StrPath, as_paths
from aptos.base.work import warn
from aptos.data.columns import GRADE_COLUMNS, Columns, Sheet
from aptos.data.labels import REVIEWED, Label, Matches, labels_in, match
from aptos.data.names import NameIndex, squeeze
from aptos.data.prediction_tables import PredictionsAsLabelsError, is_prediction_table


@dataclass(frozen=True)
class Correctable:
    """A set's labels, matched to the `names` of its images.

    `sha256` gives an image's hash, or "" if it is unknown. Targets with one `set_id`, such as two
    models' predictions for one label file, show the same image under the same name.
    """

    matches: Matches
    names: Sequence[str]
    sha256: Callable[[int], str]
    folder: Path | None = None
    set_id: Hashable = None


@dataclass(frozen=True)
class _Candidate:
    """An image that a correction could mean. `image_index` is None if only its label exists."""

    target_index: int
    image_index: int | None
    name: str


def correct(
    sets: Sequence[Correctable], corrections: Sequence[StrPath], columns: Columns = Columns()
) -> list[Label]:
    """Change each set's matches. An image that had no label gets one.

    Pass all sets of a command together: a row applies only to the set that it is about. Returns
    the rows that match nothing in any of several sets. With one set, those join its `missing`.
    """
    if not (paths := as_paths(corrections)):
        if columns.corrections_grade:
            raise InputError("--corrections-column needs --corrections.")
        return []
    image_indexes = [NameIndex(target.names, target.folder) for target in sets]
    is_single_set = len({_get_set_id(sets, index) for index in range(len(sets))}) == 1
    unmatched = []
    for path in paths:
        missing_indexes = [
            NameIndex([label.image for label in target.matches.missing]) for target in sets
        ]
        indexes = list(zip(image_indexes, missing_indexes, strict=True))
        rows_by_target: list[list[Label]] = [[] for _ in sets]
        for label in read_corrections(path, columns):
            target_indices = _select_targets(label, sets, _find_candidates(label, sets, indexes))
            if not (target_indices or is_single_set):
                unmatched.append(label)
                continue
            for target_index in target_indices or range(len(sets)):
                rows_by_target[target_index].append(label)
        replacements = [
            replacement
            for arguments in zip(sets, rows_by_target, missing_indexes, strict=True)
            for replacement in _apply_corrections(*arguments)
        ]
        changed = {new.place for old, new in replacements if old and old.grade != new.grade}
        added = {new.place for old, new in replacements if old is None}
        warn(f"{path} changed {len(changed):,} labels and added {len(added):,}.")
    return unmatched


def _apply_corrections(
    target: Correctable, rows: Sequence[Label], missing_names: NameIndex
) -> list[tuple[Label | None, Label]]:
    """Merge `rows` into `target.matches`, and return the pairs of old and new labels.

    A label without an image is corrected too, since it counts towards its eye and its patient.
    """
    found, missing = target.matches.found, target.matches.missing
    matches, replacements = match(rows, target.names, target.folder), []
    for index, label in matches.found.items():
        replacements.append((found.get(index), label))
        found[index] = _merged(found.get(index), label)
    for label in matches.missing:
        if len(indices := missing_names.find(label.image)) == 1:
            replacements.append((missing[indices[0]], label))
            missing[indices[0]] = _merged(missing[indices[0]], label)
        else:
            missing.append(label)
    return replacements


def _get_set_id(sets: Sequence[Correctable], index: int) -> Hashable:
    set_id = sets[index].set_id
    return ("index", index) if set_id is None else set_id


def read_corrections(path: Path, columns: Columns) -> list[Label]:
    """Read a corrections file. `columns.grade` applies to it only if it is a predictions table."""
    own_columns = Columns(grade=columns.corrections_grade)
    sheet = Sheet(path, own_columns)
    if is_prediction_table(sheet) and not own_columns.grade:
        # A usual name in `columns.grade` is about the label file, and may be the model's here.
        if squeeze(columns.grade or "grade") not in set(sheet.keys) - GRADE_COLUMNS:
            raise PredictionsAsLabelsError(sheet, "--corrections-column")
        sheet.chosen["grade"] = columns.grade
    return labels_in(sheet, own_columns, skip_blanks=True)


def _find_candidates(
    label: Label, sets: Sequence[Correctable], indexes: Sequence[tuple[NameIndex, NameIndex]]
) -> list[_Candidate]:
    candidates = []
    for target_index, (image_names, missing_names) in enumerate(indexes):
        target = sets[target_index]
        for image_index in (found := image_names.find(label.image)):
            name = str(Path(target.folder or "", target.names[image_index]))
            if old := None if target.folder else target.matches.found.get(image_index):
                name = f"{name} ({old.place})"
            candidates.append(_Candidate(target_index, image_index, name))
        for missing_index in [] if found else missing_names.find(label.image):
            old = target.matches.missing[missing_index]
            candidates.append(_Candidate(target_index, None, f"{old.image} ({old.place})"))
    return candidates


def _select_targets(
    label: Label, sets: Sequence[Correctable], candidates: list[_Candidate]
) -> list[int]:
    """Return the indices of the sets that `label` is about. Raise if that is ambiguous.

    Sets may share an image directory, and their own directories may hold the same file names.
    """

    def get_hash(candidate: _Candidate) -> str:
        index = candidate.image_index
        return "" if index is None else sets[candidate.target_index].sha256(index)

    def get_set_id(candidate: _Candidate) -> Hashable:
        return _get_set_id(sets, candidate.target_index)

    if len(set(map(get_set_id, candidates))) > 1:
        hashes: dict[Hashable, str] = {}
        for candidate in candidates:
            set_id = get_set_id(candidate)
            if (sha256 := get_hash(candidate)) == label.reviewed or not hashes.get(set_id):
                hashes[set_id] = sha256 or hashes.get(set_id, "")
        if label.reviewed:
            # Without a match, it can only be an image whose hash is unknown.
            expected = label.reviewed if label.reviewed in hashes.values() else ""
            hashes = {key: value for key, value in hashes.items() if value == expected} or hashes
        candidates = [candidate for candidate in candidates if get_set_id(candidate) in hashes]
        if len({sha256 or set_id for set_id, sha256 in hashes.items()}) > 1:
            raise InputError(
                f"{label.place}: {label.image!r} could be any of "
                f"{some([candidate.name for candidate in candidates])}. "
                "Add the image's directory to the id, "
                f"put its SHA-256 in a `{REVIEWED}` column, or correct one set at a time."
            )
    labelled = [
        candidate
        for candidate in candidates
        if candidate.image_index is None
        or candidate.image_index in sets[candidate.target_index].matches.found
    ]
    # An image that no set labels joins the first set that has it.
    set_ids = set(map(get_set_id, labelled or candidates[:1]))
    return [index for index in range(len(sets)) if _get_set_id(sets, index) in set_ids]


def _merged(old: Label | None, new: Label) -> Label:
    """The older row still says whose eye it is, and all that the new one is silent on."""
    if old is None:
        return new
    healthy = new.grade == 0 and old.grade != 0  # Exudates would be retinopathy.
    oedema = new.oedema if new.oedema is not None or healthy else old.oedema
    return replace(old, grade=new.grade, place=new.place, oedema=oedema, reviewed=new.reviewed)
