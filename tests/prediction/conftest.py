import pytest

from aptos import Grader
from aptos.prediction.predict import run_prediction_job
from tests.helpers import STORED


@pytest.fixture(scope="module", name="grader")
def load_single_view_grader():
    return Grader.load(STORED, flips=1)


@pytest.fixture(name="out")
def write_first_table(grader, photos, tmp_path):
    run_prediction_job(grader, [photos], tmp_path / "out.csv")
    return tmp_path / "out.csv"


@pytest.fixture(name="graded_hashes")
def record_graded_hashes(monkeypatch):
    hashes, examine = [], Grader.examine

    def examine_and_record(*arguments):
        hashes.append((photograph := examine(*arguments)).sha256)
        return photograph

    monkeypatch.setattr(Grader, "examine", examine_and_record)
    return hashes
