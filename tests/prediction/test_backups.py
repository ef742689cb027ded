"""A table is copied before it loses a row or a cell, and at no other time."""

from datetime import date

import pandas as pd
import pytest

from aptos import InputError
from aptos.prediction.backup import back_up_if_lossy
from aptos.prediction.predict import run_prediction_job
from tests.prediction.helpers import add_user_columns, read_backups, read_table, save_eye


def test_next_weeks_files_back_up_every_table_and_say_so(grader, tmp_path, capsys):
    tables = {name: tmp_path / f"{name}.csv" for name in ("out", "patients", "eyes")}
    save_eye(first := tmp_path / "inbox" / "1_left.jpg", 4)
    save_eye(second := tmp_path / "inbox" / "2_left.jpg", 0)
    run_prediction_job(grader, [first], **tables)
    previous = {path: path.read_bytes() for path in tables.values()}
    tables["out"].chmod(0o640)
    run_prediction_job(grader, [second], **tables)
    messages = capsys.readouterr().err
    for path, content in previous.items():
        backup_path = path.with_stem(f"{path.stem}-before-{date.today()}")
        assert backup_path.read_bytes() == content
        assert backup_path.stat().st_mode == path.stat().st_mode
        assert f"{backup_path}, because the new table lacks or changes 1 of its rows" in messages
    assert messages.count("(1 to refer)") == 3


def test_reused_name_with_the_same_manifest_keeps_the_referral(grader, tmp_path, capsys):
    out, patients, manifest = (tmp_path / name for name in ("out.csv", "patients.csv", "m.csv"))
    manifest.write_text("image,patient,eye\nIMG1.jpg,A,L\n")
    for index in (4, 0):
        save_eye(tmp_path / "inbox" / "IMG1.jpg", index)
        run_prediction_job(grader, [tmp_path / "inbox"], out, patients, manifest=manifest)
    for path in (out, patients):
        (backup_path,) = tmp_path.glob(f"{path.stem}-before-*")
        assert read_table(backup_path, "patient")["refer"].to_dict() == {"A": "true"}
    assert "Check their patients and dates: IMG1.jpg" in capsys.readouterr().err


def test_added_images_and_columns_need_no_backup(grader, photos, tmp_path):
    tables = {name: tmp_path / f"{name}.csv" for name in ("out", "patients", "eyes")}
    for index in (7, 8, 9):
        save_eye(photos / f"{index}_left.jpg", index)
        run_prediction_job(grader, [photos], **tables)
        if index == 7:
            add_user_columns(tables["out"])
    assert set(tmp_path.glob("*.csv")) == set(tables.values())


def test_backups_never_overwrite_a_file_or_repeat_one(grader, photos, out):
    (user_file := out.with_stem(f"out-before-{date.today()}")).write_text("mine")
    versions = [out.read_bytes()]
    for name in ("0.jpg", "1.jpg", "0.jpg", "1.jpg"):
        run_prediction_job(grader, [photos / name], out)
        versions.append(out.read_bytes())
    assert user_file.read_text() == "mine"
    assert sorted(read_backups(out)) == sorted([b"mine", *versions[:3]])


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.assign(grade="4").to_csv(index=False),
        lambda table: table.assign(refer="yes - urgent").to_csv(index=False),
        lambda table: table.assign(refer="FALSCH").to_csv(index=False),
        lambda table: table.assign(reason="my note").to_csv(index=False),
        lambda table: table.assign(visit_date="01/02/2026").to_csv(index=False),
        lambda table: "Week 12\n" + table.to_csv(index=False),
        lambda table: table.to_csv(index=False) + "added.jpg,graded,,3\n",
        lambda table: pd.concat([table, table[:1]]).to_csv(index=False),
    ],
)
def test_edit_that_the_new_table_lacks_is_backed_up_once(edit, grader, photos, out):
    original = out.read_bytes()
    out.write_text(edited := edit(read_table(out)))
    for _ in range(2):
        run_prediction_job(grader, [photos], out)
        assert (out.read_bytes(), read_backups(out)) == (original, [edited.encode()])


def test_failed_backup_leaves_the_table_unchanged(grader, photos, out, monkeypatch):
    def fail_copy(*_):
        raise OSError("No space left on device")

    original = out.read_bytes()
    monkeypatch.setattr("aptos.prediction.backup.shutil.copy", fail_copy)
    with pytest.raises(OSError, match="No space"):
        run_prediction_job(grader, [photos / "0.jpg"], out)
    assert (out.read_bytes(), read_backups(out)) == (original, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,grade\n0.jpg,2\n", "no header"),
        (b"PK\x03\x04\x00\xff", "no header"),
        (b"\xff\xfei\x00m", "not valid utf-16"),
        (b'image,status,grade,score,note\n0.jpg,graded,1,1,"unclosed\n1.jpg\n', "line 3"),
    ],
)
def test_file_that_is_no_longer_a_table_is_refused(content, message, grader, photos, out):
    out.write_bytes(content)
    with pytest.raises(InputError, match=message):
        run_prediction_job(grader, [photos], out)
    assert out.read_bytes() == content


@pytest.mark.parametrize(
    ("old_cell", "new_cell", "is_lost"),
    [
        ("WAHR", "true", False),
        ("True", "false", True),
        ("0,5", "0.50", False),
        ("0.5", "0.5004", True),
        ("1E-04", "0.0001", False),
        ("7.0", "007", False),
        ("007", "7", True),
        ("1.97001E+11", "197001234567", False),
        ("1.97001E+11", "197002234567", True),
        ("12345678901234567", "12345678901234568", True),
        ("04.03.2026", "2026-03-04", False),
        ("3/4/26", "2026-03-04", False),
        ("2026-04-03", "2026-03-04", True),
        ("-a", "'-a", False),
        ("", "new", False),
        ("old", "", True),
    ],
)
def test_back_up_if_lossy_ignores_only_a_respelling(old_cell, new_cell, is_lost, tmp_path):
    for name, cell in (("old.csv", old_cell), ("new.csv", new_cell)):
        (tmp_path / name).write_text(f'key,a,b,c\n1,,,"{cell}"\n')
    back_up_if_lossy(tmp_path / "old.csv", tmp_path / "new.csv", ["key", "a", "b", "c"], "key")
    assert len(read_backups(tmp_path / "old.csv")) == is_lost
