"""Reading the patient, the eye and the visit date from one path, without a name pattern."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aptos.base.grades import GRADES
from aptos.data.names import EYES, parse_grade, split_name, squeeze
from aptos.data.visit_dates import DAY, MONTH, OTHER_DATE, PATH_DATE, format_path_date
from aptos.imaging.identity import PLACEHOLDER

SEPARATORS = "_ .-(),"
# The least ambiguous spellings come first, since a letter can be an initial and "Le" a surname.
EYE_WORDS = [
    re.compile(rf"(?<![^\W\d_])({words})(?={end})", re.IGNORECASE)
    for words, end in (
        ("left|right", r"(?:eye|[a-z])?(?![a-z])"),
        ("os|od|oi", r"\d*(?![^\W_])"),
        ("le|re|l|r", r"\d*(?![^\W_])"),
    )
]
PATIENT_WORD = r"patient|pat|pt|pid|p|id|mrn|subject|subj|sub|case"
# A number on its own or after a word for patient, unlike the numbers in `site1` and `CR2`.
ID_NUMBER = re.compile(rf"(?<![^\W_])({PATIENT_WORD})?[-_ ]?(\d+)(?![^\W_])", re.IGNORECASE)
# Words that describe an image, its retinal field or its camera, and never a person.
IMAGE_WORD = (
    r"colou?r|cfp|cf|fundus|retina|eye|image|img|im|photo|pic|dsc[nf]?|capture|shot|scan|frame"
    r"|red[-_ ]?free|rf|mono|ir|faf|field|f(?=\d)|macula|macular|mac|fovea|dis[ck]|onh|central"
    r"|cent(?:er|re)d?|nasal|temporal|superior|inferior|(?:supero|infero)(?:nasal|temporal)"
    r"|posterior|pole|peripheral|retake|repeat|eidon|maestro|triton|topcon|canon|zeiss|nidek"
    r"|kowa|optomed|aurora|icare|drs|eyer|remidio|f?fa|icg|oct"
)
IMAGE_FIELD = re.compile(rf"[-_ .]+(?:{IMAGE_WORD})\d*(?![^\W_])", re.IGNORECASE)
# What else follows the eye in the names of one patient's images, and the words of a report's name.
REMARK = re.compile(
    rf"(?:{IMAGE_WORD}|blur(?:red|ry)?|sharp|good|bad|poor|best|ok|dark|bright|(?:un)?gradable"
    r"|copy|again|first|second|third|new|old|final|orig(?:inal)?|crop(?:ped)?|take|try|[ap]m"
    r"|report|exam|summary|results?|v(?=\d)|(?<=\d)(?:st|nd|rd|th|x)|\d)+|[a-z]",
    re.IGNORECASE,
)
VISIT_LABEL = re.compile(
    r"(?<![^\W_])(?:baseline|follow[-_ ]?up\d*|(?:visit|year|month|week)[-_ ]?\d\d?)(?![^\W_])",
    re.IGNORECASE,
)
# Locations, devices, and the models of Canon's, Topcon's and Nidek's cameras.
SITE_FIELD = re.compile(
    r"(?<![^\W_])(?:(?:site|clinic|cent(?:er|re)|hospital|room|batch|cam|camera|device)[-_ ]?\d*"
    r"|cr-?2|cx-?1|(?:trc-?)?nw-?\d{1,3}|afc-?\d{3})(?![^\W_])",
    re.IGNORECASE,
)
GENERIC_NAME = re.compile(rf"(?:{IMAGE_WORD})*")
TIME = re.compile(
    r"[-_ T]*(?:at )?(?:(?P<delimited>(?:[01]?\d|2[0-3])(?P<separator>[-_.:])[0-5]\d"
    r"(?:(?P=separator)[0-5]\d)?)|(?:[01]\d|2[0-3])[0-5]\d(?:[0-5]\d(?:\d{3})?)?)"
    r"(?:\.\d{1,6})?(?!\d)(?:[-_ ]?[ap]m(?![a-z]))?",
    re.IGNORECASE,
)
# What file managers and Roboflow append, and DICOM UIDs: their digits identify no patient.
FILE_SUFFIX = re.compile(r"\(\d+\)|\.rf\.[0-9a-f]+|(?<!\d)[12](?:\.\d+){5,}|\d{3,4}x\d{3,4}")
YEAR = re.compile(r"(?<![^\W_])20[0-4]\d(?![^\W_])")
# A year, or a date of six digits in any order, which could as well be an id.
SHORT_DATE = re.compile(
    rf"20[0-4]\d|\d\d(?:{MONTH})\d\d|(?:{MONTH})(?:{DAY})\d\d|20\d\d(?:{MONTH})"
)
# The largest number that is taken for the index of an image among those of one eye.
MAX_IMAGE_INDEX = 30


@dataclass(frozen=True, slots=True)
class ParsedName:
    """What one path says. The other paths of its batch may still make its patient ambiguous.

    Attributes:
        directories: The directories that qualify `local_id`, without dates, grades and eyes.
        local_id: The file name's part of the patient id.
        prefix: The text before the eye, unchanged.
        rival_id: A number after the eye that could be the patient id instead of `local_id`.
        rival_words: Words after the eye that could name the patient, if no number before it does.
        image_index: A number after the eye that is too small to be a rival.
        unparsed_date: A year, a label such as `visit2`, or a date that is not year-first. It
            still separates visits.
        is_ambiguous: The name has an eye, but does not determine the patient.
        id_may_be_time: `local_id` ends in digits that could be the time of the exposure.
        eye_may_be_initial: The eye is a single letter that follows what could be a surname.
    """

    directories: tuple[str, ...] = ()
    local_id: str = ""
    eye: str = ""
    visit_date: str = ""
    prefix: str = ""
    rival_id: str = ""
    rival_words: str = ""
    image_index: str = ""
    unparsed_date: str = ""
    is_ambiguous: bool = False
    id_may_be_time: bool = False
    eye_may_be_initial: bool = False

    @property
    def patient(self) -> str:
        return "/".join(filter(None, (*self.directories, self.local_id)))


@dataclass(frozen=True, slots=True)
class _Fields:
    """A part of a path, with its dates and times taken out of `text`."""

    text: str
    visit_date: str = ""
    unparsed_date: str = ""
    may_end_in_time: bool = False


def parse_name(path: str) -> ParsedName:
    """Parse `path`. If it names no eye, `local_id` is at most a hint for the split."""
    *directory_names, stem = split_name(path)[0] or ("",)
    directories, directory_date = parse_directories(directory_names)
    in_patient_directory = bool(directories) and is_patient_directory(directories[-1])
    words = next(filter(None, (list(pattern.finditer(stem)) for pattern in EYE_WORDS)), [])
    if len(eyes := {EYES[word[1].casefold()] for word in words}) != 1:
        whole = _extract_dates(FILE_SUFFIX.sub("", stem), follows_id=True)
        local_id = _find_leading_id(whole.text)
        return ParsedName(directories, local_id, visit_date=whole.visit_date or directory_date)

    prefix = stem[: words[0].start()].strip(SEPARATORS)
    before = _extract_dates(prefix, follows_id=in_patient_directory)
    after = _extract_dates(FILE_SUFFIX.sub("", stem[words[0].end() :]), follows_id=True)
    if label := VISIT_LABEL.search(after.text):
        unparsed_date = after.unparsed_date or squeeze(label[0])
        after = replace(after, text=VISIT_LABEL.sub("", after.text), unparsed_date=unparsed_date)
    numbers = re.findall(r"\d+", after.text)
    if not (directories or prefix) and directory_names and directory_names[-1].isdigit():
        directories, directory_date = (directory_names[-1],), ""  # An id that resembles a date.
    if prefix.isdigit() and len(prefix) == 8 and not (in_patient_directory or numbers):
        before = _Fields(prefix)  # The only number in the name is the id, even if it is a date.
    local_id = _remove_image_fields(before.text)
    id_text = local_id if re.search(r"\d", local_id) or not directories else directories[-1]
    year = YEAR.search(after.text) if find_id_number(id_text) else None
    rival_ids = [
        number
        for number in numbers
        if not (year and number == year[0]) and not _is_image_index(number, id_text)
    ]
    is_anonymous = not in_patient_directory and is_generic_name(local_id)
    has_timestamp = before.text != prefix and re.search(r"\d", before.text) is None
    return ParsedName(
        directories,
        local_id,
        eyes.pop(),
        max(before.visit_date, after.visit_date) or directory_date,
        prefix=prefix,
        rival_id=max(rival_ids, key=len, default=""),
        rival_words="" if _has_certain_id(id_text) else _find_rival_words(after.text),
        image_index=max(numbers, key=len, default=""),
        unparsed_date=before.unparsed_date or after.unparsed_date or (year[0] if year else ""),
        is_ambiguous=bool(rival_ids)
        or (is_anonymous and bool(numbers) and bool(has_timestamp or local_id or not directories))
        or (is_anonymous and bool(after.visit_date or after.unparsed_date) and not directories),
        id_may_be_time=before.may_end_in_time,
        eye_may_be_initial=len(words[0][1]) == 1 and _ends_in_surname(local_id, prefix),
    )


def parse_directories(names: Sequence[str]) -> tuple[tuple[str, ...], str]:
    """Return the directories that qualify a patient id, and the innermost date among them."""
    path = re.sub(r"(?<!\d)(20[0-4]\d)/(\d\d)/(\d\d)(?=/|$)", r"\1-\2-\3", "/".join(names))
    directories: list[str] = []
    visit_date = ""
    for name in filter(None, path.split("/")):
        follows_id = bool(directories) and is_patient_directory(directories[-1])
        fields = _extract_dates(name, follows_id, patterns=(PATH_DATE,))
        visit_date = fields.visit_date or visit_date
        # A bare number could as well be a patient's as a grade.
        is_grade = parse_grade(name) in GRADES and not name.isdigit()
        is_image_type = follows_id and bool(GENERIC_NAME.fullmatch(squeeze(fields.text)))
        if fields.text and not (name.casefold() in EYES or is_grade or is_image_type):
            directories.append(fields.text)
    return tuple(directories), visit_date


def list_id_prefixes(path: str) -> list[str]:
    """Return the patient ids that a file without an eye in its name could have, longest first."""
    *directory_names, file_name = split_name(path)[0]
    directories, _ = parse_directories(directory_names)
    stem = _extract_dates(file_name.rpartition(".")[0], follows_id=True).text
    stem = re.sub(r"^report[-_ ]*", "", stem, flags=re.IGNORECASE)
    ends = [0, *(match.end() for match in re.finditer(r"[^\W_]+", stem))]
    return [
        "/".join(filter(None, (*directories, stem[:end])))
        for end in reversed(ends)
        if not re.search(r"\d\d", stem[end:])  # Such a number could be another patient's.
    ]


def is_generic_report(path: str) -> bool:
    """Whether the file name, such as `exam report.pdf`, has no word or number of a patient."""
    stem = _extract_dates(split_name(path)[0][-1].rpartition(".")[0], follows_id=True).text
    return not (_find_rival_words(stem) or re.search(r"\d", stem))


def find_id_number(text: str) -> re.Match[str] | None:
    """Return the first `ID_NUMBER` in `text` that does not number a site or a device."""
    return ID_NUMBER.search(SITE_FIELD.sub(lambda match: "x" * len(match[0]), text))


def is_patient_directory(name: str) -> bool:
    """Whether `name` is an id number, and neither a grade nor a year."""
    return bool(ID_NUMBER.fullmatch(name)) and not re.fullmatch(rf"[0-5]|{YEAR.pattern}", name)


def is_placeholder_name(local_id: str) -> bool:
    """Whether `local_id` is a word such as `unknown`. Zero is an ordinary id in a file name."""
    return (
        len(word := squeeze(local_id)) > 1 and word.isalpha() and bool(PLACEHOLDER.fullmatch(word))
    )


def is_generic_name(text: str) -> bool:
    """Whether `text` is empty, or has only words for images and sites, as `site1_IMG` has."""
    return bool(GENERIC_NAME.fullmatch(squeeze(SITE_FIELD.sub("", text))))


def _extract_dates(
    text: str, follows_id: bool, patterns: Sequence[re.Pattern[str]] = (PATH_DATE, OTHER_DATE)
) -> _Fields:
    """Remove each date, and the time after it unless those digits could be the patient id."""
    fields = _Fields(text)
    for pattern in patterns:
        for match in reversed(list(pattern.finditer(fields.text))):
            head, tail = fields.text[: match.start()], fields.text[match.end() :]
            if pattern is PATH_DATE and (visit_date := format_path_date(match)):
                fields = replace(fields, visit_date=max(fields.visit_date, visit_date))
            elif pattern is OTHER_DATE and not _could_be_id(match[0], head + tail, follows_id):
                fields = replace(fields, unparsed_date=match[0])
            else:
                continue
            if time := TIME.match(tail):
                number = find_id_number(head) or find_id_number(tail[time.end() :])
                has_id = number and (number[1] or len(number[2]) >= 3 or time["delimited"])
                if follows_id or has_id or re.search(r"[a-zA-Z]\d{4}", head):
                    tail = tail[time.end() :]
                else:
                    fields = replace(fields, may_end_in_time=True)
            pieces = head.strip(SEPARATORS), tail.strip(SEPARATORS)
            fields = replace(fields, text="_".join(filter(None, pieces)))
    return fields


def _could_be_id(date_text: str, remainder: str, follows_id: bool) -> bool:
    """`12-03-45` and `01022024` are ids unless the name has another number for that role."""
    is_certain = re.search(r"[a-zA-Z]|\D\d{4}$", date_text)
    return not (is_certain or follows_id or find_id_number(remainder))


def _has_certain_id(text: str) -> bool:
    """Whether `text` has an id number that is neither a year nor a date."""
    number = find_id_number(text) or re.search(r"[a-zA-Z]\d{4}", text)
    return bool(number and not (SHORT_DATE.fullmatch(number[0]) or PATH_DATE.fullmatch(number[0])))


def _find_rival_words(text: str) -> str:
    """Return the span of `text` from its first to its last word that is not a `REMARK`."""
    words = re.finditer(r"[^\W_]+", IMAGE_FIELD.sub(lambda match: " " * len(match[0]), text))
    rivals = [word for word in words if not REMARK.fullmatch(word[0])]
    return text[rivals[0].start() : rivals[-1].end()] if rivals else ""


def _remove_image_fields(text: str) -> str:
    """Remove the words after the id number that vary between one patient's images."""
    if (number := find_id_number(text) or re.search(r"\d{3,}", text)) is None:
        return text
    return text[: number.end()] + IMAGE_FIELD.sub("", text[number.end() :])


