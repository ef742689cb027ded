"""Making the tracer for the installed starter, and measuring both.

python -m benchmarks.lesions build MASKS [DEEPDRID_LABELS IMAGES]...
python -m benchmarks.lesions measure MASKS [LABELS IMAGES]...

MASKS is IDRiD's "A. Segmentation". Whatever the starter was not trained on is held out.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import average_precision_score

from aptos import Grader
from aptos.base.grades import LESIONS
from aptos.base.work import in_threads
from aptos.data.masks import crop_masks, find_masked, read_mask
from aptos.data.sets import read_sets
from aptos.imaging.preprocess import preprocess
from aptos.imaging.retina import crop_retina
from aptos.inference.frame import in_frame
from aptos.inference.lesions import FINE_SIZE, TRACER
from aptos.runs.seen import TRAINING, role_of
from benchmarks.common import header, row

HEALTHY_EYES = 120
GOOD_QUALITY = 0.9
grader = Grader.load()


def trained_on(photograph):
    return role_of(grader.runs[0].seen, photograph.fingerprint) == TRAINING


def build(masks, *sets):
    from aptos.training.small import save_small
    from aptos.training.tracer import Traced, cut_patches, train_tracer

    def read(path, masked=None):
        photograph = preprocess(path, grader.sizes)
        if not trained_on(photograph):
            return None
        crop = crop_retina(photograph.preview, photograph.retina, FINE_SIZE)
        return Traced(crop, masked and crop_masks(masked, photograph, FINE_SIZE))

    healthy = [one.path for one in read_sets(sets[::2], sets[1::2]).entries if one.grade == 0]
    eyes = [*in_threads(lambda one: read(one.photograph, one), find_masked([masks]))]
    eyes += in_threads(read, healthy[:: len(healthy) // HEALTHY_EYES + 1])
    patches = cut_patches(list(filter(None, eyes)), Grader.load(flips=1))
    save_small(train_tracer(patches), TRACER)


def pixels(masked):
    """The masks, the maps and the grader's own cells, at a quarter of the photograph's width."""
    if trained_on(photograph := preprocess(masked.photograph, grader.sizes)):
        return None
    result, size = grader.judge(photograph, ""), (photograph.width // 4, photograph.height // 4)
    cells = cv2.resize(result.findings.chances, (FINE_SIZE, FINE_SIZE))
    truth = [
        cv2.resize(read_mask(masked.files[kind]), size, interpolation=cv2.INTER_AREA) > 127
        if kind in masked.files
        else np.zeros(size[::-1], bool)
        for kind in LESIONS
    ]
    maps = [cv2.resize(result.lesions[kind], size) for kind in LESIONS]
    cells = in_frame(cells, photograph.retina, *size)
    return np.dstack(truth), (255 * np.dstack(maps)).round(), (255 * cells).round()


def shows_nothing(path):
    """None unless the eye is held out and of good quality."""
    photograph = preprocess(path, grader.sizes)
    if trained_on(photograph) or photograph.quality < GOOD_QUALITY:
        return None
    result = grader.judge(photograph, "")
    counted = any(result.row[f"{kind}_count"] for kind in LESIONS)
    return not counted, max(each.max() for each in result.lesions.values()) < 0.5


def measure(masks, *sets):
    truth, *answers = np.stack(list(filter(None, in_threads(pixels, find_masked([masks])))), 1)
    header(f"pixel AUPR, {len(truth)} photographs", *LESIONS)
    for name, maps in zip(("maps", "the cells alone"), answers, strict=True):
        scores = []
        for kind in range(len(LESIONS)):
            counts = np.bincount(
                (truth[..., kind] * 256 + maps[..., kind]).astype(int).ravel(), minlength=512
            )
            sick, level = np.divmod(np.arange(512), 256)
            scores.append(f"{average_precision_score(sick, level, sample_weight=counts):.2f}")
        row(name, *scores)
    header("healthy eyes", "images", "no lesion counted", "no pixel above 0.5")
    for labels, images in zip(sets[::2], sets[1::2], strict=True):
        paths = [one.path for one in read_sets([labels], [images]).entries if one.grade == 0]
        found = np.array(list(filter(None, in_threads(shows_nothing, paths))))
        row(Path(labels).stem, len(found), *(f"{share:.0%}" for share in found.mean(axis=0)))


if __name__ == "__main__":
    {"build": build, "measure": measure}[sys.argv[1]](*sys.argv[2:])
