import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import nbformat
import pytest

from aptos import Grader, InputError
from aptos.base.errors import JobError
from aptos.config import load_config
from aptos.kaggle import bundle, rehearsal
from aptos.kaggle.pace import Pacer
from aptos.kaggle.slugs import Slugs
from aptos.models.published import download_weights
from aptos.runs.card import read_run
from tests.helpers import ROOT, STORED, TINY, cli

NAMES = Slugs("someone")


@pytest.fixture(scope="module")
def kaggles_python():
    python = ROOT / ".venv-kaggle" / "bin" / "python"
    if not python.exists() and not os.environ.get("CI"):
        pytest.skip("needs `make .venv-kaggle/installed`")
    return str(python)


@pytest.fixture(scope="module")
def bundled(tmp_path_factory, trained):
    out = tmp_path_factory.mktemp("kaggle") / "it's a bundle"
    config = load_config("gpu", [*TINY, "model.backbone=efficientnetv2_b0"])
    download_weights(config.model.backbone)
    bundle.write_bundle([read_run(STORED), read_run(trained)], out, config, NAMES)
    return out


def test_submit_gives_every_id_a_grade_in_order(grader, photos, tmp_path):
    (photos / "0.jpg").rename(photos / "12345678e012.png")
    (photos / "1.jpg").write_bytes(b"")
    ids = ["5", "12345678e012", "1", "absent", "2"]
    (tmp_path / "test.csv").write_text("\n".join(["id_code", *ids]))
    done = cli(
        "submit",
        tmp_path / "test.csv",
        "--images",
        photos,
        "--model",
        STORED,
        "--out",
        tmp_path / "s.csv",
    )
    grades = grader.predict([photos / "5.jpg", photos / "12345678e012.png", photos / "2.jpg"])[
        "grade"
    ].tolist()
    rows = zip(ids, [*grades[:2], 2, 2, grades[2]], strict=True)
    assert (tmp_path / "s.csv").read_text() == "id_code,diagnosis\n" + "".join(
        f"{a},{b}\n" for a, b in rows
    )
    assert "2 got the fallback grade 2: 1 unreadable, 1 missing" in done.stderr


def test_submit_does_not_replace_its_test_file(photos, tmp_path):
    (tmp_path / "test.csv").write_text("id_code\n1\n")
    cli(
        "submit",
        tmp_path / "test.csv",
        "--images",
        photos,
        "--model",
        STORED,
        "--out",
        tmp_path / "test.csv",
        status=2,
    )
    assert (tmp_path / "test.csv").read_text() == "id_code\n1\n"


def test_the_notebooks_are_valid_plain_python(bundled):
    for kernel in (bundle.KERNEL, bundle.TRAIN_KERNEL):
        notebook = nbformat.read(bundled / kernel / bundle.NOTEBOOK, as_version=4)
        nbformat.validate(notebook)
        assert [
            compile(cell.source, "cell", "exec")
            for cell in notebook.cells
            if cell.cell_type == "code"
        ]
    assert not list(bundled.rglob("*.csv"))  # The run's split names the user's images.


# Kaggle's own client, given the printed commands, with a mock in place of its server.
CLIENT = """import json, sys
from unittest.mock import MagicMock
from requests import HTTPError
from kaggle import api, cli
api.authenticate = lambda: None
api.config_values = {"username": "someone"}
server = MagicMock()
api.build_kaggle_client = lambda: MagicMock(__enter__=lambda _: server, __exit__=lambda *_: False)
api.dataset_status = MagicMock(side_effect=HTTPError)
uploaded = []
api._upload_file = lambda name, *_, **__: uploaded.append(name)
for arguments in json.loads(sys.argv[1]):
    sys.argv = arguments
    cli.main()
kernels = [call.args[0] for call in server.kernels.kernels_api_client.save_kernel.call_args_list]
dataset = server.datasets.dataset_api_client.create_dataset.call_args.args[0]
submission = server.competitions.competition_api_client.create_code_submission.call_args.args[0]
print(json.dumps({
    "uploaded": sorted(uploaded), "private": dataset.is_private,
    "submitted": submission.kernel_slug,
    "kernels": [[k.slug, k.is_private, k.enable_internet, k.dataset_data_sources] for k in kernels],
}))"""


