"""The package as users get it: from a wheel, away from the checkout, and through its notebook."""

import shutil
import subprocess
import sys
import zipfile

import nbformat
from hatchling.builders.wheel import WheelBuilder
from nbclient import NotebookClient

from tests.helpers import ROOT, STORED


def test_the_wheel_holds_what_the_commands_need(photos, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    run = shutil.copytree(STORED, tmp_path / "run")
    for arguments in (
        ["predict", photos, "--model", run, "--report", "r.html"],
        ["kaggle", run, "--out", "k"],
    ):
        subprocess.run(
            [sys.executable, "-m", "aptos", *arguments], cwd=tmp_path / "site", check=True
        )
    copied = tmp_path / "site" / "k" / "dataset" / "aptos"
    wanted = {
        path.relative_to(ROOT / "aptos")
        for path in (ROOT / "aptos").rglob("*.*")
        if path.suffix != ".pyc"
    }
    assert {path.relative_to(copied) for path in copied.rglob("*.*")} == wanted


def test_the_walkthrough_runs(monkeypatch):
    monkeypatch.setenv("APTOS_QUICK", "1")
    notebook = nbformat.read(ROOT / "notebooks" / "walkthrough.ipynb", as_version=4)
    NotebookClient(
        notebook, timeout=600, resources={"metadata": {"path": ROOT / "notebooks"}}
    ).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 4
