"""Manifests: tables that state each image's patient, eye and visit date."""

from collections.abc import Sequence
from functools import cache
from os import PathLike
from os.path import dirname, isdir, realpath
from pathlib import Path

from aptos.base.errors import InputError, some
from aptos.base.work import say
from aptos.data.columns import Columns, Sheet
from aptos.data.identity_columns import read_stated_identities
from aptos.data.images import ImageFile
from aptos.data.labels import Label, locate, read_image_ids
from aptos.data.spreadsheets import TableSource


def read_manifest(source: TableSource) -> list[Label]:
    """Return a label without a grade for each row."""
    sheet = Sheet(source, Columns(), "the manifest")
    locations, images = read_image_ids(sheet)
    if sheet.role("patient") is None:
        raise InputError(f"{sheet.table.path} needs a `patient` column. It has {sheet.header}.")
    identities = read_stated_identities(sheet, is_manifest=True)
    return [
        Label(image, None, location, stated.patient, stated.eye, visit_date=stated.visit_date)
        for image, location, stated in zip(images, locations, identities, strict=True)
    ]


def match_manifest(manifest: TableSource, files: Sequence[ImageFile]) -> dict[str, Label]:
    """Return the manifest's row for each file that it lists, by the file's name."""
    rows, names = read_manifest(manifest), [f"{file.branch}/{file.name}" for file in files]
    directory = files[0].folder if len({file.folder for file in files}) == 1 else None
    manifest_name = manifest if isinstance(manifest, str | PathLike) else "the manifest"
    rows_by_name: dict[str, Label] = {}
    missing: list[str] = []
    if isinstance(manifest, str | PathLike):
        rows, missing = _exclude_other_directories(rows, files, Path(manifest).parent)
    for row, index in zip(rows, locate(rows, names, directory), strict=True):
        if index is None:
            missing.append(row.image)
        elif (first := rows_by_name.setdefault(files[index].name, row)).identity != row.identity:
            raise InputError(f"{first.place} and {row.place} disagree about {row.image}.")
    if not rows_by_name:
        raise InputError(f"No row of {manifest_name} names one of these images: {some(missing, 3)}")
    if missing:
        say(f"{len(missing):,} images in {manifest_name} were not found: {some(missing, 3)}")
    if unlisted_count := len(files) - len(rows_by_name):
        say(
            f"{unlisted_count:,} images are not in {manifest_name}, so their DICOM tags and "
            "names identify them."
        )
    return rows_by_name


def _exclude_other_directories(
    rows: Sequence[Label], files: Sequence[ImageFile], manifest_directory: Path
) -> tuple[list[Label], list[str]]:
    """Return the rows that may name one of `files`, and the paths in the other rows.

    Ids are matched by their endings, so `Ann/visit/left.jpg` would match `left.jpg` in `Bob/visit`.
    Where `files` lie below the manifest, a path into another existing directory is taken literally.
    """
    root = Path(realpath(manifest_directory))
    directories = {Path(realpath(path)) for path in {file.path.parent for file in files}}
    if not all(directory.is_relative_to(root) for directory in directories):
        return list(rows), []

    @cache
    def is_excluded(name: str) -> bool:
        path = root / name
        return bool(name) and isdir(path) and Path(realpath(path)) not in directories

    kept_rows, excluded_paths = [], []
    for row in rows:
        if is_excluded(dirname(row.image.replace("\\", "/").removeprefix("./"))):
            excluded_paths.append(row.image)
        else:
            kept_rows.append(row)
    return kept_rows, excluded_paths
