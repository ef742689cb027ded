"""Signs of macular oedema: read from labels, learned, referred and judged."""

import numpy as np
import pandas as pd
import pytest

from aptos import Grader, InputError
from aptos.calibration.calibrate import calibrate
from aptos.data.labels import read_labels
from aptos.evaluation.evaluate import evaluate
from aptos.inference.aggregation import aggregate_patients
from aptos.reports.tables import describe
from aptos.runs.card import read_run
from aptos.runs.decision import Oedema
from aptos.training.train import train
from tests.helpers import STORED, tiny


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("Risk of macular edema ", ["0", "1", "2", ""]),
        ("adjudicated_dme", ["0.0", "0.0", "1.0", ""]),
        ("macular_edema", ["0", "0", "1", "NA"]),
        ("Oedema", ["no", "FALSE", "Yes", ""]),
    ],
)
def test_each_sets_column_is_read(column, cells, tmp_path):
    pd.DataFrame({"image": list("abcd"), "grade": 2, column: cells}).to_csv(
        tmp_path / "l.csv", index=False
    )
    assert [one.oedema for one in read_labels(tmp_path / "l.csv")] == [False, False, True, None]


def test_a_scale_that_is_not_known_is_not_guessed(tmp_path, capsys):
    (tmp_path / "l.csv").write_text("image,grade,dme\na,2,0\nb,2,1\nc,2,2\n")
    assert [one.oedema for one in read_labels(tmp_path / "l.csv")] == [None] * 3
    assert "row 4: the oedema column is not used" in capsys.readouterr().err


def test_a_grader_that_never_learned_it_says_nothing(grader, photos):
    table = grader.predict(photos)
    assert table.filter(regex="p_oedema|_count|_area").isna().all(axis=None)
    assert table["refer_for"].tolist() == np.where(table["refer"], "retinopathy", "").tolist()


def test_it_is_referred_at_any_grade_and_the_patient_too():
    decision = read_run(STORED).decision
    decision = type(decision)(**vars(decision) | {"oedema": Oedema(1, 0, 0.5)})
    rows = [decision.judge(score, logit) for score in (0, 4) for logit in (-3, 3)]
    assert [row["refer_for"] for row in rows] == [
        "",
        "oedema",
        "retinopathy",
        "retinopathy; oedema",
    ]
    assert [row["refer"] for row in rows] == [False, True, True, True]
    eyes = [
        row
        | {"image": "a", "patient": "1", "eye": "left", "seen_in": "", "target_sensitivity": 0.9}
        for row in rows[:2]
    ]
    (patient,) = aggregate_patients(eyes)
    assert (patient["grade"], patient["refer"], patient["refer_for"]) == (0, True, "oedema")


def test_referral_is_judged_against_the_matching_definition(tmp_path):
    labels = pd.DataFrame(
        {"image": list("abcde"), "grade": [0, 1, 1, 2, 3], "oedema": [0, 1, 1, 0, 1]}
    )
    causes = ["", "oedema", "", "retinopathy", "retinopathy; oedema"]
    plain = pd.DataFrame({"image": list("abcde"), "grade": [0, 0, 1, 2, 2]})
    full = plain.assign(
        p_oedema=[0.1, 0.9, 0.2, 0.3, 0.8], refer=list(map(bool, causes)), refer_for=causes
    )
    tables = {"with": labels, "without": labels[["image", "grade"]], "plain": plain, "full": full}
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)

    def judged(predictions, truth, **more):
        return evaluate(tmp_path / f"{predictions}.csv", tmp_path / f"{truth}.csv", **more)

    both = judged("full", "with", compare=tmp_path / "plain.csv")
    assert both.summary["referable"]["sensitivity"] == 3 / 4
    assert both.summary["oedema"]["sensitivity"] == pytest.approx(2 / 3)
    assert both.summary["oedema"]["auc"] == pytest.approx(5 / 6)
    assert both.summary["comparison"]["difference"]["referable"]["sensitivity"] == 0
    assert "count as referable at any grade" in describe(both)
    for pair in (("full", "without"), ("plain", "with")):
        summary = judged(*pair).summary
        assert summary["referable"]["sensitivity"] == summary["referable"]["specificity"] == 1
        assert summary["oedema"] is None


def test_two_rows_that_disagree_are_named(tmp_path):
    (tmp_path / "l.csv").write_text("image,grade,dme\na,2,0\na,2,1\n")
    (tmp_path / "p.csv").write_text("image,grade\na,2\n")
    with pytest.raises(InputError, match="differ on the oedema"):
        evaluate(tmp_path / "p.csv", tmp_path / "l.csv")


def test_it_is_learned_beside_a_set_without_it_and_survives_calibration(labels, images, tmp_path):
    table = pd.read_csv(labels)
    table[:100].assign(dme=(table["diagnosis"] >= 2) * 1).to_csv(tmp_path / "a.csv", index=False)
    table[100:].to_csv(tmp_path / "b.csv", index=False)
    summary = train(
        [tmp_path / "a.csv", tmp_path / "b.csv"], images, tmp_path / "run", tiny()
    ).summary
    assert summary["oedema"]["auc"] > 0.8
    assert summary["oedema"]["n"] < summary["n"]
    test_labels, test_images = labels.with_name("test_labels.csv"), images.with_name("test_images")
    kept = calibrate(test_labels, test_images, models=tmp_path / "run", out=tmp_path / "kept").run
    assert kept.decision.oedema == read_run(tmp_path / "run").decision.oedema
    truth = pd.read_csv(test_labels).eval("dme = diagnosis >= 3")
    truth.to_csv(tmp_path / "c.csv", index=False)
    fitted = calibrate(
        tmp_path / "c.csv", test_images, models=[tmp_path / "run", STORED], out=tmp_path / "new"
    )
    assert fitted.run.decision.oedema != kept.decision.oedema
    chances = Grader.load(tmp_path / "new").predict(test_images)["p_oedema"]
    assert chances.mean() == pytest.approx(truth["dme"].mean(), abs=0.1)
