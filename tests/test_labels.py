import csv
import io
import os
import shutil

import openpyxl
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from aptos import InputError
from aptos.data import spreadsheets
from aptos.data.columns import Columns
from aptos.data.images import find_images
from aptos.data.labels import Label, locate, match, read_ids, read_labels
from aptos.data.names import parse_grade
from aptos.data.patient_ids import IdentitySources, resolve_identities


def read(tmp_path, text, **columns):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    rows = read_labels(tmp_path / "labels.csv", Columns(**columns))
    return [(row.image, row.grade, row.patient, row.eye) for row in rows]


LAYOUTS = {
    "aptos": (
        "id_code,diagnosis\n12345678e012,2\n000000000001,0\n",
        [("12345678e012", 2, "", ""), ("000000000001", 0, "", "")],
    ),
    "eyepacs": (
        "image,level,Usage\n10_left,0,Public\n10_right,4,Public\n",
        [("10_left", 0, "", ""), ("10_right", 4, "", "")],
    ),
    "idrid": (
        "Image name,Retinopathy grade,Risk of macular edema ,,,,,,,,,\r\n"
        "IDRiD_001,3,2,,,,,,,,,\r\n",
        [("IDRiD_001", 3, "", "")],
    ),
    "messidor-2": (
        "image_id,adjudicated_dr_grade,adjudicated_dme,adjudicated_gradable\n"
        "a.png,1,0,1\nb.JPG,,,0\nc.png,0,0,0\n",
        [("a.png", 1, "", ""), ("b.JPG", None, "", ""), ("c.png", None, "", "")],
    ),
    "ddr": (
        "007-0004-000.jpg 0\n007-0005-000.jpg 5\n",
        [("007-0004-000.jpg", 0, "", ""), ("007-0005-000.jpg", None, "", "")],
    ),
    "deepdrid": (
        "patient_id,image_id,image_path,Overall quality,"
        "left_eye_DR_Level,right_eye_DR_Level,patient_DR_Level\n"
        "1,1_l1,\\train\\1\\1_l1.jpg,0,0,,3\n1,1_l2,\\train\\1\\1_l2.jpg,0,,3,3\n",
        [("1_l1", 0, "1", "left"), ("1_l2", 3, "1", "right")],
    ),
    "brset": (
        "image_id,patient_id,camera,exam_eye,DR_SDRG,DR_ICDR,diabetic_retinopathy\n"
        "img1,7,A,1,4,2,1\nimg2,7,A,2,0,0,0\n",
        [("img1", 2, "7", "right"), ("img2", 0, "7", "left")],
    ),
    "pandas index": (",image,grade\n0,a,1\n1,b,2\n", [("a", 1, "", ""), ("b", 2, "", "")]),
    "numpy": ("image,grade,patient\na,2.000e+00,7.0\n", [("a", 2, "7", "")]),
    "excel hint": ("sep=;\nimage;grade\na;1,0\n", [("a", 1, "", "")]),
    "python's None": ("image,grade\na,0\nb,None\n", [("a", 0, "", ""), ("b", None, "", "")]),
    "the word None": ("image,grade\na,Mild\nb,None\n", [("a", 1, "", ""), ("b", 0, "", "")]),
    "gradable in words": (
        "image,grade,Gradeable\na,0,Not gradable\nb,0,F\nc,0,1.0\nd,0,\n",
        [("a", None, "", ""), ("b", None, "", ""), ("c", 0, "", ""), ("d", 0, "", "")],
    ),
    "gradable with a decimal comma": (
        "image;grade;gradable\na;0;0,0\nb;0;1,0\n",
        [("a", None, "", ""), ("b", 0, "", "")],
    ),
    "ungradable column": (
        "image,grade,ungradable\na,0,1\nb,0,0\n",
        [("a", None, "", ""), ("b", 0, "", "")],
    ),
    "one-word title": ("Image\nimage,grade\na,1\nb,2\n", [("a", 1, "", ""), ("b", 2, "", "")]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layouts(layout, tmp_path):
    text, expected = LAYOUTS[layout]
    assert read(tmp_path, text) == expected


IDS = st.text("abcXYZ019_-é漢=, ;", min_size=1, max_size=12).map(lambda text: f"x{text}z")
SPELLINGS = [
    ["0", "1", "2", "3", "4"],
    ["0.0", "1.0", "2.0", "3.0", "4.0"],
    ["No_DR", "Mild", "Moderate", "Severe", "Proliferate_DR"],
    ["no DR", "MILD NPDR", "Moderate non-proliferative", "3 - severe", "PDR"],
]


@settings(max_examples=300)
@given(
    rows=st.dictionaries(IDS, st.integers(0, 4), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "xlsx"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from(
        [("id_code", "diagnosis"), ("Image Name", " GRADE "), ("FILE", "Level")]
    ),
    title=st.sampled_from([[], [["Screening export"], []], [["Image grade list, 2024", ""]]]),
    spelling=st.sampled_from(SPELLINGS),
    gaps=st.booleans(),
    swap=st.booleans(),
)
def test_however_it_is_saved_it_reads_the_same(
    tmp_path_factory, rows, separator, encoding, ending, header, title, spelling, gaps, swap
):
    table = [header, *((image, spelling[grade]) for image, grade in rows.items())]
    table = title + [
        line for row in table for line in [row[::-1] if swap else row] + [("", "")] * gaps
    ]
    path = tmp_path_factory.getbasetemp() / "saved"
    if encoding == "xlsx":
        book = openpyxl.Workbook()
        for row in table:
            book.active.append(row)
        book.save(path)
    else:
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator=ending).writerows(table)
        path.write_bytes(text.getvalue().encode(encoding))
    assert {label.image: label.grade for label in read_labels(path)} == rows


@given(st.binary(max_size=200) | st.text(',;\n"ab01 ', max_size=60).map(str.encode))
def test_any_bytes_give_labels_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "junk"
    path.write_bytes(content)
    try:
        outcome = all(label.grade in (None, 0, 1, 2, 3, 4) for label in read_labels(path))
    except InputError as error:
        outcome = "junk" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,grade\na,0\n\nb,7\n", "row 4: '7'"),
        ("image,grade\na,0\nb,2.5\n", "row 3: '2.5'"),
        ("image,grade\na,0\nb,-1\n", "row 3: '-1'"),
        ("image,grade\na,0\nb,5\n", "--ungradable"),
        ("a.jpg 1\nb.jpg 5\n", "row 2: '5'"),
        ("image,grade\n,1\n", "row 2: the image's id is empty"),
        ("image,grade,label\na,1,0\n", "--grade-column"),
        ("image,DR,label\na,4,1\nb,0,0\n", "only 0 and 1.*'DR'"),
        ("image,grade,gradable\na,0,poor\n", "row 2: `gradable`"),
        ("image,grade\na,1\nimage,grade,eye\nb,2,l\nc,2,r\n", "row 2: this looks like a label"),
        ("my a.jpg 3\nb.jpg 0\nc.jpg 1\n", "row 1: this looks like a label"),
        ("image,oedema\na,1\n", "--grade-column"),
        ("snapshot,grade\na,1\n", "--image-column"),
        ("image,grade\na,1\nb,2\nc,d,3\n", "row 4: 3 cells"),
        ('image,grade\na,1\n"b,2\nc,3\n', "quote"),
        ("image,grade\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_mistakes_are_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_options_settle_what_is_ambiguous(tmp_path):
    text = "Foto,Leser 1,Leser 2,Akte\na,1,2,p\nb,0,9,q\n"
    options = {"image": "foto", "grade": "Leser 2", "patient": "Akte", "ungradable": "9"}
    assert read(tmp_path, text, **options) == [("a", 2, "p", ""), ("b", None, "q", "")]


def test_a_patient_merged_over_both_eyes_counts_for_both(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Export"], ["image", "grade", "patient"], ["a", 1, "p"], ["b", 2], ["c", 0]):
        book.active.append(row)
    for cells in ("A1:C1", "C3:C4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "labels.xlsx")
    assert [row.patient for row in read_labels(tmp_path / "labels.xlsx")] == ["p", "p", ""]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_accents_survive(encoding, tmp_path):
    (tmp_path / "labels.csv").write_text("image,grade\né,1\n", encoding)
    assert read_labels(tmp_path / "labels.csv")[0].image == "é"


def test_a_table_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big.csv").touch()
    os.truncate(tmp_path / "big.csv", spreadsheets.MAX_BYTES + 1)
    with pytest.raises(InputError, match="past the limit"):
        read_labels(tmp_path / "big.csv")


def test_a_test_file_keeps_its_ids_as_text(tmp_path):
    (tmp_path / "test.csv").write_text("Test set\nid_code\n12345678e012\n007\nmy photo 1\nb\n")
    assert [row.image for row in read_ids(tmp_path / "test.csv")] == [
        "12345678e012",
        "007",
        "my photo 1",
        "b",
    ]


def test_a_folder_for_each_grade(photos, tmp_path):
    for name in ["No_DR", "Mild", "Moderate", "Severe", "Proliferate_DR"]:
        (tmp_path / "set" / name).mkdir(parents=True)
        shutil.copy(photos / "0.jpg", tmp_path / "set" / name / "7_left.jpg")
    labels = read_labels(tmp_path / "set")
    assert [label.grade for label in labels] == [1, 2, 0, 4, 3]
    sources = [IdentitySources(label.image, label.identity) for label in labels]
    assert {identity.patient for identity in resolve_identities(sources)} == {"7"}
    with pytest.raises(InputError, match="named after a grade"):
        read_labels(photos)


@pytest.mark.parametrize("text", ["DR", "2.5", "1e1", "mild 3", "severe?ish", "NPDR", "-", ""])
def test_what_is_not_a_grade(text):
    assert parse_grade(text) is None


@pytest.mark.parametrize(
    ("identifier", "expected"),
    [
        ("a", "x/A.PNG"),
        ("a.jpg", "x/A.PNG"),
        ("C:\\export\\x\\a.png", "x/A.PNG"),
        ("b.png", "b.png"),
        ("y/c", "y/c.jpg"),
        ("7", "007.jpg"),
        ("e\u0301", "\u00e9.jpg"),
        ("1.2.840", "1.2.840"),
        ("./=d.jpg", "=d.jpg"),
        ("z/c", None),
    ],
)
def test_ids_find_their_files(identifier, expected):
    names = [
        "x/A.PNG",
        "b.png",
        "b.jpg",
        "x/c.jpg",
        "y/c.jpg",
        "007.jpg",
        "\u00e9.jpg",
        "1.2.840",
        "=d.jpg",
    ]
    assert [names[row] for row in match([Label(identifier, 0, "")], names).found] == [
        expected
    ] * bool(expected)


def test_an_id_with_two_files_or_two_grades_is_refused():
    for names in (["b.png", "b.jpg"], ["x/b.png", "b.png"]):
        with pytest.raises(InputError, match="row 2: 'b' matches more than one"):
            match([Label("b", 0, "row 2")], names)
    with pytest.raises(InputError, match=r"0 \(row 2\) and 1 \(row 3\)"):
        match([Label("b", 0, "row 2"), Label("b.png", 1, "row 3")], ["b.png"])


def test_finding_images_sniffs_content_and_ends_link_loops(photos):
    (photos / "Ünï/深").mkdir(parents=True)
    (photos / "0.jpg").rename(photos / "Ünï/深/X.JPEG")
    (photos / "1.jpg").rename(photos / "no-extension")
    (photos / "Ünï/loop").symlink_to(photos)
    for name in ("notes.txt", "._2.jpg", "phone.heic"):
        (photos / name).write_text("text")
    names = [file.name for file in find_images([photos])]
    assert names == [
        "2.jpg",
        "3.jpg",
        "4.jpg",
        "5.jpg",
        "no-extension",
        "phone.heic",
        "Ünï/深/X.JPEG",
    ]


def test_equal_names_in_two_folders_are_told_apart(photos, tmp_path):
    other = shutil.copytree(photos, tmp_path / "other")
    names = [file.name for file in find_images([photos, other])]
    assert (names[0], names[6], len(names)) == ("photos/0.jpg", "other/0.jpg", 12)


def test_an_old_workbook_reads_like_a_new_one(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("grades")
    for row, cells in enumerate([("image", "grade"), (7, 2), ("b", 0)]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    sheet.write(0, 2, "patient")
    sheet.write_merge(1, 2, 2, 2, 15)
    book.save(tmp_path / "labels.xls")
    found = [(row.image, row.grade, row.patient) for row in read_labels(tmp_path / "labels.xls")]
    assert found == [("7", 2, "15"), ("b", 0, "15")]


def test_a_stray_cell_far_from_the_table_is_refused_before_it_fills_the_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["image", "grade"])
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(InputError, match="row 1,048,576 and column 16,384"):
        read_labels(tmp_path / "labels.xlsx")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("filename, Mild, No_DR, Severe\na, 0, 0, 1\nb, 0, 1, 0\nc, 0, 0, 0\n", [3, 0, None]),
        ("image_id,DR_Levels\na,4\n", [4]),
        ("image_path,DR_level,position\na,0,left_eye\nb,5,right_eye\n", [0, None]),
        ("filename, Mild, No_DR, Severe\na, 1, 0, 1\n", "row 2: .* one 1"),
        ("Image name,Ophthalmologic department,Retinopathy grade\na,x,3\n", "another scale"),
    ],
)
def test_more_published_layouts(text, expected, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_labels(tmp_path / "labels.csv")
    else:
        assert [row.grade for row in read_labels(tmp_path / "labels.csv")] == expected


def test_folders_with_a_letter_to_sort_by_are_grades():
    folders = "anodr", "bmilddr", "cmoderatedr", "dseveredr", "eproliferativedr"
    assert list(map(parse_grade, folders)) == [0, 1, 2, 3, 4]


def test_an_id_with_a_folder_finds_no_file_in_a_folder_of_another_name(tmp_path):
    ids = [Label(image, 0, "") for image in ("test/001.jpg", "data/train/002.jpg", "set/7/a.jpg")]
    names = ["001.jpg", "002.jpg", "7/a.jpg"]
    assert locate(ids, names, tmp_path / "test" / "set" / "train") == [None, 1, 2]


def test_mbrset_columns_give_grade_oedema_patient_and_eye(tmp_path):
    (tmp_path / "labels.csv").write_text(
        "patient,age,file,laterality,final_artifacts,final_quality,final_icdr,final_edema\n"
        "1,60,1.1.jpg,right,no,yes,3.0,yes\n1,60,1.3.jpg,left,no,yes,0.0,no\n"
        "2,61,2.1.jpg,right,yes,no,,\n"
    )
    labels = read_labels(tmp_path / "labels.csv")
    assert [(row.image, row.grade, row.oedema, row.patient, row.eye) for row in labels] == [
        ("1.1.jpg", 3, True, "1", "right"),
        ("1.3.jpg", 0, False, "1", "left"),
        ("2.1.jpg", None, None, "2", "right"),
    ]


def test_named_oedema_column_wins_and_must_be_valid(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("image,grade,Risk of macular edema,CSME,stage\na,2,1,yes,3\nb,2,2,no,0\n")
    for name, expected in (("csme", [True, False]), ("Risk of macular edema", [False, True])):
        assert [row.oedema for row in read_labels(path, Columns(oedema=name))] == expected
    for name, message in (("stage", "row 2: .* because of '3'"), ("absent", "no column 'absent'")):
        with pytest.raises(InputError, match=message):
            read_labels(path, Columns(oedema=name))
