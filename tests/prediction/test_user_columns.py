"""What a user adds to a table follows the image's hash, with its bytes unchanged."""

import codecs
import csv
import shutil

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aptos.base.files import write_cells
from aptos.inference.predictions import COLUMNS
from aptos.prediction.predict import run_prediction_job
from tests.prediction.helpers import add_user_columns, read_backups, read_table, save_eye


@pytest.mark.parametrize(
    "options", [{}, {"sep": ";"}, {"sep": "\t", "encoding": "utf-16"}, {"encoding": "utf-8-sig"}]
)
def test_user_columns_survive_a_spreadsheet_without_a_backup(options, grader, photos, out):
    names = ("=1.jpg", "007_left.jpg", " a.jpg", "a.jpg", "ü,;.jpg", "NA_l.jpg")
    for index, name in enumerate(names):
        shutil.copy(photos / f"{index}.jpg", photos / name)
    run_prediction_job(grader, [photos], out)
    original = read_table(out)
    add_user_columns(out)
    table = read_table(out)[::-1].replace({"true": "TRUE", "false": "FALSCH", "007": "7", "NA": ""})
    table.drop(columns="camera").to_csv(out, index=False, **options)
    save_eye(photos / "00.jpg", 7)
    for _ in range(2):
        run_prediction_job(grader, [photos], out)
        actual = read_table(out)
        assert actual.loc[original.index, original.columns].equals(original)
        assert list(actual.columns[:3]) == ["image", "status", "Seen by"]
        assert actual.loc["00.jpg", ["Seen by", "sum"]].tolist() == ["", ""]
        for name, row in actual.drop("00.jpg").iterrows():
            assert row[["Seen by", "sum", "change"]].tolist() == [f"Dr {name}", "=1+1", "-1"]
    assert read_backups(out) == []
    assert out.read_bytes().startswith(codecs.BOM_UTF8) == ("encoding" in options)


@pytest.mark.parametrize(
    ("encoding", "note"),
    [
        ("cp1250", "Přeposlat, žluté ložisko"),
        ("cp1251", "Направить к врачу"),
        ("cp1252", "contrôle à prévoir\xa0"),
        ("cp932", "要再検査ポ"),
    ],
)
def test_note_in_a_legacy_code_page_keeps_its_bytes(encoding, note, grader, photos, out):
    read_table(out).assign(**{note: note}).to_csv(out, index=False, sep=";", encoding=encoding)
    save_eye(photos / "new.jpg", 7)
    for _ in range(2):
        run_prediction_job(grader, [photos], out)
        assert pd.read_csv(out, encoding=encoding)[note].fillna("").tolist() == [note] * 6 + [""]
    assert read_backups(out) == []


def test_typed_patient_in_a_legacy_code_page_is_backed_up_and_not_guessed(grader, photos, out):
    read_table(out).assign(patient="Dvořák").to_csv(out, index=False, encoding="cp1250")
    edited = out.read_bytes()
    run_prediction_job(grader, [photos], out)
    assert (set(read_table(out)["patient"]), read_backups(out)) == ({""}, [edited])


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=3, max_size=3))
def test_any_text_under_repeated_or_blank_headers_is_unchanged(grader, photos, out, notes):
    with out.open(newline="", encoding="utf-8") as file:
        rows = [cells[: len(COLUMNS)] for cells in csv.reader(file)][1:]
    write_cells(out, [[*COLUMNS, "note", "note", ""], *([*cells, *notes] for cells in rows)])
    edited = out.read_bytes()
    run_prediction_job(grader, [photos], out)
    assert (out.read_bytes(), read_backups(out)) == (edited, [])


@pytest.mark.parametrize("dropped_columns", [[], ["sha256"]])
def test_user_cells_follow_the_hash_and_not_the_name(dropped_columns, grader, photos, out):
    add_user_columns(out)
    read_table(out).drop(columns=dropped_columns).to_csv(out, index=False)
    (photos / "1.jpg").rename(photos / "moved.jpg")
    (photos / "2.jpg").rename(photos / "1.jpg")
    save_eye(photos / "2.jpg", 9)
    shutil.copy(photos / "3.jpg", photos / "copy.jpg")
    run_prediction_job(grader, [photos.rename(photos.with_name("elsewhere"))], out)
    notes = read_table(out)["Seen by"][["moved.jpg", "1.jpg", "2.jpg", "copy.jpg"]]
    assert notes.tolist() == ["Dr 1.jpg", "Dr 2.jpg", "", "Dr 3.jpg"]


def test_user_cells_return_with_their_image(grader, photos, out):
    add_user_columns(out)
    read_table(out).assign(patient="77").to_csv(out, index=False)
    annotated = out.read_bytes()
    for name in ("0.jpg", "1.jpg"):
        run_prediction_job(grader, [photos / name], out)
        assert read_table(out)["Seen by"].tolist() == [f"Dr {name}"]
    run_prediction_job(grader, [photos], out)
    assert out.read_bytes() == annotated
    read_table(out).assign(sum="").drop(columns="Seen by").to_csv(out, index=False)
    run_prediction_job(grader, [photos], out)
    assert ("Seen by" in read_table(out), set(read_table(out)["sum"])) == (False, {""})


def test_note_on_an_empty_file_does_not_pass_to_another(grader, photos, out):
    (photos / "a.jpg").touch()
    run_prediction_job(grader, [photos], out)
    add_user_columns(out)
    (photos / "b.jpg").touch()
    run_prediction_job(grader, [photos], out)
    assert read_table(out)["Seen by"][6:].tolist() == ["Dr a.jpg", ""]


