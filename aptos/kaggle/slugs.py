"""The names of a bundle on Kaggle."""

import re
from dataclasses import dataclass

from aptos.base.errors import InputError

NO_OWNER = "YOUR_USERNAME"


@dataclass(frozen=True)
class Slugs:
    """Kaggle's limit of 50 characters includes the "-submit"."""

    owner: str = NO_OWNER
    slug: str = "aptos-grader"
    competition: str = "aptos2019-blindness-detection"

    def __post_init__(self) -> None:
        rules = (
            (self.owner, r"\w[\w-]*", "--owner is a Kaggle username"),
            (
                self.slug,
                r"(?=.{6,43}$)[a-z0-9]+(-[a-z0-9]+)*",
                "--slug is 6 to 43 of a-z, 0-9 and -",
            ),
            (self.competition, r"\w[\w-]*", "--competition is the last part of its address"),
        )
        for value, pattern, rule in rules:
            if not re.fullmatch(pattern, value, re.ASCII):
                raise InputError(f"{rule}. Received: {value!r}")
