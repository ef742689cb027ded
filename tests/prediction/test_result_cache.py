"""Every output describes exactly the images given, and only new content is graded."""

import json
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aptos import Grader, InputError
from aptos.prediction.predict import run_prediction_job
from tests.helpers import STORED, cli
from tests.prediction.helpers import add_user_columns, read_backups, read_table, save_eye


def run_with_every_output(grader, paths, directory):
    """Return the content of each output file by its relative path."""
    outputs = {name: directory / f"{name}.csv" for name in ("out", "patients", "eyes")}
    outputs |= {"report": directory / "review.html", "lesions": directory / "maps"}
    run_prediction_job(grader, paths, **outputs)
    return {
        path.relative_to(directory).as_posix(): path.is_file() and path.read_bytes()
        for path in directory.rglob("*")
        if ".aptos" not in path.parts and "-before-" not in path.name
    }


def test_predict_one_patient_after_the_clinic_outputs_no_other_patient(tmp_path, capsys):
    for index, name in enumerate(("Alice/left.jpg", "Bob/left.jpg", "Bob/right.jpg")):
        save_eye(tmp_path / "clinic" / name, index)
    starter, bob = Grader.load(flips=1), [tmp_path / "clinic" / "Bob"]
    assert "maps/Alice/left.jpg" in run_with_every_output(starter, [bob[0].parent], tmp_path / "a")
    capsys.readouterr()
    actual = run_with_every_output(starter, bob, tmp_path / "a")
    assert "Alice" not in "".join(capsys.readouterr())
    expected = run_with_every_output(starter, bob, tmp_path / "b")
    assert actual.keys() == expected.keys()
    assert b"Alice" not in actual["review.html"]
    # The page also says which images are new to the table.
    assert {name for name in actual if actual[name] != expected[name]} == {"review.html"}
    assert not any(b"Alice" in path.read_bytes() for path in tmp_path.glob("a/maps/.aptos/*"))


def test_predict_two_sites_in_turn_never_merges_their_patients(grader, tmp_path, graded_hashes):
    clinic, out, patients = tmp_path / "clinic", tmp_path / "out.csv", tmp_path / "patients.csv"
    save_eye(clinic / "north" / "10_left.jpg", 4)
    save_eye(clinic / "south" / "10_right.jpg", 0)
    both_sites = [["north/10", "1", "true"], ["south/10", "1", "false"]]
    for directory, expected in (
        (clinic, both_sites),
        (clinic / "north", [["10", "1", "true"]]),
        (clinic / "south", [["10", "1", "false"]]),
        (clinic, both_sites),
    ):
        run_prediction_job(grader, [directory], out, patients)
        table = read_table(patients, "patient")
        assert table[["patient", "images", "refer"]].to_numpy().tolist() == expected
    assert len(graded_hashes) == 2


def test_predict_with_another_model_keeps_no_earlier_result(grader, tmp_path):
    out, patients = tmp_path / "out.csv", tmp_path / "patients.csv"
    save_eye(tmp_path / "inbox" / "1_left.jpg", 0)
    save_eye(tmp_path / "inbox" / "2_left.jpg", 3)
    run_prediction_job(grader, [tmp_path / "inbox"], out, patients)
    assert read_table(patients, "patient")["refer"]["1"] == "false"
    (tmp_path / "inbox" / "1_left.jpg").unlink()
    other_grader = Grader.load(STORED.with_name("format-2"))
    run_prediction_job(other_grader, [tmp_path / "inbox"], out, patients)
    assert read_table(out)["model"].tolist() == [other_grader.hash]
    assert read_table(patients, "patient")["patient"].tolist() == ["2"]


def test_rerun_grades_only_new_content(grader, photos, out, graded_hashes, tmp_path):
    save_eye(photos / "new.jpg", 7)
    save_eye(photos / "2.jpg", 8)
    (photos / "3.jpg").rename(photos / "9_left.jpg")
    shutil.copy(photos / "4.jpg", photos / "8_right.jpg")
    run_prediction_job(grader, [photos], out)
    assert sorted(graded_hashes) == sorted(read_table(out)["sha256"][["new.jpg", "2.jpg"]])
    assert read_table(out)["patient"][["9_left.jpg", "8_right.jpg"]].tolist() == ["9", "8"]
    run_prediction_job(grader, [photos], tmp_path / "fresh.csv")
    assert out.read_bytes() == (tmp_path / "fresh.csv").read_bytes()


