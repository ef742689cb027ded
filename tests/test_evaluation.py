import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics
from sklearn.calibration import calibration_curve

from aptos import InputError
from aptos.evaluation.evaluate import evaluate
from aptos.evaluation.metrics import kappa
from aptos.evaluation.thresholds import HeldOut, cross_fit, fit_decision
from aptos.reports.report import publish
from aptos.reports.tables import describe
from tests.helpers import STORED, cli, real


def made_up(count=300, grades=range(5), seed=0, error=0.7):
    random = np.random.default_rng(seed)
    truth = random.choice(grades, count)
    score = truth + random.normal(0, error, count)
    table = pd.DataFrame(
        {"image": [f"{row}.png" for row in range(count)], "truth": truth, "score": score}
    )
    return table.assign(
        grade=score.round().clip(0, 4).astype(int), p_referable=1 / (1 + np.exp(4.5 - 3 * score))
    )


def run(tmp_path, table, columns=("image", "grade", "score", "p_referable"), keep=(), **options):
    table[list(columns)].to_csv(tmp_path / "predictions.csv", index=False)
    table[["image", "truth", *keep]].rename(columns={"truth": "diagnosis"}).to_csv(
        tmp_path / "labels.csv", index=False
    )
    return evaluate(tmp_path / "predictions.csv", tmp_path / "labels.csv", **options)


def held_out(truth, scores):
    return HeldOut(np.array(truth), np.array(scores)[:, None], np.arange(len(truth)))


def sklearn_kappa(truth, grades):
    with warnings.catch_warnings(action="ignore"):
        return metrics.cohen_kappa_score(truth, grades, labels=range(5), weights="quadratic")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_kappa_is_scikit_learns(pairs):
    truth, grades = np.transpose(pairs)
    assert kappa(truth, grades) == pytest.approx(sklearn_kappa(truth, grades), nan_ok=True)


@pytest.mark.parametrize("grades", [range(5), [0, 2, 4]])
def test_every_figure_is_scikit_learns(grades, tmp_path):
    table = made_up(grades=grades)
    found, truth, called = run(tmp_path, table).summary, table["truth"], table["grade"]
    assert found["kappa"] == pytest.approx(sklearn_kappa(truth, called))
    assert found["kappa_diseased"] == pytest.approx(
        sklearn_kappa(truth[truth > 0], called[truth > 0])
    )
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(truth, called))
    assert found["confusion"] == metrics.confusion_matrix(truth, called, labels=range(5)).tolist()
    for key, function in (("recall", metrics.recall_score), ("precision", metrics.precision_score)):
        expected = function(truth, called, labels=range(5), average=None, zero_division=np.nan)
        assert np.array(
            [each[key] for each in found["per_grade"].values()], float
        ) == pytest.approx(expected, nan_ok=True)
    for name, lowest in (("any", 1), ("referable", 2), ("vision_threatening", 3)):
        sick, flagged = truth >= lowest, called >= lowest
        assert [
            found[name][key] for key in ("auc", "sensitivity", "specificity", "ppv", "npv")
        ] == pytest.approx(
            [
                metrics.roc_auc_score(sick, table["score"]),
                metrics.recall_score(sick, flagged),
                metrics.recall_score(~sick, ~flagged),
                metrics.precision_score(sick, flagged),
                metrics.precision_score(~sick, ~flagged),
            ]
        )
    observed, _ = calibration_curve(truth >= 2, table["p_referable"], n_bins=10, strategy="uniform")
    assert [each["observed"] for each in found["calibration"]["bins"]] == pytest.approx(observed)
    assert found["calibration"]["brier"] == pytest.approx(
        metrics.brier_score_loss(truth >= 2, table["p_referable"])
    )


def test_image_and_grade_are_enough(tmp_path):
    table = made_up()
    found = run(tmp_path, table, ["image", "grade"]).summary
    assert found["referable"]["auc"] == pytest.approx(
        metrics.roc_auc_score(table["truth"] >= 2, table["grade"])
    )
    assert found["kappa_interval"][0] < found["kappa"] < found["kappa_interval"][1]


def test_copies_of_a_patient_do_not_narrow_the_interval(tmp_path):
    once = made_up(100).assign(patient_id=range(100))
    four = pd.concat([once] * 4).assign(image=[f"{row}.png" for row in range(400)])
    alone, grouped, naive = (
        np.ptp(run(tmp_path, table, keep=keep).summary["kappa_interval"])
        for table, keep in ((once, []), (four, ["patient_id"]), (four, []))
    )
    assert grouped == pytest.approx(alone, rel=0.15)
    assert naive == pytest.approx(alone / 2, rel=0.2)