def _is_image_index(number: str, id_text: str) -> bool:
    """Whether `number`, which follows the eye, is too small to be a rival of the id before it."""
    if len(number) == 1:
        return True
    if (id_number := find_id_number(id_text)) and id_number[1]:
        return True
    digits = max(re.findall(r"\d+", SITE_FIELD.sub("", id_text)), key=len, default="")
    if id_number is None and len(digits) < 4:  # As in the code of a site or a camera.
        return bool(digits) and len(number) == 2 and int(number) <= 4
    if SHORT_DATE.fullmatch(digits):
        return int(number) < 10 and len(number) <= 3
    is_small = int(number) <= MAX_IMAGE_INDEX and len(number) <= max(3, len(digits))
    return is_small or (len(number) <= 3 and len(digits) >= 5)


def _find_leading_id(text: str) -> str:
    """Return the id of a name such as `10432_2`, whose other numbers are all image indices."""
    number = ID_NUMBER.match(text)
    min_digits = 5 if text.isdigit() else 3  # Many sets number their files 001, 002 and so on.
    if number is None or not (number[1] or len(number[2]) >= min_digits):
        return ""
    others = re.findall(r"\d+", text[number.end() :])
    return number[0] if all(_is_image_index(other, number[0]) for other in others) else ""


def _ends_in_surname(local_id: str, prefix: str) -> bool:
    """Whether the text before the eye is an id number and then a word that is no image field."""
    word = re.search(r"(?<=[-_ .])[^\W\d_]{2,}$", local_id)
    return bool(word and prefix.endswith(word[0]) and find_id_number(local_id))
