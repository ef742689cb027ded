"""Convert the publishers' layouts that `aptos train` cannot read directly.

python -m tools.starter.labels DATA_DIRECTORY OUTPUT_DIRECTORY

Writes `sustech.csv` and `paraguay.csv`, and links the images that have a finding but no grade into
`retinopathy/` and `no_retinopathy/`, for `partial_labels`. DATA_DIRECTORY holds each set as it is
published: `sustech/`, `paraguay/images/`, `bangladesh/`, `rfmid2/` and `hrf/images/`.
"""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from aptos.base.files import digest_file
from aptos.data.images import find_images

SUSTECH_GRADE_COLUMN = "DR_grade(International_Clinical_DR_Severity_Scale)"
# By the first character of the class directory. Class 5 is "very severe", and 7 "advanced".
PARAGUAY_GRADES = {"1": 0, "2": 1, "3": 2, "4": 3, "5": 3, "6": 4, "7": 4}
# Diseases that bleed are omitted from the negatives, so that the model still refers them.
BANGLADESH_FINDINGS = {
    "Diabetic Retinopathy": True,
    "Healthy": False,
    "Glaucoma": False,
    "Myopia": False,
    "Central Serous Chorioretinopathy [Color Fundus]": False,
}
RFMID_NEGATIVE_FINDINGS = {
    *("WNL", "ARMD", "CB", "CF", "CRS", "CSC", "CSR", "DN", "ERM", "MHL", "MS"),
    *("MYA", "ODC", "ODP", "OPDM", "RP", "RPEC", "TD", "TSLN"),
}
# An image, and whether it shows retinopathy.
Finding = tuple[Path, bool]


def read_sustech_grades(directory: Path) -> pd.DataFrame:
    """Class 5 means laser scars, and the publisher's second file regrades those images."""
    original, regraded = (
        pd.read_csv(directory / name, index_col=0)[SUSTECH_GRADE_COLUMN]
        for name in ("drLabels.csv", "c5_DR_reclassified.csv")
    )
    original.update(regraded)
    return pd.DataFrame({"image": original.index, "grade": original.to_numpy()})


def read_paraguay_grades(directory: Path) -> pd.DataFrame:
    files = find_images([directory])
    rows = [(file.name, PARAGUAY_GRADES[file.path.parent.name[0]]) for file in files]
    return pd.DataFrame(rows, columns=["image", "grade"])


def iter_bangladesh_findings(directory: Path) -> Iterator[Finding]:
    """Keep half of the negatives, by content hash, so that this camera's classes are balanced."""
    for name, has_retinopathy in BANGLADESH_FINDINGS.items():
        for file in find_images([directory / name]):
            if has_retinopathy or int(digest_file(file.path), 16) % 2 == 0:
                yield file.path, has_retinopathy


def iter_rfmid_findings(directory: Path) -> Iterator[Finding]:
    for table_path in sorted(directory.glob("*/*_labels.csv")):
        paths = {file.path.stem: file.path for file in find_images([table_path.parent])}
        table = pd.read_csv(table_path, encoding="latin-1", index_col="ID")
        for image_id, row in table.iterrows():
            findings, path = set(row.index[row == 1]), paths.get(str(image_id))
            if path and findings and ("DR" in findings or findings <= RFMID_NEGATIVE_FINDINGS):
                yield path, "DR" in findings


def iter_hrf_findings(directory: Path) -> Iterator[Finding]:
    return ((file.path, file.path.stem.endswith("_dr")) for file in find_images([directory]))


def link_findings(findings: dict[str, Iterator[Finding]], output_directory: Path) -> None:
    """Link each distinct image once, and omit an image that is filed under both answers."""
    copies = defaultdict(list)
    for set_name, set_findings in findings.items():
        for path, has_retinopathy in set_findings:
            copies[digest_file(path)].append((set_name, path, has_retinopathy))
    for name in ("retinopathy", "no_retinopathy"):
        shutil.rmtree(output_directory / name, ignore_errors=True)
    for sha256, ((set_name, path, has_retinopathy), *others) in copies.items():
        if all(answer == has_retinopathy for _, _, answer in others):
            name = "retinopathy" if has_retinopathy else "no_retinopathy"
            link = output_directory / name / set_name / f"{sha256[:16]}{path.suffix}"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path.resolve())


def write_labels(data_directory: Path, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    grades = {
        "sustech": read_sustech_grades(data_directory / "sustech"),
        "paraguay": read_paraguay_grades(data_directory / "paraguay" / "images"),
    }
    for name, table in grades.items():
        table.to_csv(output_directory / f"{name}.csv", index=False)
    findings = {
        "bangladesh": iter_bangladesh_findings(data_directory / "bangladesh"),
        "rfmid2": iter_rfmid_findings(data_directory / "rfmid2"),
        "hrf": iter_hrf_findings(data_directory / "hrf" / "images"),
    }
    link_findings(findings, output_directory)


if __name__ == "__main__":
    write_labels(*map(Path, sys.argv[1:]))