def test_stated_identity_stays_with_its_photograph(grader, photos, out, tmp_path):
    (manifest := tmp_path / "m.csv").write_text("image,patient,eye\n0,a,L\n1,a,R\n2,b,L\n")
    run_prediction_job(grader, [photos], out, manifest=manifest)
    table = read_table(out)
    table.loc["3.jpg", ["patient", "eye", "visit_date"]] = "b", "OD", "2026-03-04"
    table.to_csv(out, index=False)
    run_prediction_job(grader, [photos], out)
    assert read_backups(out) == []
    save_eye(photos / "2.jpg", 9)
    manifest.write_text("image,patient\n1,c\n")
    for _ in range(2):
        run_prediction_job(grader, [photos], out, manifest=manifest)
        assert read_table(out)[["patient", "eye", "visit_date"]][:4].to_numpy().tolist() == [
            ["a", "left", ""],
            ["c", "", ""],
            ["", "", ""],
            ["b", "right", "2026-03-04"],
        ]


def test_respelled_header_and_trailing_separators_add_no_column(grader, photos, out):
    original = out.read_text()
    header, *lines = original.splitlines()
    header = header.replace("p_referable", "P Referable").replace("image", "Image")
    out.write_text("".join(f"{line},\r\n" for line in (header, *lines)))
    run_prediction_job(grader, [photos], out)
    assert (out.read_text(), read_backups(out)) == (original, [])


def test_table_saved_with_pandas_defaults_is_the_same_table(grader, photos, tmp_path):
    for path in list(photos.iterdir()):
        path.rename(photos / f"000{path.stem}")
    run_prediction_job(grader, [photos], out := tmp_path / "out.csv")
    original = out.read_bytes()
    pd.read_csv(out).to_csv(out)
    run_prediction_job(grader, [photos], out)
    assert (out.read_bytes(), read_backups(out)) == (original, [])


@pytest.mark.parametrize("function_name", ["build_batch", "back_up_if_lossy", "print_summary"])
@pytest.mark.parametrize("is_journal_stale", [False, True])
def test_kill_at_any_stage_loses_no_user_cell(
    function_name, is_journal_stale, grader, photos, out, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    add_user_columns(out)
    save_eye(photos / "new.jpg", 7)
    journal_path = out.with_name(".aptos") / "out.csv.journal"
    journal_content = journal_path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(f"aptos.prediction.predict.{function_name}", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_prediction_job(grader, [photos], out)
    if is_journal_stale:  # As after a kill between the table's replacement and the commit.
        journal_path.write_bytes(journal_content)
    run_prediction_job(grader, [photos], out)
    assert read_table(out)["Seen by"].tolist() == [*(f"Dr {index}.jpg" for index in range(6)), ""]


def test_typed_identity_can_be_corrected_and_cleared(grader, photos, out):
    for values in (["71", "left", "2026-03-04"], ["17", "right", "2026-04-03"], ["", "", ""]):
        table = read_table(out)
        table.loc["0.jpg", ["patient", "eye", "visit_date"]] = values
        table.to_csv(out, index=False)
        for _ in range(2):
            run_prediction_job(grader, [photos], out)
            assert read_table(out).loc["0.jpg", ["patient", "eye", "visit_date"]].tolist() == values
    assert read_backups(out) == []


@pytest.mark.parametrize(
    ("column", "typed_cell", "resaved_cell"),
    [
        ("patient", "007", "7"),
        ("patient", "197001123456", "1.97001E+11"),
        ("patient", "1101011990030712", "1101011990030710"),
        ("patient", "3-12", "12-Mar"),
        ("patient", "Dvořák", "Dvo?ák"),
        ("visit_date", "2026-03-04", "04/03/2026"),
        ("visit_date", "2026-03-04", None),
    ],
)
def test_typed_identity_survives_a_spreadsheets_respelling(
    column, typed_cell, resaved_cell, grader, photos, out
):
    for cell in (typed_cell, resaved_cell):
        table = read_table(out).drop(columns=column)
        (table if cell is None else table.assign(**{column: cell})).to_csv(out, index=False)
        run_prediction_job(grader, [photos], out)
        assert set(read_table(out)[column]) == {typed_cell}


def test_returning_cells_restore_a_column_that_left_the_table(grader, photos, out):
    read_table(out).assign(note=["", "urgent", "", "", "", ""]).to_csv(out, index=False)
    run_prediction_job(grader, [photos / "0.jpg"], out)
    read_table(out).drop(columns="note").to_csv(out, index=False)
    run_prediction_job(grader, [photos], out)
    assert read_table(out)["note"].tolist() == ["", "urgent", "", "", "", ""]


def test_identical_files_of_two_patients_keep_their_own_cells_in_any_subset(grader, tmp_path):
    clinic, out = tmp_path / "clinic", tmp_path / "out.csv"
    for name in ("Ann", "Bob"):
        save_eye(clinic / name / "a.jpg", 0)
    run_prediction_job(grader, [clinic], out)
    read_table(out).assign(patient=["Ann", "Bob"], note=["Ann", "Bob"]).to_csv(out, index=False)
    for directory, expected in (("Bob", ["Bob"]), ("Ann", ["Ann"]), ("", ["Ann", "Bob"])):
        run_prediction_job(grader, [clinic / directory], out)
        table = read_table(out)
        assert table["patient"].tolist() == table["note"].tolist() == expected
