"""Other cameras: the size that suits them, each as if unseen, and noticing a strange one."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest

from aptos import Grader, InputError
from aptos.calibration.calibrate import calibrate
from aptos.config import dump_config, load_config
from aptos.data.cameras import name_cameras
from aptos.data.columns import Columns
from aptos.data.drawn import write_competition
from aptos.data.sets import find_entries, fitting_size
from aptos.imaging.preprocess import Photograph
from aptos.imaging.retina import Retina
from aptos.reports.tables import describe
from aptos.training.plan import make_plan
from aptos.training.train import train
from aptos.training.unseen import leave_each_out
from tests.helpers import HEAD_ONLY, cli, tiny


@pytest.fixture(scope="module")
def other_camera(tmp_path_factory):
    """Drawn eyes, softer and redder."""
    folder = tmp_path_factory.mktemp("other")
    write_competition(folder, training=120, test=10, first_seed=3000)
    for path in folder.glob("*/*.png"):
        cv2.imwrite(
            path, cv2.multiply(cv2.GaussianBlur(cv2.imread(path), (0, 0), 0.9), (0.4, 0.85, 1, 1))
        )
    return folder


@pytest.mark.parametrize(("scale", "size"), [(0.4, 224), (0.84, 320), (4, 448)])
def test_the_size_follows_the_retinas(scale, size, labels, images, tmp_path):
    pd.read_csv(labels)[:5].to_csv(tmp_path / "l.csv", index=False)
    for path in sorted(images.iterdir())[:5]:
        cv2.imwrite(tmp_path / path.name, cv2.resize(cv2.imread(path), None, fx=scale, fy=scale))
    assert fitting_size(find_entries([tmp_path / "l.csv"], [tmp_path], Columns())) == size


def test_only_a_size_that_was_left_open_is_chosen(labels, images, trained, tmp_path):
    (tmp_path / "c.yaml").write_text(dump_config(tiny("preprocessing.size=auto")))

    def size(*overrides, format_1=False):
        config = load_config(tmp_path / "c.yaml", overrides)
        return make_plan([labels], [images], config, Columns(), format_1).config.preprocessing.size

    assert size() == 384
    assert size("preprocessing.size=96") == 96
    assert size(f"start_from={trained}") == 64
    assert size(format_1=True) == 224


def test_every_set_has_its_share_of_the_validation(labels, images, other_camera, tmp_path):
    table = pd.read_csv(labels).sort_values("diagnosis", ignore_index=True)
    table.assign(patient=table.index // 4).to_csv(tmp_path / "l.csv", index=False)
    sets = [tmp_path / "l.csv", other_camera / "train.csv"], [images, other_camera / "train_images"]
    plan = make_plan(*sets, tiny(), Columns())
    assert np.bincount([one.entry.source for one in plan.validation(0)]).tolist() == [0, 40, 40]


def test_each_set_is_reported_as_a_run_without_it_grades_it(labels, images, other_camera, tmp_path):
    sets = [labels, other_camera / "train.csv"], [images, other_camera / "train_images"]
    evaluation = train(*sets, tmp_path / "both", tiny(HEAD_ONLY, "unseen=sets"))
    assert "Each as if unseen" in describe(evaluation)
    assert "Each as if unseen" in (tmp_path / "both" / "report.html").read_text()
    figures = json.loads((tmp_path / "both" / "metrics.json").read_text())["unseen"]
    assert {name: part["n"] for name, part in figures.items()} == {"set1": 120, "set2": 120}
    train(labels, images, tmp_path / "first", tiny(HEAD_ONLY))
    expected = Grader.load(tmp_path / "first", every_pass=True).predict(sets[1][1])
    found = pd.read_csv(tmp_path / "both" / "validation_unseen.csv").query("part == 'set2'")
    assert found["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-3)


def test_what_cannot_be_unseen_is_refused_before_training(labels, images, trained, other_camera):
    def parts(sets, *overrides):
        return leave_each_out(make_plan(*sets, tiny(*overrides), Columns()))

    both = [labels, other_camera / "train.csv"], [images, other_camera / "train_images"]
    with pytest.raises(InputError, match="come from one"):
        parts(([labels], [images]), "unseen=sets")
    with pytest.raises(InputError, match="set1 cannot be unseen"):
        parts(both, "unseen=sets", f"start_from={trained}")
    for part in (cameras := parts(both, "unseen=cameras")):
        assert part.name not in {one.sample.camera for one in part.plan.training(0)}
    assert len(cameras) == 3


def test_a_strange_batch_is_mentioned_once_until_the_grader_is_calibrated(
    trained, labels, other_camera, tmp_path, capsys
):
    def notices(run, folder):
        done = cli("predict", folder, "--model", run, "--out", tmp_path / "p.csv")
        return done.stderr.count("`aptos calibrate`")

    assert notices(trained, labels.with_name("test_images")) == 0
    assert notices(trained, other_camera / "test_images") == 1
    Grader.load(trained).predict(other_camera / "test_images")
    assert capsys.readouterr().err.count("`aptos calibrate`") == 1
    local = other_camera / "train.csv", other_camera / "train_images"
    calibrate(*local, models=trained, out=tmp_path / "new")
    assert notices(tmp_path / "new", other_camera / "test_images") == 0


def test_one_cameras_scatter_is_one_camera_and_resized_cameras_are_several():
    random = np.random.default_rng(0)

    def taken(count, *radii):
        return [
            Photograph("usable", width=224, height=224, retina=Retina(0, 0, x, y, 0, 0, 1, 1))
            for x, y in radii * random.normal(1, 0.012, (count, 2))
        ]

    assert set(name_cameras(taken(300, 0.425, 0.575) + taken(2, 0.3, 0.3))) == {"224x224"}
    names = name_cameras(taken(100, 0.5, 0.5) + taken(300, 0.425, 0.575))
    assert names == ["224x224, camera 2"] * 100 + ["224x224, camera 1"] * 300
