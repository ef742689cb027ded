"""Every form in which Python hands over an image, and the lists that `Grader` gives."""

import io

import pandas as pd
import pytest
from PIL import ExifTags, Image

from aptos import InputError
from aptos.prediction.predict import run_prediction_job


def test_every_form_grades_as_the_file_does(grader, photos):
    paths = sorted(photos.iterdir())
    expected = grader.predict(paths)

    def opened():
        for path in paths:
            with path.open("rb") as file:
                yield file

    for images in (
        [path.read_bytes() for path in paths],
        [io.BytesIO(path.read_bytes()) for path in paths],
        {path.name: bytearray(path.read_bytes()) for path in paths},
        opened(),
    ):
        assert grader.predict(images)[["score", "sha256"]].equals(expected[["score", "sha256"]])
    assert grader.predict(map(Image.open, paths))["score"].equals(expected["score"])
    with paths[2].open("rb") as file:
        for one in (file, paths[2].read_bytes(), Image.open(paths[2])):
            assert grader.predict(one)["score"].tolist() == [expected["score"][2]]
            assert grader.grade(one).row["score"] == expected["score"][2]


@pytest.mark.parametrize(("mode", "form"), [("P", "PNG"), ("CMYK", "JPEG"), ("RGBA", "PNG")])
def test_a_pillow_image_is_read_in_its_colours_and_upright(mode, form, grader, photos):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    image = Image.open(photos / "3.jpg")
    (image.quantize() if mode == "P" else image.convert(mode)).save(file, form, exif=exif)
    from_file, from_pillow = grader.grade(file).row, grader.grade(Image.open(file)).row
    assert from_pillow == from_file | {"sha256": ""}
    assert from_pillow["camera"] == "356x536"


def test_what_is_broken_gets_a_row_and_what_is_no_image_a_message(grader, photos):
    half = (photos / "0.jpg").read_bytes()[:5000]
    (closed := Image.open(photos / "0.jpg")).close()
    table = grader.predict([b"", half, Image.open(io.BytesIO(half)), closed])
    assert (table["status"] == "unreadable").all()
    assert table["refer"].all()
    with (photos / "0.jpg").open() as text, pytest.raises(InputError, match='"rb"'):
        grader.predict(text)
    with pytest.raises(InputError, match="Received"):
        grader.predict([3])


def test_the_grader_gives_the_lists_that_the_command_writes(grader, photos, tmp_path):
    names = "1_left", "1_left2", "1_right", "2_right", "x", "3_left"
    for path, name in zip(sorted(photos.iterdir()), names, strict=True):
        path.rename(photos / f"{name}.jpg")
    (photos / "2_right2.jpg").touch()
    files = {name: tmp_path / f"{name}.csv" for name in ("patients", "eyes")}
    run_prediction_job(grader, [photos], tmp_path / "out.csv", **files)
    table = grader.predict(photos)
    for name, path in files.items():
        for source in (photos, table, pd.read_csv(tmp_path / "out.csv")):
            found = getattr(grader, name)(source).to_csv(index=False)
            assert found.lower() == path.read_text().lower()
    eyes = grader.eyes(table).set_index(["patient", "eye"])
    assert eyes["score"]["1", "left"] == table["score"][:2].max()
    assert eyes["refer_for"]["2", "right"].endswith("retake")
    manifest = pd.DataFrame({"image": ["x"], "patient": ["3"], "eye": ["R"]})
    assert sorted(grader.patients(grader.predict(photos, manifest))["patient"]) == ["1", "2", "3"]


def test_pages_and_people_are_kept_apart_in_every_form(grader, photos):
    first, second = Image.open(photos / "0.jpg"), Image.open(photos / "3.jpg")
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=[second])
    assert "several pages" in grader.grade(Image.open(file)).row["reason"]
    paths = [photos / "a" / "1_left.jpg", photos / "b" / "1_right.jpg"]
    for path in paths:
        path.parent.mkdir()
        first.save(path)
    assert grader.predict([paths[0], b"", paths[1]])["patient"].tolist() == ["a/1", "", "b/1"]
    with paths[0].open("rb") as one, paths[1].open("rb") as other:
        assert grader.predict([one, other])["patient"].tolist() == ["a/1", "b/1"]
    with pytest.raises(InputError, match="closed"):
        grader.predict(one)
    table = grader.predict(paths).assign(patient=[1234567890123451.0, 1234567890123452.0])
    assert len(grader.patients(table)) == 2
