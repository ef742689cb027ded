"""The worst-image rule, and which ungraded images are no reason for a retake."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aptos.imaging.companion import MONOCHROME_REASON, mark_companion
from aptos.imaging.quality import FAULTS
from aptos.inference.aggregation import aggregate_eyes, aggregate_patients, find_superseded
from aptos.inference.predictions import NOT_JUDGED, conclude

UNGRADED = NOT_JUDGED | {"status": "ungradable"}
RESULTS = {
    "clear": {"status": "graded", "grade": 0, "score": 0.1, "refer_for": ""},
    "severe": {"status": "graded", "grade": 3, "score": 3.1, "refer_for": "retinopathy"},
    "blurred": UNGRADED | {"reason": FAULTS["blur"]},
    "suspicious": conclude(
        {"grade": 2, "p_referable": 0.6, "refer_for": "retinopathy"}, 0.4, FAULTS["blur"], 0.75
    ),
    "corrupt": UNGRADED | {"status": "unreadable", "reason": "the file is cut off or corrupt"},
    "red-free": UNGRADED | {"reason": MONOCHROME_REASON},
    "report": UNGRADED | {"status": "unreadable", "reason": mark_companion("a PDF")},
}
DATE = "2026-03-04"


def build_row(result, eye="left", visit_date=DATE, patient="1", image="a.jpg"):
    identity = {"image": image, "patient": patient, "eye": eye, "visit_date": visit_date}
    return RESULTS[result] | identity


@pytest.mark.parametrize(
    ("result", "eye", "graded_eyes", "expected"),
    [
        ("blurred", "left", ["left"], True),
        ("blurred", "left", ["right"], False),
        ("blurred", "left", [""], False),
        ("blurred", "", [""], False),
        ("blurred", "", ["left"], False),
        ("blurred", "", ["left", "right"], True),
        ("suspicious", "left", ["left", "right"], False),
        ("corrupt", "left", ["left", "right"], False),
        ("red-free", "left", ["left"], True),
        ("red-free", "left", ["right"], False),
        ("red-free", "", ["left"], False),
        ("red-free", "", ["left", "right"], True),
        ("red-free", "", [""], True),
        ("report", "", ["left"], True),
        ("report", "", [], False),
    ],
)
def test_ungraded_image_is_superseded_only_if_its_eye_was_graded(
    result, eye, graded_eyes, expected
):
    rows = [build_row(result, eye), *(build_row("clear", side) for side in graded_eyes)]
    assert find_superseded(rows) == [expected] + [False] * len(graded_eyes)
    (visit,) = aggregate_patients(rows)
    assert visit["refer_for"] == ("" if expected else "retake")
    assert ("superseded" in visit["flag"]) == (expected and result == "blurred")


@pytest.mark.parametrize(
    ("ungraded_fields", "graded_fields", "expected"),
    [
        ({}, {"visit_date": "2020-01-05"}, False),
        ({}, {"visit_date": ""}, False),
        ({"visit_date": ""}, {}, False),
        ({}, {"patient": "2"}, False),
        ({"patient": ""}, {"patient": ""}, False),
        ({}, {"image": "retakes/a.jpg"}, True),
        ({"visit_date": ""}, {"visit_date": "", "image": "b.jpg"}, True),
        ({"visit_date": ""}, {"visit_date": "", "image": "baseline/a.jpg"}, False),
        (
            {"visit_date": "", "image": "1_L_07-03-2026.jpg"},
            {"visit_date": "", "image": "1_L_05-01-2024.jpg"},
            False,
        ),
    ],
)
def test_retake_supersedes_only_within_one_visit(ungraded_fields, graded_fields, expected):
    rows = [build_row("blurred", **ungraded_fields), build_row("clear", **graded_fields)]
    assert find_superseded(rows) == [expected, False]
    for aggregate in (aggregate_eyes, aggregate_patients):
        assert any(row["refer"] for row in aggregate(rows)) != expected


def test_retake_that_shows_disease_is_referred_for_the_disease_alone():
    (eye,) = aggregate_eyes([build_row("blurred"), build_row("severe", image="b.jpg")])
    assert (eye["grade"], eye["refer_for"], eye["worst_image"]) == (3, "retinopathy", "b.jpg")


def test_aggregate_patients_takes_the_worse_eye_flags_gaps_and_sorts_by_urgency():
    rows = [
        build_row("clear", "left", patient="a"),
        build_row("clear", "left", patient="b"),
        build_row("blurred", "right", patient="b"),
        build_row("clear", "left", patient="c"),
        build_row("severe", "right", patient="c"),
        build_row("severe", "", patient="") | {"grade": 4},
    ]
    assert [(row["grade"], row["refer"], row["flag"]) for row in aggregate_patients(rows)] == [
        (4, True, "patient unknown"),
        (3, True, ""),
        (0, True, "right eye not graded"),
        (0, False, "right eye missing"),
    ]


@given(
    st.lists(
        st.builds(
            build_row,
            st.sampled_from(list(RESULTS)),
            st.sampled_from(["left", "right", ""]),
            st.sampled_from([DATE, "2020-01-05", ""]),
            st.sampled_from(["1", ""]),
        )
    )
)
def test_aggregation_counts_every_image_and_clears_no_unseen_eye(rows):
    rows = [row | {"image": f"{index}.jpg"} for index, row in enumerate(rows)]
    visits, eyes = aggregate_patients(rows), aggregate_eyes(rows)
    assert sum(visit["images"] for visit in visits) == sum(eye["images"] for eye in eyes)
    assert sum(visit["images"] for visit in visits) == len(rows)
    assert all(eye["refer"] for eye in eyes if eye["eye"] and eye["grade"] is None)
    referred = {(visit["patient"], visit["visit_date"]) for visit in visits if visit["refer"]}
    assert all((row["patient"], row["visit_date"]) in referred for row in rows if row["grade"])
    for visit in (visit for visit in visits if not visit["refer"]):
        members = [
            row
            for row in rows
            if (row["patient"], row["visit_date"]) == (visit["patient"], visit["visit_date"])
            and (row["patient"] or row["image"] == visit["worst_image"])
        ]
        assert {row["grade"] for row in members} - {None} == {0}
        assert all(visit[f"{row['eye']}_grade"] == 0 for row in members if row["eye"])
        assert not any("disease" in row.get("reason", "") for row in members)


@pytest.mark.parametrize("result", ["blurred", "red-free"])
@pytest.mark.parametrize("visit_date", [DATE, ""])
def test_names_with_two_dates_supersede_nothing_and_are_flagged(result, visit_date):
    rows = [
        build_row(result, visit_date=visit_date, image="1_L_07-03-2026.jpg"),
        build_row("clear", visit_date=visit_date, image="1_L_05-01-2024.jpg"),
    ]
    (visit,) = aggregate_patients(rows)
    assert (visit["refer_for"], "several visits" in visit["flag"]) == ("retake", True)


@pytest.mark.parametrize(
    ("hashes", "expected"), [("aa", "both eyes have the same file"), ("ab", ""), (["", ""], "")]
)
def test_one_file_saved_as_both_eyes_is_flagged(hashes, expected):
    sides = zip(("left", "right"), hashes, strict=True)
    rows = [build_row("clear", side) | {"sha256": sha256} for side, sha256 in sides]
    assert aggregate_patients(rows)[0]["flag"] == expected
