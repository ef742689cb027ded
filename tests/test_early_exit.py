"""The early exit skips passes, and changes no decision."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aptos import Grader
from aptos.inference.early_exit import OEDEMA_MARGIN, find_decided
from aptos.runs.decision import Decision, Oedema
from tests.helpers import drawn, real

DECISION = Decision(
    (0.6, 1.5, 2.5, 3.5), 2, -3, [1.0] * 101, 0.9, Oedema(slope=1, intercept=0, referral=0.5)
)


def create_grader(view_outputs):
    """Return a grader whose model gives one (score, oedema logit) pair for each view, in order."""
    grader, remaining = Grader.load(flips=4), list(view_outputs)

    def run_model(batch):
        score, logit = remaining.pop(0)
        maps = np.zeros((1, 4, 4))
        return {"score": np.array([score]), "oedema": np.array([logit]), "evidence": maps}

    grader.scorers = [replace(grader.scorers[0], engines=(run_model,))]
    grader.decision = DECISION
    return grader, remaining


def test_grade_with_oedema_near_its_threshold_runs_every_view_and_refers():
    grader, remaining = create_grader([(0.0, -0.2), (0.0, 0.3), (0.0, 0.3), (0.0, 0.2)])
    assert grader.grade(drawn()).row["refer_for"] == "oedema"
    assert not remaining


def test_grade_with_a_low_first_view_and_high_others_gives_the_grade_of_their_mean():
    grader, _ = create_grader([(score, -6.0) for score in (0.13, 0.85, 1.04, 1.22)])
    assert grader.grade(drawn()).row["grade"] == 1


def test_grade_far_from_every_threshold_runs_one_view():
    grader, remaining = create_grader([(0.0, -6.0)] * 4)
    assert not grader.grade(drawn()).row["refer"]
    assert len(remaining) == 3


@given(st.floats(0, 4), st.floats(-9, 9), st.floats(-1, 1), st.floats(0.01, 0.75))
def test_find_decided_allows_no_oedema_change_within_the_margin(score, logit, shift, variance):
    means = {"score": np.array([score]), "oedema": np.array([logit])}
    shifted = logit + shift * OEDEMA_MARGIN * np.sqrt(variance)
    is_unchanged = (
        DECISION.judge(score, logit)["refer_for"] == (DECISION.judge(score, shifted)["refer_for"])
    )
    assert is_unchanged or not find_decided(DECISION, means, variance)[0]


def test_predict_with_the_starter_decides_as_every_pass_does():
    default, every_pass = (
        Grader.load(every_pass=every_pass).predict(real("test_images"))
        for every_pass in (False, True)
    )
    columns = ["status", "grade", "refer_for"]
    assert default[columns].equals(every_pass[columns])
    assert (default["score"] != every_pass["score"]).any()
