import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aptos import InputError
from aptos.base.files import digest_file
from aptos.data.columns import Columns
from aptos.evaluation.evaluate import evaluate
from aptos.evaluation.ground_truth import read_ground_truth
from aptos.evaluation.league import league
from aptos.evaluation.loading import load_cases
from aptos.imaging.companion import MONOCHROME_REASON
from aptos.inference.aggregation import aggregate_eyes, aggregate_patients
from aptos.inference.predictions import COLUMNS, MAY_SHOW_DISEASE, from_frame
from aptos.reports.report import publish
from tests.helpers import STORED, cli
from tests.test_evaluation import made_up, sklearn_kappa

AGGREGATORS = {"eye": aggregate_eyes, "patient": aggregate_patients}


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Write predictions.csv, with a user's column `my_grade`, and labels.csv."""
    monkeypatch.chdir(tmp_path)
    table = made_up()
    table.rename(columns={"truth": "my_grade"}).to_csv("predictions.csv", index=False)
    table[["image"]].assign(grade=table["truth"]).to_csv("labels.csv", index=False)
    return table


@pytest.mark.parametrize("options", [[], ["--table", "csv"], ["--grade-column", "grade"]])
def test_evaluate_command_refuses_swapped_arguments(options, table):
    result = cli("evaluate", "labels.csv", "predictions.csv", *options, status=2)
    assert "arguments are swapped" in result.stderr
    assert not result.stdout


def test_evaluate_refuses_swapped_arguments_of_another_model(table, photos):
    with pytest.raises(InputError, match="swapped"):
        evaluate("labels.csv", table[["image", "grade", "score"]])
    with pytest.raises(InputError, match="PREDICTIONS LABELS"):
        evaluate(photos, "predictions.csv")


def test_evaluate_accepts_labels_with_unrelated_score_column(table):
    labels = table[["image"]].assign(grade=table["truth"], score=np.linspace(0, 1, len(table)))
    assert evaluate(table[["image", "grade"]], labels).summary["n"] == len(table)


def test_evaluate_refuses_predictions_as_labels_unless_column_is_named(table):
    with pytest.raises(InputError, match=r"table of predictions.*--grade-column"):
        evaluate("predictions.csv", "predictions.csv")
    with pytest.raises(InputError, match="table of predictions"):
        evaluate("predictions.csv", "labels.csv", columns=Columns(corrections=["predictions.csv"]))
    expected = pytest.approx(sklearn_kappa(table["truth"], table["grade"]))
    result = cli("evaluate", *["predictions.csv"] * 2, "--grade-column", "my_grade", "--json")
    assert json.loads(result.stdout)["kappa"] == expected
    assert evaluate(table, table, columns=Columns(grade="truth")).summary["kappa"] == expected


def test_evaluate_accepts_own_column_that_agrees_with_every_grade(table):
    table.assign(truth=table["grade"], seen_in="").to_csv("p.csv", index=False)
    assert evaluate("p.csv", "p.csv", columns=Columns(grade="truth")).summary["kappa"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--table", "text", "--images", "."], "--images cannot be used with --table"),
        (["predictions.csv", "labels.csv", "--model", STORED], "--model cannot be used"),
        (["--images", ".", "--figures", "plots"], "needs --report"),
        (["--model", STORED], "needs --report or --figures"),
        (["--table", "csv", "--json"], "two output formats"),
        (["--corrections-column", "mine"], "needs --corrections"),
    ],
)
def test_evaluate_command_refuses_option_that_would_have_no_effect(options, message, table):
    assert message in cli("evaluate", "predictions.csv", "labels.csv", *options, status=2).stderr


def test_evaluate_refuses_column_and_name_options_that_cannot_apply(table, tmp_path):
    with pytest.raises(InputError, match="no column 'mine' for --grade-column"):
        evaluate("predictions.csv", tmp_path, columns=Columns(grade="mine"))
    patients = pd.DataFrame({"patient": ["1", "2"], "grade": [0, 3]})
    with pytest.raises(InputError, match="--name-pattern needs"):
        evaluate(patients, patients.copy(), columns=Columns(name_pattern="{patient}_*"))


def test_evaluate_applies_prediction_column_to_compared_file_that_has_it(table):
    both = table[["image"]].assign(grade=table["truth"], pred=table["grade"])
    summary = evaluate(both, "labels.csv", compare=[both, table], prediction_column="pred").summary
    assert [each["other_kappa"] for each in summary["comparisons"]] == [summary["kappa"]] * 2


def test_report_shows_worst_photograph_of_patient(photos, tmp_path):
    predictions = pd.DataFrame({"image": ["0.jpg", "1.jpg", "2.jpg"], "grade": [0, 0, 2]})
    predictions["sha256"] = [digest_file(photos / name) for name in predictions["image"]]
    labels = predictions[["image"]].assign(grade=[0, 3, 2], patient=["a", "a", "b"])
    publish(evaluate(predictions, labels, level="patient"), tmp_path / "r.html", images=photos)
    page = (tmp_path / "r.html").read_text()
    assert "a (1.jpg)" in page
    assert page.count("data:image/jpeg") == 1


