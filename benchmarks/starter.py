"""The steps of `make starter` that are not aptos commands.

python -m benchmarks.starter halves OUT APTOS_LABELS APTOS_IMAGES ODIR_LABELS ODIR_IMAGES
python -m benchmarks.starter shrink TRAINED SMALL
python -m benchmarks.starter install SMALL CALIBRATED
python -m benchmarks.starter measure OUT [LABELS IMAGES]...    # APTOS, ODIR, IDRiD, DeepDRiD
"""

import sys
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from aptos import Grader
from aptos.base.files import copy_file, digest_file, write_csv
from aptos.base.work import in_threads
from aptos.data.name_parsing import parse_name
from aptos.data.sets import read_sets
from aptos.evaluation.cases import Cases
from aptos.evaluation.summary import summarise
from aptos.evaluation.thresholds import fit_thresholds
from aptos.imaging.cache import CropCache
from aptos.imaging.normalize import normalize
from aptos.imaging.preprocess import preprocess
from aptos.imaging.shipped import STARTER
from aptos.reports.tables import BRIEF, figure
from aptos.runs.card import read_run
from aptos.runs.folder import RunFolder
from aptos.runs.scores import read_scores, read_text_table
from aptos.runs.seen import VALIDATION, role_of
from benchmarks.common import header, row


def halves(out, *sets):
    """Labels for tuning and for reporting. Copies in APTOS and patients in ODIR keep together."""
    sides = {
        "aptos": lambda entry: int(digest_file(entry.path), 16) % 2,
        "odir": lambda entry: int(parse_name(entry.name).patient) // 2 % 2,
    }
    for (name, side), labels, images in zip(sides.items(), sets[::2], sets[1::2], strict=True):
        rows = ([], [])
        for entry in read_sets([labels], [images]).entries:
            rows[side(entry)].append({"image": entry.name, "grade": entry.grade})
        for half, of_half in zip(("tuning", "reported"), rows, strict=True):
            write_csv(Path(out, f"{name}-{half}.csv"), ("image", "grade"), of_half)


def shrink(trained, small):
    """A copy that grades in 8 bits. Only images that it was trained on set the ranges."""
    from aptos.training.quantize import quantize

    run, folder = read_run(trained), RunFolder(Path(small))
    ((ensemble,), (model,)) = run.ensembles, run.models()
    crop, split = ensemble.preprocessing, read_text_table(run.folder.split)
    sample = split[split["used_for"] == "training"].groupby("grade").sample(5, random_state=0)
    images = [
        normalize(CropCache(crop.size).read(one), crop.normalization) for one in sample["sha256"]
    ]
    model = model.copied_to(folder, model.name)
    path = folder.onnx(model.name)
    path.write_bytes(quantize(path.read_bytes(), images))
    model = replace(model, onnx_sha256=digest_file(path), int8=True)
    copy_file(run.folder.seen, folder.seen)
    copy_file(run.folder.looks, folder.looks)
    replace(run, folder=folder, ensembles=(replace(ensemble, models=(model,)),)).write_card()


def install(trained, calibrated):
    """The weights and the decision. Nothing that describes an image of APTOS or ODIR goes along."""
    trained, calibrated, folder = read_run(trained), read_run(calibrated), RunFolder(STARTER)
    for model in trained.models():
        model.copied_to(folder, model.name)
    copy_file(trained.folder.seen, folder.seen)
    copy_file(trained.folder.looks, folder.looks)
    # The two sets shift the scores differently, and a new camera is as likely to be like either.
    table = read_scores(calibrated.folder).dropna(subset="score")
    sets = table.groupby(table["image"].str.split("/").str[0])
    each = [fit_thresholds(rows["truth"].to_numpy(), rows["score"].to_numpy()) for _, rows in sets]
    decision = replace(calibrated.decision, thresholds=np.mean(each, axis=0).round(4).tolist())
    replace(trained, folder=folder, decision=decision).write_card()


def measure_all(output_directory, *sets):
    """The installed starter on APTOS and ODIR, and on what it held out of IDRiD and DeepDRiD."""
    grader = Grader.load()

    def is_held_out(entry):
        return role_of(grader.runs[0].seen, preprocess(entry.path, []).fingerprint) == VALIDATION

    header(
        "images",
        "graded",
        "kappa",
        *BRIEF,
        "both, with retakes as referrals",
        "kappa by eye",
        "oedema AUC",
    )
    parts = {"APTOS": sets[:2], "ODIR": sets[2:4], "IDRiD": sets[4:6], "DeepDRiD": sets[6:]}
    for name, part in parts.items():
        entries = read_sets(part[::2], part[1::2]).entries
        if name in ("IDRiD", "DeepDRiD"):
            entries = list(compress(entries, in_threads(is_held_out, entries)))
        table = grader.predict([entry.path for entry in entries])
        table = table.assign(
            truth=[one.grade for one in entries],
            eye=[one.label.eye or eye for one, eye in zip(entries, table["eye"], strict=True)],
            oedema_truth=np.array([one.label.oedema_number for one in entries], float),
            group=table["patient"].where(table["patient"] != "", table["sha256"]),
        )
        table.to_csv(Path(output_directory, f"{name}-measured.csv"), index=False)
        found = summarise(Cases(table.assign(seen_in="", camera=""), [], [], 0), {})
        everyone = found["referable_with_not_graded"]
        row(
            name,
            f"{found['n']:,} of {len(table):,}",
            figure(found, "kappa"),
            *(figure(found["referable"], key) for key in BRIEF),
            ", ".join(figure(everyone, key) for key in BRIEF[1:]),
            figure(found["eyes"], "kappa") if found["eyes"] else "",
            figure(found["oedema"], "auc") if found["oedema"] else "",
        )


if __name__ == "__main__":
    {"halves": halves, "shrink": shrink, "install": install, "measure": measure_all}[sys.argv[1]](
        *sys.argv[2:]
    )
