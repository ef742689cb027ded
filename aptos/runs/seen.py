"""The fingerprints of the images that shaped a grader, by the part that each played."""

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from aptos.base.arrays import Array
from aptos.base.errors import InputError
from aptos.base.files import atomic
from aptos.imaging.fingerprint import NEAR, add_mirror_images, as_words, distance

TRAINING, VALIDATION = "training", "validation"
# The more telling comes first.
ROLES = (TRAINING, VALIDATION)
Seen = Mapping[str, Array]


def role_of(seen: Seen, fingerprint: bytes) -> str:
    """The part that this photograph or a copy of it played, or ""."""
    return next((role for role in ROLES if fingerprint and holds(seen[role], fingerprint)), "")


def holds(fingerprints: Array, fingerprint: bytes) -> bool:
    """Whether `fingerprints` has this photograph or a copy of it, mirrored or not."""
    views = add_mirror_images(as_words(fingerprint))
    return any((distance(fingerprints, view) < NEAR).any() for view in views)


def merged(*all_seen: Seen) -> Seen:
    return {
        role: np.unique(np.concatenate([seen[role] for seen in all_seen]), axis=0) for role in ROLES
    }


def as_seen(training: list[bytes], validation: list[bytes]) -> Seen:
    return {TRAINING: as_words(b"".join(training)), VALIDATION: as_words(b"".join(validation))}


def read_seen(path: Path) -> Seen:
    try:
        with np.load(path) as stored:
            return {role: as_words(stored[role].tobytes()) for role in ROLES}
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged. Copy the run again.") from error


def write_seen(path: Path, seen: Seen) -> None:
    training, validation = (np.frombuffer(seen[role].tobytes(), np.uint8) for role in ROLES)
    with atomic(path) as draft:
        np.savez(draft, training=training, validation=validation)