def test_league_applies_correction_only_to_its_own_set(tmp_path):
    def create_pair(hash_prefix):
        predictions = pd.DataFrame({"image": ["1.png", "2.png"], "grade": [3, 1]})
        labels = predictions.assign(grade=[0, 1])
        return predictions.assign(sha256=[hash_prefix * 63 + digit for digit in "12"]), labels

    north, south, path = create_pair("a"), create_pair("b"), tmp_path / "corrections.csv"
    path.write_text(f"image,grade,reviewed_sha256\n1.png,3,{'b' * 63}1\n")
    entries = league([north, south, south], Columns(corrections=[path]))
    assert [entry["accuracy"] for entry in entries] == [0.5, 1, 1]
    path.write_text("image,grade\n1.png,3\n")
    with pytest.raises(InputError, match="could be any of"):
        league([north, south], Columns(corrections=[path]))


def test_evaluate_resolves_ambiguous_names_only_with_name_pattern():
    names = [
        f"CR2_{eye}_{patient}.jpg" for patient in (10432, 10433, 10434) for eye in ("OD", "OS")
    ]
    predictions = pd.DataFrame({"image": names, "grade": [0, 3, 0, 0, 1, 2]})
    labels = predictions.assign(grade=[2, 2, 0, 1, 0, 0])
    columns = Columns(name_pattern="*_{eye}_{patient}")
    cases = evaluate(predictions, labels, columns=columns, level="patient").cases
    assert cases.table["truth"].to_dict() == {"10432": 2, "10433": 1, "10434": 0}
    assert evaluate(predictions, labels).cases.table["patient"].ne("CR2").all()


@pytest.fixture
def visits():
    """Patient 7 is healthy in 2021 and diseased in 2025. Patient 8 came once."""
    return pd.DataFrame(
        {"image": list("abc"), "patient": list("778"), "eye": "left", "grade": [0, 3, 1]}
    ).assign(visit_date=["2021-03-04", "2025-06-07", "2025-06-07"])


def test_evaluate_counts_each_visit_and_resamples_patients(visits):
    by_image = visits[["image"]].assign(grade=[2, 4, 0])
    by_visit = visits[["patient", "visit_date"]].assign(grade=[2, 4, 0])
    for labels in (by_image, by_visit):
        result = evaluate(visits, labels, level="patient")
        assert result.cases.table["truth"].to_dict() == {
            "7/2021-03-04": 2,
            "7/2025-06-07": 4,
            "8": 0,
        }
        assert result.summary["referable"]["sensitivity"] == 0.5
        assert result.summary["groups"] == 2


def test_evaluate_matches_undated_label_only_to_single_visit(visits):
    result = evaluate(visits, pd.DataFrame({"patient": ["7", "8"], "grade": [3, 0]}))
    assert result.cases.table["truth"].to_dict() == {"8": 0}
    assert any("several visits" in warning for warning in result.heard)


RESULTS = [
    {"status": "graded", "grade": 0, "refer": False, "refer_for": ""},
    {"status": "graded", "grade": 3, "refer": True, "refer_for": "retinopathy"},
    *(
        {"status": status, "reason": reason, "refer": True, "refer_for": "retake"}
        for status, reason in [
            ("ungradable", "too dark"),
            ("ungradable", f"too dark; {MAY_SHOW_DISEASE}"),
            ("ungradable", MONOCHROME_REASON),
            ("unreadable", "the file is empty"),
        ]
    ),
]
IDENTITIES = st.fixed_dictionaries(
    {
        "patient": st.sampled_from(["7", "8", ""]),
        "eye": st.sampled_from(["left", "right", ""]),
        "visit_date": st.sampled_from(["2021-03-04", "2025-06-07"]),
    }
)


@settings(max_examples=30)
@given(st.lists(st.tuples(IDENTITIES, st.sampled_from(RESULTS)), max_size=14))
@pytest.mark.parametrize("level", AGGREGATORS)
def test_evaluation_units_agree_with_eye_and_patient_tables(level, rows):
    first = {"patient": "7", "eye": "left", "visit_date": "2021-03-04"}, RESULTS[0]
    predictions = pd.DataFrame([identity | result for identity, result in [first, *rows]])
    predictions["image"] = [f"image{index}.png" for index in predictions.index]
    labels = predictions[["image"]].assign(grade=2)
    expected = AGGREGATORS[level](from_frame(predictions.reindex(columns=list(COLUMNS))))
    truth = read_ground_truth(labels, predictions, Columns(), None)
    (cases,) = load_cases([(predictions, truth)], Columns(), None, level, None)

    def list_results(units):
        return sorted(units[["patient", "visit_date", "grade", "refer"]].fillna(-1).values.tolist())

    assert list_results(cases.table) == list_results(pd.DataFrame(expected))


@pytest.mark.parametrize("has_visit_dates", [True, False])
def test_evaluation_by_eye_supersedes_a_retake_only_in_a_table_with_visit_dates(has_visit_dates):
    identity = {"patient": "7", "eye": "left"} | ({"visit_date": ""} if has_visit_dates else {})
    predictions = pd.DataFrame([identity | RESULTS[0], identity | RESULTS[2]])
    predictions["image"] = ["first.png", "second.png"]
    truth = read_ground_truth(predictions[["image"]].assign(grade=2), predictions, Columns(), None)
    (cases,) = load_cases([(predictions, truth)], Columns(), None, "eye", None)
    assert cases.table["refer"].tolist() == [not has_visit_dates]