def test_a_comparison_is_paired(tmp_path):
    table = made_up()
    worse = table.assign(grade=table["grade"].where(table.index >= 12, 4 - table["truth"]))
    worse[["image", "grade"]][::-1].to_csv(tmp_path / "other.csv", index=False)
    found = run(tmp_path, table, compare=tmp_path / "other.csv").summary["comparison"]
    assert found["difference"]["kappa"] == pytest.approx(
        found["kappa"] - sklearn_kappa(table["truth"], worse["grade"])
    )
    assert found["difference"]["kappa_interval"][0] > 0
    same = run(tmp_path, table, compare=tmp_path / "predictions.csv").summary["comparison"]
    assert same["difference"]["kappa_interval"] == [0, 0]


def test_results_by_a_label_column(tmp_path):
    table = made_up().assign(Site=["north", "south"] * 150)
    found = run(tmp_path, table, keep=["Site"], by=["site"]).summary["by"]["site"]
    assert found["north"]["kappa"] == pytest.approx(
        sklearn_kappa(table["truth"][::2], table["grade"][::2])
    )


def test_what_was_left_out_is_counted(tmp_path):
    (tmp_path / "p.csv").write_text(
        "image,status,grade\na,graded,0\nb,graded,2\nc,ungradable,0\nd,graded,1\ne,graded,1\n"
    )
    (tmp_path / "l.csv").write_text("image,grade\na,0\nb,2\nc,4\ne,\nf,1\n")
    found = json.loads(cli("evaluate", tmp_path / "p.csv", tmp_path / "l.csv", "--json").stdout)
    keys = ("n", "not_graded", "without_label", "without_prediction", "labelled_ungradable")
    assert [found[key] for key in keys] == [2, 1, 1, 1, 1]
    assert found["vision_threatening"]["auc"] is None


