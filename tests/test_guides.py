"""Every command of every guide, as it is printed, on drawn eyes. Only training is made short."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tests.helpers import ROOT, set_options

SHORT = [
    *("preprocessing.size=128", "batch_size=8", "validation=0.33", "flips=1"),
    "stages=[{train: head, epochs: 3, learning_rate: 0.005}]",
]


@pytest.fixture
def follow(tmp_path):
    (program := tmp_path / "bin" / "aptos").parent.mkdir()
    program.write_text(
        f'#!/bin/sh\n[ "$1" = train ] && set -- "$@" {shlex.join(set_options(SHORT))}\n'
        f'exec {shlex.quote(sys.executable)} -m aptos "$@"\n'
    )
    program.chmod(0o755)

    def run(guide):
        text = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
        done = subprocess.run(
            ["sh", "-ec", "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))],
            cwd=tmp_path,
            env=os.environ | {"PATH": f"{program.parent}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert not re.search(r"^[IWE]\d{4} |absl::", done.stderr, re.MULTILINE)
        return done

    return run


def lay_out(folder, name, table, images):
    (folder / name).mkdir()
    for image in table["id_code"]:
        shutil.copy(images / f"{image}.png", folder / name)
    table.to_csv(folder / f"{name}.csv", index=False)


def held_back(labels):
    return pd.read_csv(labels.with_name("test_labels.csv")), labels.with_name("test_images")


def test_a_new_camera(follow, labels, images, tmp_path):
    table = pd.read_csv(labels)
    lay_out(tmp_path, "first", table[:100], images)
    lay_out(tmp_path, "inbox", table[100:], images)
    lay_out(tmp_path, "second", *held_back(labels))
    (tmp_path / "inbox.csv").rename(tmp_path / "corrections.csv")
    assert "second-tuned.csv minus second-predictions.csv" in follow("new-camera").stdout
    assert pd.read_csv(tmp_path / "patients.csv")["images"].sum() == 20
    assert len(pd.read_csv(tmp_path / "runs/tuned/split.csv")) == 120


def test_a_kaggle_entry(follow, labels, tmp_path):
    shutil.copytree(labels.parent, tmp_path, dirs_exist_ok=True)
    done = follow("kaggle-entry")
    assert "Rehearsal passed" in done.stderr
    assert "kaggle competitions submit" in done.stdout
    submitted, expected = (pd.read_csv(tmp_path / name) for name in ("submission.csv", "test.csv"))
    assert submitted["id_code"].equals(expected["id_code"])


def test_a_comparison_for_a_paper(follow, labels, tmp_path):
    table, images = held_back(labels)
    for name, part in (("north", table[:20]), ("south", table[20:])):
        lay_out(tmp_path, name, part, images)
        guesses = pd.DataFrame({"image": part["id_code"], "grade": part["diagnosis"].clip(1, 3)})
        guesses.to_csv(tmp_path / f"mine-{name}.csv", index=False)
    follow("paper")
    assert (tmp_path / "table.tex").read_text().count("minus starter-") == 2
    assert (tmp_path / "figures" / "roc.pdf").read_bytes().startswith(b"%PDF")


def test_every_link_in_the_manual_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "data" / "README.md"]
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in titles]
                assert anchor in slugs, (page, path, anchor)
