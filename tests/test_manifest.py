"""Visit dates in manifests, label files and DICOM tags."""

from datetime import date, datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aptos import InputError
from aptos.data.labels import read_labels
from aptos.data.manifest import read_manifest
from aptos.imaging.identity import identity
from tests.helpers import dicom, drawn

UNAMBIGUOUS_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y%m%d.0", "%Y.%m.%d", "%Y-%m-%d 09:15:02"),
    *("%Y-%m-%dT09:15:02+01:00", "%Y%m%d091502", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y"),
)


def read_dates(*cells, header="visit_date"):
    table = pd.DataFrame({"image": range(len(cells)), "patient": "p", header: cells})
    return [row.visit_date for row in read_manifest(table)]


@given(st.dates(date(1990, 1, 1), date(2049, 1, 1)), st.sampled_from(UNAMBIGUOUS_FORMATS))
def test_manifest_reads_unambiguous_date_in_any_spelling(visit, date_format):
    assert read_dates(visit.strftime(date_format), "", "NA") == [visit.isoformat(), "", ""]


@pytest.mark.parametrize("header", ["Visit date", "StudyDate", "exam_date", "Date"])
def test_manifest_takes_order_of_day_and_month_from_whole_column(header):
    assert read_dates("4/3/2026", "25/03/2026", header=header) == ["2026-03-04", "2026-03-25"]
    assert read_dates("4/3/2026 9:15 AM", "3/25/2026") == ["2026-04-03", "2026-03-25"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["04/03/2026"], "'04/03/2026' could be 2026-03-04 or 2026-04-03"),
        (["25/03/2026", "03/25/2026"], "mixes day-first and month-first"),
        (["25/03/2026", "soon"], "'soon' is not a date"),
        (["25/03/26"], "four-digit year"),
        (["46085"], "four-digit year"),
        (["2026-02-31"], "is not a date"),
    ],
)
def test_manifest_with_ambiguous_date_raises_with_cause(cells, message):
    with pytest.raises(InputError, match=f"{message}.*YYYY-MM-DD"):
        read_dates(*cells)


def test_manifest_reads_date_cells_of_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["image", "patient", "visit_date"])
    book.active.append(["a", 197001123456, date(2026, 3, 4)])
    book.active.append(["b", 7, datetime(2026, 4, 3, 9, 15)])
    book.save(tmp_path / "manifest.xlsx")
    assert [(row.patient, row.visit_date) for row in read_manifest(tmp_path / "manifest.xlsx")] == [
        ("197001123456", "2026-03-04"),
        ("7", "2026-04-03"),
    ]


def test_label_file_with_ambiguous_dates_is_read_without_them(capsys):
    table = pd.DataFrame({"image": ["a"], "grade": [2], "exam_date": ["04/03/2026"]})
    assert [(row.grade, row.visit_date) for row in read_labels(table)] == [(2, "")]
    assert "could be 2026-03-04 or 2026-04-03" in capsys.readouterr().err
    assert read_labels(table.assign(exam_date="2026-03-04"))[0].visit_date == "2026-03-04"


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"StudyDate": "20260304", "ContentDate": "20260305"}, "2026-03-04"),
        ({"StudyDate": "", "AcquisitionDateTime": "20260304091502.5+0100"}, "2026-03-04"),
        ({"StudyDate": "19000101"}, ""),
        ({}, ""),
    ],
)
@pytest.mark.parametrize("patient", ["7", "UNKNOWN"])
def test_dicom_gives_visit_date_and_uid_with_or_without_patient(tags, expected, patient):
    result = identity(dicom(drawn(), PatientID=patient, SOPInstanceUID="1.2.3", **tags))
    assert (result.visit_date, result.dicom_uid) == (expected, "1.2.3")
