"""The rows of predictions.csv."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from aptos.base.errors import InputError, some
from aptos.base.grades import GRADED, LESIONS, OEDEMA, REFERABLE, RETAKE, RETINOPATHY, UNGRADABLE
from aptos.data.patient_ids import Identity, IdentitySources, ResolvedIdentity, resolve_identities
from aptos.data.spreadsheets import as_text
from aptos.data.stated_ids import clean_patient_ids
from aptos.imaging.preprocess import Photograph
from aptos.imaging.quality import FAULTS

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
Row = dict[str, Any]
COLUMNS = {
    "image": "object",
    "status": "object",
    "reason": "object",
    "grade": "Int64",
    "score": "float64",
    "p_referable": "float64",
    "refer": "bool",
    "model": "object",
    "patient": "object",
    "eye": "object",
    "camera": "object",
    "seen_in": "object",
    "sha256": "object",
    "format": "int64",
    "quality": "float64",
    "p_oedema": "float64",
    "refer_for": "object",
    **{f"{kind}_count": "Int64" for kind in LESIONS},
    **{f"{kind}_area": "float64" for kind in LESIONS},
    "target_sensitivity": "float64",
    "visit_date": "object",
    "dicom_uid": "object",
}
IDENTITY_COLUMNS = ("patient", "eye", "visit_date")
# Every release has written these. The other columns of an older table are derived or left empty.
REQUIRED_COLUMNS = ("image", "status", "reason", "grade", "score", "refer", "patient", "eye")
LESION_COLUMNS = [name for name in COLUMNS if name.startswith(LESIONS)]
NOT_JUDGED = {
    **dict.fromkeys(["grade", "score", "p_referable", "p_oedema", *LESION_COLUMNS]),
    "refer": True,
    "refer_for": RETAKE,
}
# In a photograph that is too poor to clear an eye, disease is plain from this probability on.
PLAIN = 0.9
# Through blur and in the dark, dust and grain pass for lesions. There it is plain only in a
# photograph that reaches this share of the strictness.
DECEIVING, NEARLY = (FAULTS["blur"], FAULTS["dark"]), 0.85
MAY_SHOW_DISEASE = "it may show disease"
MAX_EXACT_FLOAT = 2**53


def make_row(name: str, photograph: Photograph) -> Row:
    """The row of an image that has no grade yet, and is therefore referred.

    Only `image` depends on the name. The identity columns hold the file's own tags until
    `apply_identity` replaces them.
    """
    return {
        "image": name,
        "status": UNGRADABLE if photograph.usable else photograph.status,
        "reason": photograph.reason,
        **NOT_JUDGED,
        "model": "",
        **{column: getattr(photograph, column) for column in (*IDENTITY_COLUMNS, "dicom_uid")},
        "demographic_hashes": photograph.traits,
        "camera": photograph.camera,
        "seen_in": "",
        "sha256": photograph.sha256,
        "format": FORMAT,
        "quality": photograph.quality,
        "target_sensitivity": None,
    }


def get_identity_sources(row: Row, stated: Identity | None = None) -> IdentitySources:
    """Return the resolver's input for `row`, whose `relative_prefix` is an `ImageFile.branch`."""
    return IdentitySources(
        f"{row.get('relative_prefix', '')}/{row['image']}",
        stated or Identity(),
        Identity(*(row[column] for column in IDENTITY_COLUMNS)),
        row.get("demographic_hashes", ()),
    )


def apply_identity(row: Row, identity: ResolvedIdentity) -> Row:
    return row | {column: getattr(identity, column) for column in IDENTITY_COLUMNS}


def conclude(judged: Row, quality: float, fault: str, strictness: float) -> Row:
    """The model's verdict, as far as a photograph of this quality bears it out."""
    if quality > strictness:
        return judged | {"status": GRADED, "reason": ""}
    is_referable, has_oedema = judged["grade"] >= REFERABLE, OEDEMA in judged["refer_for"]
    is_deceiving = fault in DECEIVING and quality <= NEARLY * strictness
    if is_referable and judged["p_referable"] >= PLAIN and not is_deceiving:
        reason = f"disease is plain, but may be worse than this photograph shows ({fault})"
        oedema = judged["p_oedema"] if has_oedema else None
        return judged | {"status": GRADED, "reason": reason, "p_oedema": oedema}
    # No retake supersedes an image with this suffix, since it may show another field of the eye.
    reason = f"{fault}; {MAY_SHOW_DISEASE}" if is_referable or has_oedema else fault
    return NOT_JUDGED | {"status": UNGRADABLE, "reason": reason}


def as_frame(rows: Iterable[Row], columns: Mapping[str, str] = COLUMNS) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(rows), columns=list(columns), dtype=object).astype(dict(columns))


def from_frame(table: "pd.DataFrame", name_pattern: str | None = None) -> list[Row]:
    """Return the rows of a predictions table of any release, also as pandas read it from a file."""
    import pandas as pd

    from aptos.runs.scores import as_rows  # It imports pandas, which grading does without.

    if missing := [name for name in REQUIRED_COLUMNS if name not in table]:
        raise InputError(f"That is not a table from `predict`: it lacks {some(missing)}.")
    complete_table = table.reindex(columns=list(COLUMNS))
    for name in (name for name, dtype in COLUMNS.items() if dtype not in ("object", "bool")):
        try:
            complete_table[name] = pd.to_numeric(complete_table[name])
        except ValueError as error:
            raise InputError(f"The column `{name}` must hold numbers: {error}") from error
    rows = as_rows(complete_table)
    is_legacy = "visit_date" not in table
    for row in rows:
        row["is_legacy"] = is_legacy
        if isinstance(row["patient"], float) and abs(row["patient"]) >= MAX_EXACT_FLOAT:
            row["patient"] = f"{row['patient']:.14e}"  # Its last digits are lost.
        for name in (name for name, kind in COLUMNS.items() if kind == "object"):
            value = "" if row[name] is None else row[name]
            row[name] = value if isinstance(value, str) else as_text(value)
        row["grade"] = None if row["grade"] is None else int(row["grade"])
        # Anything but a plain "false" is a referral. aptos 0.1.0 did not write the cause.
        row["refer"] = str(row["refer"]).strip().lower() not in ("false", "0")
        if not row["refer_for"] and (row["refer"] or row["grade"] is None):
            row["refer_for"] = RETAKE if row["grade"] is None else RETINOPATHY
    ids, _ = clean_patient_ids([row["patient"] for row in rows])
    # aptos writes no placeholder but zero, so any other is a spreadsheet's doing.
    has_invalid_id = any(cell.strip("0") and not id_ for cell, id_ in ids.items())
    if name_pattern or is_legacy or has_invalid_id:
        identities = resolve_identities(list(map(get_identity_sources, rows)), name_pattern)
        return list(map(apply_identity, rows, identities))
    return rows
