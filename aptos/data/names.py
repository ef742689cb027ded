"""What names say: which file an id means, and which grade or eye a word means."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from os.path import abspath
from pathlib import Path

from aptos.data.images import SUFFIXES

GRADE_WORDS = {
    word: grade
    for grade, words in enumerate(
        (
            "no none normal healthy noapparent",
            "mild",
            "moderate",
            "severe",
            "proliferative proliferate pdr",
        )
    )
    for word in words.split()
}
# RETFound's folders, whose first letters put them in order.
GRADE_WORDS |= {"ano": 0, "bmild": 1, "cmoderate": 2, "dsevere": 3, "eproliferative": 4}
# Words that may stand beside a grade's name without changing it, as in "Mild NPDR".
FILLER = re.compile(r"nonproliferative|npdr|diabetic|retinopathy|grade|class|level|(?<!p)dr")
EYES = {
    **dict.fromkeys(("left", "l", "os", "oi", "le"), "left"),
    **dict.fromkeys(("right", "r", "od", "re"), "right"),
}


def squeeze(text: str) -> str:
    """Lower case, letters and digits only: the form in which headers and words are compared."""
    return re.sub(r"[\W_]+", "", text.casefold())


@lru_cache(4096)
def parse_grade(text: str) -> int | None:
    """The whole number, in range or not, that a cell or a folder's name stands for."""
    if number := re.fullmatch(r"([+-]?\d{1,9})(?:[.,]0*)?(?:[eE][+-]?0+)?", text.strip()):
        return int(number[1])
    parts = re.fullmatch(r"(\d)?([a-z]*)(\d)?", FILLER.sub("", squeeze(text)))
    if parts is None or not re.search("[a-zA-Z]", text):
        return None
    readings = {int(digit) for digit in (parts[1], parts[3]) if digit}
    if parts[2]:
        readings.add(GRADE_WORDS.get(parts[2], -1))
    return readings.pop() if len(readings) == 1 and -1 not in readings else None


def split_name(name: str) -> tuple[tuple[str, ...], str]:
    """A path's parts without the image extension, and that extension."""
    name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/")
    stem, suffix = posixpath.splitext(name)
    if suffix.lower() not in SUFFIXES:
        stem, suffix = name, ""
    return tuple(part for part in stem.split("/") if part not in ("", ".", "..")), suffix


def same_image(one: str, other: str) -> bool:
    """Whether two ids are one, but for letter case and an extension that is left off."""
    (parts, suffix), (other_parts, other_suffix) = map(split_name, (one.lower(), other.lower()))
    return parts == other_parts and len({suffix, other_suffix} - {""}) < 2


class NameIndex:
    """Finds the names that an id can mean, with or without its folders, extension and case."""

    def __init__(self, names: Sequence[str], folder: Path | None = None) -> None:
        """`folder` holds the names, if that is known."""
        self.above = folder and {
            _loose(each.parts) for each in (folder.resolve(), Path(abspath(folder)))
        }
        self.names = [split_name(name) for name in names]
        self.endings: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self.wholes: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, (parts, _) in enumerate(self.names):
            key = _loose(parts)
            self.wholes[key].append(row)
            for start in range(len(key)):
                self.endings[key[start:]].append(row)

    def find(self, identifier: str) -> list[int]:
        """The positions of the best matches. More than one means that the id is ambiguous."""
        parts, suffix = split_name(identifier)
        key = _loose(parts)
        rows = self.endings.get(key, [])
        if suffix or len(key) > 1:  # A path, not a bare id, so the file at that very path wins.
            rows = self.wholes.get(key, rows)
        for start in range(1, len(key)):  # The id may carry folders above the one searched.
            if not rows and self._lies_in(key[start - 1], nested=len(key) - start > 1):
                rows = self.wholes.get(key[start:], [])
        if 1 < len(rows) <= 100:
            for same in (
                lambda row: self.names[row][0][-1].casefold() == parts[-1].casefold(),
                lambda row: self.names[row][1].lower() == suffix.lower(),
                lambda row: self.names[row][0][-1] == parts[-1],
                lambda row: self.names[row][1] == suffix,
            ):
                rows = list(filter(same, rows)) or rows
        return rows

    def _lies_in(self, name: str, nested: bool) -> bool:
        """Where an id's own subfolder matches too, it may skip a level, as DeepDRiD's paths do."""
        return not self.above or any(name in parts[0 if nested else -1 :] for parts in self.above)


def _loose(parts: tuple[str, ...]) -> tuple[str, ...]:
    """Also undoes what a spreadsheet does to a numeric id: 007 becomes 7 or 7.0."""
    return tuple(re.sub(r"^0*(\d+)(?:\.0)?$", r"\1", part.casefold()) for part in parts)
