"""How far changes that should not matter move a score.

python -m benchmarks.robustness RUN LABELS IMAGES
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from aptos import Grader
from aptos.base.work import in_threads
from aptos.data.sets import read_sets
from aptos.imaging.decode import decode
from benchmarks.common import header, row
from benchmarks.degrade import HARMLESS

SAMPLED = 100
FORMS = {
    "PNG": ("PNG", "RGB", {"compress_level": 1}),
    "JPEG, quality 95": ("JPEG", "RGB", {"quality": 95}),
    "CMYK JPEG, quality 95": ("JPEG", "CMYK", {"quality": 95}),
}

grader = Grader.load(sys.argv[1])
entries = read_sets(sys.argv[2:3], sys.argv[3:4]).entries


def trial(entry):
    small = decode(entry.path.read_bytes(), 300).pixels

    def gap(one, other):  # A refusal counts as the whole scale.
        scores = [grader.grade(each).row["score"] for each in (one, other)]
        return 4 if None in scores else abs(scores[0] - scores[1])

    gaps = {name: gap(small, change(small)) for name, change in HARMLESS.items()}
    with tempfile.TemporaryDirectory() as folder, Image.open(entry.path) as image:
        for name, (kind, mode, options) in FORMS.items():
            image.convert(mode).save(Path(folder, "copy"), kind, **options)
            gaps[name] = gap(entry.path, Path(folder, "copy"))
    return gaps


trials = list(in_threads(trial, entries[1 :: len(entries) // SAMPLED][:SAMPLED]))
header("change", "mean shift", "largest", "within 0.1")
for name in [*HARMLESS, *FORMS]:
    shifts = np.array([gaps[name] for gaps in trials])
    row(name, f"{shifts.mean():.3f}", f"{shifts.max():.3f}", f"{(shifts <= 0.1).mean():.0%}")