@pytest.mark.parametrize("options", [{"sensitivity": 0.5}, {"strictness": 0.5}, {"flips": 2}])
def test_cache_is_keyed_by_options(options, grader, photos, out, graded_hashes):
    original = out.read_bytes()
    other_grader = Grader.load(STORED, **{"flips": 1} | options)
    run_prediction_job(other_grader, [photos], out)
    assert (len(graded_hashes), set(read_table(out)["model"])) == (6, {other_grader.hash})
    run_prediction_job(grader, [photos], out)
    assert (len(graded_hashes), out.read_bytes()) == (6, original)


def test_deleting_the_table_clears_its_journal(grader, photos, out, graded_hashes):
    add_user_columns(out)
    (photos / "0.jpg").unlink()
    run_prediction_job(grader, [photos], out)
    out.unlink()
    run_prediction_job(grader, [photos], out)
    assert len(graded_hashes) == 5
    assert b"0.jpg" not in (out.with_name(".aptos") / "out.csv.journal").read_bytes()


def test_unreadable_files_are_retried_and_keep_their_own_reasons(grader, photos, out):
    (photos / "empty.jpg").touch()
    (photos / "link.jpg").symlink_to(photos / "missing")
    (photos / "loop.jpg").symlink_to(photos / "loop.jpg")
    for _ in range(2):
        run_prediction_job(grader, [photos], out)
        assert read_table(out)["reason"].tolist() == grader.predict(photos)["reason"].tolist()
    assert read_table(out)["reason"][6:].nunique() == 3


def test_lesion_maps_are_redrawn_when_two_files_swap_names(tmp_path, graded_hashes):
    starter, inbox = Grader.load(flips=1), tmp_path / "inbox"
    for indices in ((0, 3), (3, 0)):
        save_eye(inbox / "a.jpg", indices[0])
        save_eye(inbox / "b.jpg", indices[1])
        actual = run_with_every_output(starter, [inbox], tmp_path / "reused")
    expected = run_with_every_output(starter, [inbox], tmp_path / "fresh")
    assert actual | {"review.html": b""} == expected | {"review.html": b""}
    graded_hashes.clear()
    run_with_every_output(starter, [inbox], tmp_path / "reused")
    assert graded_hashes == []


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(0, 3), min_size=1), max_size=4))
def test_any_history_gives_the_given_images_and_loses_no_row(
    grader, photos, out, tmp_path_factory, weeks
):
    (inbox := tmp_path_factory.mktemp("weeks") / "inbox").mkdir()
    table_path, all_lines = inbox.with_name("table.csv"), set()
    for week in weeks:
        paths = [shutil.copy(photos / f"{week[name]}.jpg", inbox / f"{name}.jpg") for name in week]
        run_prediction_job(grader, paths, table_path)
        expected = read_table(out).loc[[f"{index}.jpg" for index in week.values()]]
        expected["image"] = [f"{name}.jpg" for name in week]
        assert read_table(table_path).to_numpy().tolist() == expected.to_numpy().tolist()
        all_lines.update(table_path.read_bytes().splitlines())
        stored = b"".join([table_path.read_bytes(), *read_backups(table_path)])
        assert set(stored.splitlines()) == all_lines


def test_json_holds_the_counts_and_rows_of_the_given_images(photos, out):
    (photos / "empty.jpg").touch()
    (photos / "0.jpg").unlink()
    process = cli("predict", photos, "--model", STORED, "--flips", 1, "--out", out, "--json")
    actual, table = json.loads(process.stdout), pd.read_csv(out)
    counts = [actual[key] for key in ("images", "graded", "unreadable", "kept", "new", "refer")]
    assert counts == [6, 5, 1, 5, 1, table["refer"].sum()]
    assert "absent" not in actual
    assert [list(row) for row in actual["rows"]] == [list(table.columns)] * 6
    assert [row["score"] for row in actual["rows"]] == [*table["score"][:5], None]


def test_journal_of_a_later_release_is_refused(grader, photos, out):
    with closing(sqlite3.connect(out.with_name(".aptos") / "out.csv.journal")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="later aptos"):
        run_prediction_job(grader, [photos], out)


def test_repeated_glob_does_not_grade_the_commands_own_outputs(grader, photos):
    out, report = photos / "out.csv", photos / "review.html"
    names = sorted(path.name for path in photos.iterdir())
    for _ in range(2):
        run_prediction_job(grader, sorted(photos.glob("[!.]*")), out, report=report)
        assert read_table(out)["image"].tolist() == names