def test_kaggles_client_accepts_the_metadata_and_the_commands(bundled, tmp_path):
    printed = [
        shlex.split(line, comments=True)
        for line in bundle.commands(bundled, NAMES, True).splitlines()
    ]
    commands = [words for words in printed if words[2:3] in (["create"], ["push"], ["submit"])]
    done = subprocess.run(
        [sys.executable, "-c", rehearsal.OFFLINE + CLIENT, json.dumps(commands)],
        env={"HOME": str(tmp_path), "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr + done.stdout
    assert "does not resolve" not in done.stdout
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "uploaded": [
            "aptos-bundle.json",
            "aptos.zip",
            "backbone.safetensors",
            "graders.zip",
            "train.yaml",
        ],
        "private": True,
        "submitted": "aptos-grader-submit",
        "kernels": [
            [f"someone/aptos-grader-{job}", True, False, ["someone/aptos-grader"]]
            for job in ("submit", "train")
        ],
    }


def test_the_submission_is_rehearsed_on_kaggles_versions(trained, kaggles_python, tmp_path):
    done = cli(
        "kaggle", STORED, trained, "--out", tmp_path, "--rehearse", "--python", kaggles_python
    )
    assert "Rehearsal passed" in done.stderr
    assert "A hidden set of 13,000 would take" in done.stderr
    assert "kaggle kernels push" in done.stdout


def test_training_is_rehearsed_on_kaggles_versions(bundled, kaggles_python, capfd):
    rehearsal.rehearse_training(bundled, NAMES, kaggles_python)
    assert "Resuming after epoch 1" in capfd.readouterr().err


def test_a_rehearsal_notices_a_wrong_submission(bundled, tmp_path):
    broken = shutil.copytree(bundled, tmp_path / "broken")
    notebook = broken / bundle.KERNEL / bundle.NOTEBOOK
    notebook.write_text(
        notebook.read_text().replace("make_submission(root, bundle, hours=9)", "pass")
    )
    with pytest.raises(JobError, match="not the one"):
        rehearsal.rehearse_submission(broken, NAMES)


def test_a_late_job_drops_flips_and_then_models(trained, capsys):
    grader, now, seen = Grader.load(STORED, trained, flips=4), [0.0], {}
    pacer = Pacer(grader, hours=9, started=0, clock=lambda: now[0])
    for done in range(1, 13_001):
        seen[grader.hash] = sum(scorer.passes for scorer in grader.scorers)
        now[0] += 1.5 * seen[grader.hash]
        grader = pacer(done, 13_000)
    assert list(seen.values()) == [8, 4, 2, 1]
    assert now[0] < 9 * 3600
    told = capsys.readouterr().err
    assert told.rindex("Dropped flips") < told.index("Dropped a model")


@pytest.mark.parametrize("cores", [1, 2, 4, 16])
def test_results_that_come_in_bursts_give_the_true_pace(cores, monkeypatch, capsys):
    """Each core finishes a batch at the same moment, and has by then begun its next."""
    monkeypatch.setattr("aptos.kaggle.pace.cores", lambda: cores)
    grader, now = Grader.load(STORED, engine="keras", flips=4), [0.0]
    pacer, burst, begun = Pacer(grader, 9, 0, lambda: now[0]), cores * grader.batch_size, 4
    for done in range(13_000):
        if done % burst == 0:
            now[0] += 0.95 * begun * min(burst, 13_000 - done)
        if (done + 1) % burst == 0:
            begun = grader.scorers[0].passes
        grader = pacer(done + 1, 13_000)
    assert grader.scorers[0].passes == 2
    assert now[0] < 0.9 * 9 * 3600
    *paces, whole = map(float, re.findall(r"at ([\d.]+) s each", capsys.readouterr().err))
    assert set(paces) == {3.8, 1.9}
    assert whole == pytest.approx(now[0] / 13_000, abs=0.001)


def test_names_and_folders_are_checked(photos):
    with pytest.raises(InputError, match="6 to 43"):
        Slugs(slug="dr")
    with pytest.raises(InputError, match="did not write"):
        bundle.write_bundle([read_run(STORED)], photos, load_config())
