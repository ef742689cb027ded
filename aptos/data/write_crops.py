"""`preprocess`: a folder of photographs in, the crops that the network would see out."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path, PurePosixPath

import cv2

from aptos.base.errors import InputError
from aptos.base.files import write_csv, write_json
from aptos.base.outputs import claim_folder
from aptos.base.work import on_every_core, progress, say
from aptos.data.images import SUFFIXES, ImageFile, find_images
from aptos.imaging.crop_settings import Preprocessing
from aptos.imaging.normalize import normalize
from aptos.imaging.preprocess import Photograph, preprocess

TABLE, SETTINGS = "crops.csv", "preprocessing.json"


def write_crops(folder: Path, out: Path, settings: Preprocessing) -> None:
    """A PNG for each usable image, under its own name, and a table with every image's status."""
    if out.resolve() == folder.resolve():
        raise InputError("--out must differ from the folder that is read.")
    files = find_images([folder])
    uses = Counter(_stem(file.name).casefold() for file in files)

    def crop(file: ImageFile) -> tuple[Photograph, bytes]:
        photograph = preprocess(file.path, [settings.size])
        if not photograph.usable:
            return photograph.without_pixels(), b""
        pixels = normalize(photograph.crops[settings.size], settings.normalization)
        return photograph.without_pixels(), cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()

    def write(file: ImageFile, photograph: Photograph, content: bytes) -> dict[str, str]:
        stem = _stem(file.name)
        name = f"{stem if uses[stem.casefold()] == 1 else file.name}.png"
        row = {"image": file.name, "status": photograph.status, "reason": photograph.reason}
        if not photograph.usable:
            outputs.remove(name)  # An earlier version of the file may have had a crop.
            return row | {"crop_image": ""}
        with outputs.writing(name) as draft:
            draft.write_bytes(content)
        return row | {"status": "cropped", "crop_image": name}

    with claim_folder(out, "preprocess") as outputs:
        outputs.check(TABLE)
        outputs.check(SETTINGS)
        earlier = out / SETTINGS
        if earlier.exists() and json.loads(earlier.read_bytes() or "{}") != asdict(settings):
            outputs.keep_only(())  # Crops of two kinds must not mix.
        crops = progress(on_every_core(crop, files, len(files)), len(files), "Cropping")
        rows = [write(file, *one) for file, one in zip(files, crops, strict=True)]
        with outputs.writing(SETTINGS) as draft:
            write_json(draft, asdict(settings))
        with outputs.writing(TABLE) as draft:
            write_csv(draft, list(rows[0]), rows)
    counts = Counter(row["status"] for row in rows)
    say(
        f"{len(rows):,} images: " + ", ".join(f"{count:,} {name}" for name, count in counts.items())
    )


def _stem(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in SUFFIXES else name
