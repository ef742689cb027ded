"""Whose eye a DICOM file shows. The patient's name is read only to keep it out of every output."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from aptos.base.files import digest

if TYPE_CHECKING:
    from pydicom import Dataset

# Hashes of the issuer, the name and the birth date, each blank if absent. They reach no output.
Traits = tuple[str, ...]
# What stands for a missing id, in lower case and without punctuation.
PLACEHOLDER = re.compile(
    r"unk(nown)?(patient|id)?|anon(ymous|ymi[sz]ed)?|none|null|nil|nan?|missing|blank|empty|tb[acd]"
    r"|undefined|not(available|applicable|known|recorded)|no(id|name)|id|patient(id)?|0*|x+"
)
# The study's date comes first, since all images of a visit share it.
DATE_TAGS = ("StudyDate", "AcquisitionDateTime", "AcquisitionDate", "SeriesDate", "ContentDate")
# Anonymizers write 19000101 or 19700101 in place of a date.
MIN_VISIT_YEAR = 1980
# A part of a name this long gives the patient away wherever it stands in an id.
TELLING_LETTERS = 4
WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class Identity:
    patient: str = ""
    eye: str = ""
    traits: Traits = ()
    visit_date: str = ""
    dicom_uid: str = ""


def identity(dataset: "Dataset") -> Identity:
    def text(tag: str) -> str:
        return str(dataset.get(tag) or "").strip()

    eye = {"L": "left", "R": "right"}.get(text("ImageLaterality") or text("Laterality"), "")
    visit_date = next(filter(None, (_parse_date(text(tag)) for tag in DATE_TAGS)), "")
    patient, dicom_uid = text("PatientID"), text("SOPInstanceUID")
    if PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", patient.casefold())):
        return Identity("", eye, (), visit_date, dicom_uid)
    # A name is family^given^middle^title^suffix, and may be repeated in other scripts after "=".
    scripts = [
        WORD.findall(_plain(" ".join(one.split("^")[:3]))) for one in text("PatientName").split("=")
    ]
    name = " ".join(sorted(next(filter(None, scripts), [])))
    traits = text("IssuerOfPatientID").casefold(), name, text("PatientBirthDate")
    if _is_name(_plain(patient), [part for parts in scripts for part in parts]):
        patient = alias(patient)
    hashes = tuple(each and digest(each.encode())[:16] for each in traits)
    return Identity(patient, eye, hashes, visit_date, dicom_uid)


def _parse_date(value: str) -> str:
    """Return the ISO date of a DA or DT value, also in ACR-NEMA's YYYY.MM.DD, or "" for none."""
    try:
        parsed = date.fromisoformat(re.sub("[.-]", "", value)[:8])
    except ValueError:
        return ""
    return parsed.isoformat() if parsed.year >= MIN_VISIT_YEAR else ""


def alias(patient: str) -> str:
    return "patient-" + digest(patient.encode(errors="replace"))[:12]


def _is_name(identifier: str, parts: list[str]) -> bool:
    """Whether the id holds a long part of the name, or a word made of its parts and initials."""
    if any(len(part) >= TELLING_LETTERS and part in identifier for part in parts):
        return True
    words = WORD.findall(identifier)
    for word in ["".join(words), *words]:
        rest = word
        for part in sorted(parts, key=len, reverse=True):
            rest = rest.replace(part, "", 1)
        spelled = rest != word and len(rest) <= 2 and set(rest) <= {part[0] for part in parts}
        # Two Latin letters before a number are a clinic's prefix, even if someone is called that.
        if spelled and (len(word) > 2 or not word.isascii() or word == identifier):
            return True
    return False


def _plain(text: str) -> str:
    """The form that Müller, MULLER and Mueller share."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    bare = "".join(each for each in letters if not unicodedata.category(each).startswith("M"))
    return re.sub("(?<=[aou])e", "", bare)