def test_nothing_graded_gives_counts_and_no_figures(tmp_path):
    (tmp_path / "p.csv").write_text("image,status,grade,score\na,unreadable,,\n")
    (tmp_path / "l.csv").write_text("image,grade\na,0\n")
    arguments = [tmp_path / "p.csv", tmp_path / "l.csv", "--json", "--report", tmp_path / "r.html"]
    found = json.loads(cli("evaluate", *arguments).stdout)
    assert (found["n"], found["not_graded"], found["kappa"]) == (0, 1, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,grade,score\na,1,nan\n", "row 2: the score"),
        ("image,grade\nz,1\n", "No prediction matches"),
        ("image,score\na,1\n", "`grade` column"),
        ("id_code,diagnosis,prediction\na,0,3\n", "could be in .'prediction'."),
    ],
)
def test_bad_predictions_are_named(text, message, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    (tmp_path / "l.csv").write_text("image,grade\na,0\n")
    with pytest.raises(InputError, match=message):
        evaluate(tmp_path / "p.csv", tmp_path / "l.csv")


@pytest.mark.parametrize("grades", [[2, 3, 4, 4], [0, 0, 1, 1], [3, 3, 3, 3]])
def test_a_report_is_written_when_grades_are_absent(grades, tmp_path):
    table = pd.DataFrame({"image": list("abcd"), "grade": grades, "p_referable": 0.5})
    table.assign(score=table["grade"] + 0.1).to_csv(tmp_path / "p.csv", index=False)
    table[["image", "grade"]].to_csv(tmp_path / "l.csv", index=False)
    evaluation = evaluate(tmp_path / "p.csv", tmp_path / "l.csv")
    publish(evaluation, tmp_path / "report.html", None, None, None)
    assert (tmp_path / "report.html").read_text().count("<img") >= 3
    assert "1.000 to 1.000" not in describe(evaluation)


def test_labels_of_a_single_grade_get_a_message(tmp_path, capsys):
    (tmp_path / "p.csv").write_text("image,grade\na,0\nb,2\n")
    (tmp_path / "l.csv").write_text("image,grade\na,0\nb,0\n")
    assert evaluate(tmp_path / "p.csv", tmp_path / "l.csv").summary["accuracy"] == 0.5
    assert "row 2 on is grade 0" in capsys.readouterr().err


def test_training_images_are_recognised_by_content_and_said_first(photos, tmp_path):
    for index, path in enumerate(sorted(real("train_images").iterdir())[:3]):
        Image.open(path).resize((450, 300)).save(photos / f"renamed{index}.png")
    cli("predict", photos, "--model", STORED, "--out", tmp_path / "p.csv")
    table = pd.read_csv(tmp_path / "p.csv")
    table[["image"]].assign(grade=[0, 1, 2] * 3).to_csv(tmp_path / "l.csv", index=False)
    evaluation = evaluate(tmp_path / "p.csv", tmp_path / "l.csv")
    seen = evaluation.summary["seen"]
    assert (seen["training"] + seen["validation"], seen["without"]["n"]) == (3, 6)
    assert seen["without"]["kappa"] == pytest.approx(
        sklearn_kappa([0, 1, 2] * 2, table["grade"][:6])
    )
    assert describe(evaluation).startswith("Of these images")


def test_a_decision_fitted_on_shrunken_scores_carries_to_new_ones():
    fitted, new = made_up(3000), made_up(3000, seed=1)
    decision = fit_decision(held_out(fitted["truth"], fitted["score"] * 0.7), np.ones(1), 0.95)
    judged = pd.DataFrame(decision.judge(score) for score in new["score"] * 0.7)
    assert (
        kappa(new["truth"], judged["grade"])
        > kappa(new["truth"], (new["score"] * 0.7).round().clip(0, 4)) + 0.03
    )
    assert judged["refer"][new["truth"] >= 2].mean() == pytest.approx(0.95, abs=0.015)
    assert judged["p_referable"].mean() == pytest.approx((new["truth"] >= 2).mean(), abs=0.02)
    assert judged["refer"][judged["grade"] >= 2].all()


def test_no_image_helps_to_set_its_own_threshold():
    table, parts = made_up(), np.arange(300) % 5
    truth, scores = table["truth"].to_numpy(), table["score"].to_numpy()
    before, after = (
        cross_fit(held_out(each, scores), parts, 0.95)
        for each in (truth, np.where(parts == 0, 4 - truth, truth))
    )
    assert before[::5] == after[::5]
    assert before[1::5] != after[1::5]


def test_the_auc_does_not_depend_on_which_calibration_gave_each_probability(tmp_path):
    table = made_up()
    table["p_referable"] = table["p_referable"] / 10 + 0.9 * (table.index % 2)
    assert run(tmp_path, table).summary["referable"]["auc"] == pytest.approx(
        metrics.roc_auc_score(table["truth"] >= 2, table["score"])
    )


@pytest.mark.parametrize("column", ["prediction", "Predicted grade", "resnet", "label"])
def test_the_truth_is_never_scored_against_itself(column, tmp_path):
    table = made_up().rename(columns={"grade": column, "truth": "grade"})
    table[["image", "grade", column]].to_csv(tmp_path / "both.csv", index=False)
    table[["image", "grade"]].to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(InputError, match="--prediction-column"):
        evaluate(tmp_path / "both.csv", tmp_path / "labels.csv")
    with pytest.raises(InputError, match="against themselves"):
        evaluate(tmp_path / "labels.csv", tmp_path / "labels.csv")
    both = [tmp_path / "both.csv"] * 2
    done = cli(
        "evaluate", *both, "--prediction-column", column, "--grade-column", "grade", "--json"
    )
    assert json.loads(done.stdout)["kappa"] == pytest.approx(
        sklearn_kappa(table["grade"], table[column])
    )


@pytest.mark.parametrize("ids", [("train/a.jpg", "test/a.jpg"), ("a.jpg", "a.png"), ("7", "007")])
def test_two_images_never_share_one_prediction(ids, tmp_path):
    (tmp_path / "p.csv").write_text("image,grade\na.jpg,1\n007.jpg,1\n")
    (tmp_path / "l.csv").write_text("image,grade\n{},1\n{},1\n".format(*ids))
    with pytest.raises(InputError, match="both match"):
        evaluate(tmp_path / "p.csv", tmp_path / "l.csv")


def test_each_repeated_comparison_is_made_and_no_other_input_is_dropped(tmp_path):
    table = made_up()
    run(tmp_path, table)
    others = {"same.csv": table["grade"], "reversed.csv": 4 - table["grade"]}
    for name, grades in others.items():
        table[["image"]].assign(grade=grades).to_csv(tmp_path / name, index=False)
    arguments = ["evaluate", tmp_path / "predictions.csv", tmp_path / "labels.csv"]
    options = [part for name in others for part in ("--compare", tmp_path / name)]
    found = json.loads(cli(*arguments, *options, "--json").stdout)
    assert {Path(each["file"]).name: each["other_kappa"] for each in found["comparisons"]} == {
        name: pytest.approx(sklearn_kappa(table["truth"], grades))
        for name, grades in others.items()
    }
    assert "once" in cli(*arguments, "--images", "a", "--images", "b", status=2).stderr
