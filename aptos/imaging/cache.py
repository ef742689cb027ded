"""Crops on disk, named by content and size, so that nothing is decoded twice."""

import io
import json
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from aptos.base.cache_directory import get_cache_directory
from aptos.base.errors import JobError
from aptos.base.files import atomic, write_json
from aptos.base.grades import UNREADABLE
from aptos.base.work import each, on_every_core, progress
from aptos.imaging.crop_settings import CROP_VERSION
from aptos.imaging.decode import identify
from aptos.imaging.identity import Identity
from aptos.imaging.pixels import Pixels
from aptos.imaging.preprocess import Photograph, examine, load
from aptos.imaging.quality import GATE
from aptos.imaging.retina import Retina

# An entry's record, and the rest of the disk's last block.
OVERHEAD_BYTES = 8192
# Raise this when an image's status or record would change, but not its crop.
RECORD_VERSION = 2
# What reading an empty, cut-off or missing file raises, from JSON and from NumPy.
DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError)


class CropCache:
    """Holds crops before normalization, which follows augmentation and is cheap."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.folder = get_cache_directory() / f"crops-{CROP_VERSION}-{size}"

    def path(self, sha256: str) -> Path:
        return self.folder / sha256[:2] / f"{sha256}.npy"

    def fill(self, images: Sequence[Path]) -> list[Photograph]:
        """`add` every image, unless the disk has no room for those that are new."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        free, entry = shutil.disk_usage(self.folder).free, 3 * self.size**2 + OVERHEAD_BYTES
        if len(images) * entry > free:
            hashes = set(each(lambda image: load(image)[1], images, "Looking up"))
            if (needed := entry * sum(not self.path(one).exists() for one in hashes)) > free:
                raise JobError(
                    f"The crops need {needed / 1e6:,.0f} MB, but {self.folder} has "
                    f"{free / 1e6:,.0f} MB free. Set APTOS_CACHE to a folder on a larger disk."
                )
        return list(
            progress(on_every_core(self._add, images, len(images)), len(images), "Cropping")
        )

    def read(self, sha256: str) -> Pixels:
        try:
            crop: Pixels = np.load(self.path(sha256))
        except DAMAGE as error:
            raise JobError(
                f"{self.path(sha256)} was deleted or damaged. The same command makes it again."
            ) from error
        return crop

    def recall(self, sha256: str) -> Photograph | None:
        """What is known about an image, or None unless its entry is there and whole.

        The cache stores no DICOM identity, so those fields are blank.
        """
        with suppress(*DAMAGE):
            values = json.loads(self.path(sha256).with_suffix(".json").read_bytes())
            checksum = values.pop("checksum")
            if (values.pop("gate"), values.pop("version")) != (GATE.sha256, RECORD_VERSION):
                return None
            values["retina"] = values["retina"] and Retina(**values["retina"])
            values["fingerprint"] = bytes.fromhex(values["fingerprint"])
            values["traits"] = ()
            photograph = Photograph(look=values.pop("look"), **values)
            if not photograph.usable or zlib.crc32(self.path(sha256).read_bytes()) == checksum:
                return photograph
        return None

    def _add(self, image: Path) -> Photograph:
        """What is known about the image, without pixels. A usable one's crop can then be read."""
        content, sha256 = load(image)
        if isinstance(content, bytes) and (known := self.recall(sha256)):
            return known.with_identity(identify(content))
        examined = examine(content, sha256, [self.size])
        photograph, crop = examined.without_pixels(), io.BytesIO()
        if photograph.usable:
            np.save(crop, examined.crops[self.size])
            with atomic(self.path(sha256)) as draft:
                draft.write_bytes(crop.getvalue())
        if photograph.status != UNREADABLE:
            extra = {
                "fingerprint": photograph.fingerprint.hex(),
                "gate": GATE.sha256,
                "version": RECORD_VERSION,
                "checksum": zlib.crc32(crop.getvalue()),
            }
            record = asdict(photograph.with_identity(Identity())) | extra
            write_json(self.path(sha256).with_suffix(".json"), record)
        return photograph
