"""The resolver: no patient id holds two people, and no split separates one person's images."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aptos import InputError
from aptos.data.patient_groups import group_patients
from aptos.data.patient_ids import Identity, IdentitySources, resolve_identities

COPY_SUFFIXES = ("", " (2)", "_macula", "_02", " - Copy", "b", ".1", "_jpeg.rf.0a1b77")
# Each has a patient number, and may have a time or an index that differs between the two eyes.
LAYOUTS = (
    "05-01-2024_{os}_{id}",
    "240105_{os}_{id}",
    "CR2_{os}_{id}",
    "NW400_{os}_{id}",
    "site1_{letter}_{id}",
    "IMG_{letter}_{id}",
    "{id}_20260304_0915{index:02}_Color_{letter}_001",
    "{id}_2026-03-04_09-15-{index:02}_{os}",
    "{id}_20260304T0915{index:02}_{os}",
    "{id}_202603040915{index:02}_{os}",
    "20260304_0915{index:02}_{id}_{os}",
    "{id}_04-03-2026_9.15.{index:02}_AM_{os}",
    "AB{id}_20260304_0915{index:02}_{letter}",
    "{id}_{index:03}_{letter}",
    "{id}_field{index}_{os}",
    "{id}_{os}_20260304_0915{index:02}",
    "{id}/IMG{index}_{letter}",
    "{id}/20260304_0915{index:02}_{os}",
    "{id}/{os}/IMG_000{index}",
    "batch{index}/{id}_{os}",
    "{id}_{index}",
)


def resolve_paths(*paths, name_pattern=None):
    return resolve_identities([IdentitySources(f"{path}.jpg") for path in paths], name_pattern)


def resolve_stated(*patients):
    return resolve_identities(
        IdentitySources(f"image{index}.jpg", Identity(patient))
        for index, patient in enumerate(patients)
    )


def get_fields(identities):
    return [(identity.patient, identity.eye, identity.visit_date) for identity in identities]


def get_patients(identities):
    return [identity.patient for identity in identities]


@pytest.mark.parametrize(
    ("path", "patient", "eye"),
    [
        *((f"10_left{suffix}", "10", "left") for suffix in COPY_SUFFIXES),
        ("0_left", "0", "left"),
        ("0001_OI_f_1", "0001", "left"),
        ("20_123_right_01", "20_123", "right"),
        ("Image_01R", "Image_01", "right"),
        ("27_l12", "27", "left"),
        ("Patient002_L", "Patient002", "left"),
        ("002/IMG1_L", "002/IMG1", "left"),
        ("clinic/7_OD2", "clinic/7", "right"),
        ("clinic/7/right", "clinic/7", "right"),
        ("p7/LEFT", "p7", "left"),
        ("3/fundus_left", "3/fundus", "left"),
        ("10432/OD_01", "10432", "right"),
        ("Mild/left/10_left", "10", "left"),
        ("Le_Van_R_OS", "Le_Van_R", "left"),
        ("9001_eidon_nasal_cfp_l_1", "9001", "left"),
        ("20190123_left", "20190123", "left"),
        ("20190123/left", "20190123", "left"),
        ("12-03-45_left", "12-03-45", "left"),
        ("Smith_19600301_OD", "Smith_19600301", "right"),
        ("80001_Testname_R_04-03-2026_9.15.02.100_AM", "80001_Testname", ""),
        ("IMG_L_0042", "", "left"),
        ("05-01-2024_OS_10432", "", "left"),
        ("CR2_OD_10432", "", "right"),
        ("site1_L_0042", "", "left"),
        ("site1_L_7", "", "left"),
        ("2024_OD_012", "", "right"),
        ("240105_OS_12", "", "left"),
        ("1001_OD_123", "", "right"),
        ("2019_OD_001", "2019", "right"),
        ("70001_OD_123", "70001", "right"),
        ("unknown_left", "", "left"),
        ("10_left_right", "", ""),
        ("overlay_12", "", ""),
        ("colour", "", ""),
        ("8l2k9", "", ""),
        ("0a20240301bc", "", ""),
    ],
)
def test_resolver_reads_patient_and_eye_from_undated_name(path, patient, eye):
    assert get_fields(resolve_paths(path)) == [(patient, eye, "")]


@pytest.mark.parametrize(
    ("path", "patient", "visit_date"),
    [
        ("70001_20260304_091502_Color_R_001", "70001", "2026-03-04"),
        ("70001_OD_2026-03-04", "70001", "2026-03-04"),
        ("2026.03.04_70001_OD", "70001", "2026-03-04"),
        ("70001/2026/03/04/right", "70001", "2026-03-04"),
        ("north/2026-3-4/10_right", "north/10", "2026-03-04"),
        ("export_2026-09-09/10_20260304_right", "export/10", "2026-03-04"),
        ("20240301_OD_0042", "", "2024-03-01"),
        ("clinic/20240301_091502_OD", "", "2024-03-01"),
        ("70001_20260231_OD", "70001_20260231", ""),
        ("70001_OD_04-03-2026", "70001", ""),
    ],
)
def test_resolver_takes_only_year_first_date_as_visit(path, patient, visit_date):
    assert get_fields(resolve_paths(path)) == [(patient, "right", visit_date)]


def test_resolver_keeps_visits_apart_when_their_dates_are_not_year_first():
    identities = resolve_paths("7_OD_04-03-2024", "7_OS_04-03-2024", "7_OD_05-03-2026")
    assert get_patients(identities) == ["7 (04-03-2024)", "7 (04-03-2024)", "7 (05-03-2026)"]
    assert group_patients(identities).tolist() == [0, 0, 0]


def test_resolver_reads_letter_as_eye_when_some_patient_has_both():
    identities = resolve_paths("1_Doe_R", "1_Doe_L", "2_Roe_R")
    assert [identity.eye for identity in identities] == ["right", "left", "right"]


def test_resolver_doubts_small_number_when_same_prefix_has_large_one():
    assert get_patients(resolve_paths("K3_OD_7", "K3_OD_8", "K3_OD_104")) == ["", "", ""]


@given(
    layout=st.sampled_from(LAYOUTS),
    ids=st.lists(st.integers(10_000, 99_999), min_size=2, max_size=70, unique=True),
)
def test_resolver_never_merges_people_and_split_never_separates_eyes(layout, ids):
    eyes = [("OD", "R", 1), ("OS", "L", 2)]
    paths = [
        layout.format(id=id_, os=os, letter=letter, index=index)
        for id_ in ids
        for os, letter, index in eyes
    ]
    identities = resolve_paths(*paths)
    patients, groups = get_patients(identities), group_patients(identities).tolist()
    known = [patient for patient in patients[::2] if patient]
    assert len(known) == len(set(known))
    assert groups[::2] == groups[1::2]
    if not layout.startswith("batch"):  # There a directory qualifies the id.
        assert patients[::2] == patients[1::2]
    if not layout.startswith("240105"):  # There either number may be the patient.
        assert len(set(groups)) == len(ids)


@pytest.mark.parametrize(
    ("paths", "patient"),
    [
        (["05-01-2024_OS_10432", "05-01-2024_OD_10432"], "10432"),
        (["CR2_OD_10432", "CR2_OS_10432"], "10432"),
        (["site1_L_0042", "site1_R_0042"], "0042"),
        (["70001_001_R", "70001_002_L"], "70001"),
        (["002/IMG1_L", "002/IMG2_R"], "002"),
        (["Jo_Doe_20240301_091502_OD", "Jo_Doe_20240301_091547_OS"], "Jo_Doe"),
    ],
)
def test_ambiguous_names_give_one_message_whose_pattern_resolves_them(paths, patient, capsys):
    assert get_patients(resolve_paths(*paths)) == ["", ""]
    (message,) = capsys.readouterr().err.splitlines()
    pattern = re.search(r"--name-pattern '(.*?)'", message)[1]
    identities = resolve_paths(*paths, name_pattern=pattern)
    assert get_patients(identities) == [patient, patient]
    assert {identity.eye for identity in identities} == {"left", "right"}
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("{day}-{month}-{year}_{eye}_{patient}", "05-01-2024_os_7", ("7", "left", "2024-01-05")),
        ("{month}-{day}-{year}_{eye}_{patient}.jpg", "May-1-24_R_7", ("7", "right", "2024-05-01")),
        ("{patient}_{eye}_{patient}", "site1_L_0042", ("site1_0042", "left", "")),
        ("*_{eye}_{patient}", "north/2024-01-05/CR2_OD_7", ("north/7", "right", "2024-01-05")),
        ("*/*_{eye}_{patient}", "north/CR2_OD_7", ("7", "right", "")),
        ("{patient}\\{date}\\*", "Doe (J)/20240105/1", ("Doe (J)", "", "2024-01-05")),
        ("{patient}_{eye}", "NA_left", ("", "left", "")),
    ],
)
def test_name_pattern_gives_named_fields(pattern, path, expected):
    assert get_fields(resolve_paths(path, name_pattern=pattern)) == [expected]


def test_name_pattern_leaves_other_names_unknown_and_lists_them(capsys):
    identities = resolve_paths("a_OD_7", "8_left", name_pattern="*_{eye}_{patient}")
    assert get_patients(identities) == ["7", ""]
    assert "do not match the name pattern '*_{eye}_{patient}': 8_left" in capsys.readouterr().err


def test_name_pattern_groups_one_id_across_directories():
    identities = resolve_paths("a/x_OD_7", "b/y_OS_7", "a/x_OD_8", name_pattern="*_{eye}_{patient}")
    assert group_patients(identities).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{id}_{eye}", "the fields are"),
        ("{patient_{eye}", "the fields are"),
        ("*_{eye}", "no {patient}"),
        ("{patient}_{eye}_{eye}", "repeats {eye}"),
        ("{patient}_{year}", "all of {year}"),
    ],
)
def test_invalid_name_pattern_raises_with_cause(pattern, message):
    with pytest.raises(InputError, match=message):
        resolve_paths("a", name_pattern=pattern)


def test_sources_win_in_order_stated_pattern_recorded_name():
    stated, recorded = Identity("s", "", "2021-01-01"), Identity("r", "left", "2022-02-02")
    path = "7_20230303_OD.dcm"
    sources = [IdentitySources(path, stated, recorded), IdentitySources(path, recorded=recorded)]
    assert get_fields(resolve_identities(sources)) == [
        ("s", "left", "2021-01-01"),
        ("r", "left", "2022-02-02"),
    ]
    assert get_fields(resolve_identities(sources, "{patient}_{date}_{eye}")) == [
        ("s", "right", "2021-01-01"),
        ("7", "right", "2023-03-03"),
    ]


@pytest.mark.parametrize(
    "cell", ["NA", "n/a", "#N/A", "#REF!", "NaN", "<NA>", "NULL", "?", "-", "-1", "0", "Unknown"]
)
def test_stated_placeholder_is_no_patient_and_joins_nothing(cell):
    identities = resolve_stated(cell, cell, "7")
    assert get_patients(identities) == ["", "", "7"]
    assert group_patients(identities).tolist() == [0, 1, 2]
    assert get_patients(resolve_identities([IdentitySources("9_OD", Identity(cell))])) == ["9"]


def test_stated_zero_is_a_patient_where_ids_count_from_zero():
    assert get_patients(resolve_stated(*"001122")) == [*"001122"]
    assert get_patients(resolve_stated(*"00012")) == ["", "", "", "1", "2"]


@pytest.mark.parametrize(
    "cell",
    [
        "1.97001E+11",
        "1,97001E+11",
        "2E+11",
        "197001000000",
        "110101199003071000",
        str(int(1.10101199e17)),
    ],
)
def test_rounded_id_is_no_patient_but_stays_in_one_fold(cell, capsys):
    identities = resolve_stated(cell, cell, "7")
    assert get_patients(identities) == ["", "", "7"]
    assert group_patients(identities).tolist() == [0, 0, 1]
    assert f"rounded them and several people may share each: {cell}." in capsys.readouterr().err


def test_number_with_all_its_digits_remains_a_patient():
    cells = "1.97001123456E+11", "7.000e+00", "12345678e012", "110101199003071234"
    assert get_patients(resolve_stated(*cells)) == ["197001123456", "7", *cells[2:]]
    assert get_patients(resolve_stated("1234567890123450")) == ["1234567890123450"]


def test_rounded_id_in_predictions_table_is_no_patient(capsys):
    sources = [IdentitySources(name, recorded=Identity("1.97001E+11")) for name in "ab"]
    identities = resolve_identities(sources)
    assert (get_patients(identities), group_patients(identities).tolist()) == (["", ""], [0, 0])
    assert "rounded" in capsys.readouterr().err


def test_groups_join_one_id_across_splits_grades_dates_and_padding():
    paths = "train/0/10_left", "Val/2/10_right", "2023-05/10_left", "10/2024/left", "010_OD"
    assert group_patients(resolve_paths(*paths, "train/11_left")).tolist() == [0] * 5 + [1]


def test_groups_do_not_chain_when_names_and_stated_ids_are_numbered_differently():
    sources = [
        IdentitySources(f"{number}_{eye}", Identity(str(number + 1)))
        for number in range(1, 9)
        for eye in ("left", "right")
    ]
    assert len(set(group_patients(resolve_identities(sources)))) == 8


def test_groups_do_not_join_ids_that_resemble_years_or_serial_file_numbers():
    paths = "images/2019_left", "images/2020_left", "0/001", "1/001", "Bo/2019/OD", "Bo/2020/OD"
    assert group_patients(resolve_paths(*paths)).tolist() == [0, 1, 2, 3, 4, 4]


def test_groups_do_not_join_the_patients_of_one_site():
    paths = [f"20_{number}_{eye}" for number in range(100, 105) for eye in ("left", "right")]
    assert len(set(group_patients(resolve_paths(*paths)))) == 5


@given(st.lists(st.text("0123_-./ LRODSab{}E+", max_size=24), max_size=6), st.randoms())
def test_resolver_accepts_any_text_and_ignores_order(texts, random):
    sources = [IdentitySources(text, Identity(text[::-1][:8] * (len(text) % 2))) for text in texts]
    shuffled = random.sample(sources, len(sources))
    identities = resolve_identities(sources)
    assert len(group_patients(identities)) == len(sources)
    assert dict(zip(sources, identities, strict=True)) == dict(
        zip(shuffled, resolve_identities(shuffled), strict=True)
    )


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("10_report.pdf", ("10", "2026-03-04")),
        ("10.PDF", ("10", "2026-03-04")),
        ("10_OD.pdf", ("10", "2026-03-04")),
        ("Bob/report.pdf", ("Bob", "")),
        ("11_2025-01-02_report.pdf", ("11", "2025-01-02")),
        ("11_report.pdf", ("", "")),
        ("12_report.pdf", ("", "")),
        ("Bob/report_12.pdf", ("", "")),
        ("report.pdf", ("", "")),
    ],
)
def test_report_joins_the_only_visit_that_its_path_fits(report, expected):
    paths = "10_20260304_OD.jpg", "11_20240102_OD.jpg", "11_20250102_OD.jpg", "Bob/OD.jpg", report
    identity = resolve_identities(map(IdentitySources, paths))[-1]
    assert (identity.patient, identity.visit_date) == expected


@pytest.mark.parametrize("people", [("Smith", "Jones"), ("A1", "B1"), ("Doe_Jo", "Doe_Al")])
@pytest.mark.parametrize(
    "prefix", ["", "CR2_", "clinic/", "screening_", "20260304_", "2026-03-04_", "05-01-2024_"]
)
def test_varying_word_after_eye_is_ambiguous_and_merges_nobody(prefix, people, capsys):
    paths = [f"{prefix}{eye}_{person}" for person in people for eye in ("OD", "OS")]
    identities = resolve_paths(*paths)
    assert get_patients(identities) == [""] * 4
    groups = group_patients(identities)
    assert (groups[0], groups[2]) == (groups[1], groups[3])
    pattern = re.search(r"--name-pattern '(.*?)'", capsys.readouterr().err)[1]
    patients = get_patients(resolve_paths(*paths, name_pattern=pattern))
    assert [patient.removeprefix("clinic/") for patient in patients[::2]] == list(people)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["Bob/left_blurred", "Bob/left_retake", "Bob/right_good"], "Bob"),
        (["Bob_OD_macula", "Bob_OD_disc", "Bob_OD - Copy", "Bob_OD_a", "Bob_OD_b"], "Bob"),
        (["Bob_OD_Acme", "Bob_OS_ACME", "Bob_OS_Acme_2"], "Bob"),
        (["10_OD_Smith", "10_OS_Smyth"], "10"),
        (["AB1234_OD_Smith", "AB1234_OS_Smyth"], "AB1234"),
    ],
)
def test_word_after_eye_that_names_no_other_person_keeps_the_patient(paths, expected):
    assert set(get_patients(resolve_paths(*paths))) == {expected}


@pytest.mark.parametrize(
    "paths",
    [
        ("Smith_02-01-1950_20260304_OD", "Smith_02-03-1961_20260304_OD"),
        ("2026-03-04/Smith_02-01-2005_OD", "2026-03-04/Smith_02-03-2007_OD"),
        ("2026-09-09/7_OD_04-03-2024", "2026-09-09/7_OD_05-03-2026"),
        ("7_OD_baseline", "7_OD_follow-up"),
        ("7_OD_visit1", "7_OD_visit_2"),
        ("7_OD_month6", "7_OD_month12"),
    ],
)
def test_birth_dates_and_visit_labels_in_names_keep_rows_apart(paths):
    first, second = get_patients(resolve_paths(*paths))
    assert "" != first != second != ""


@pytest.mark.parametrize(
    ("image", "report", "expected"),
    [
        ("10_OD.jpg", "report.pdf", "10"),
        ("10_OD.jpg", "Report_10.pdf", "10"),
        ("Bob/10_OD.jpg", "Bob/exam report.pdf", "Bob/10"),
        ("10_OD.jpg", "report_11.pdf", ""),
        ("10_OD.jpg", "Alice.pdf", ""),
        ("Bob/10_OD.jpg", "report.pdf", ""),
    ],
)
def test_report_with_a_generic_name_joins_the_only_visit_in_its_directory(image, report, expected):
    assert resolve_identities(map(IdentitySources, (image, report)))[1].patient == expected


def test_report_keeps_its_stated_patient_when_a_file_name_has_that_id():
    sources = [IdentitySources("1_OD.jpg", Identity("2")), IdentitySources("a.pdf", Identity("1"))]
    assert get_patients(resolve_identities(sources)) == ["2", "1"]


@pytest.mark.parametrize("modality", ["FA", "FFA", "ICG", "OCT"])
def test_modality_in_a_companions_name_is_no_part_of_the_id(modality):
    assert get_fields(resolve_paths(f"10432_{modality}_L")) == [("10432", "left", "")]
