import json
import os
import shutil

import pytest

from aptos.base.errors import JobError
from aptos.imaging import cache as caching
from aptos.imaging.cache import CropCache
from aptos.imaging.preprocess import preprocess
from tests.helpers import dicom, drawn


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("APTOS_CACHE", str(tmp_path / "cache"))
    return CropCache(96)


def test_the_cache_goes_by_content_and_decodes_nothing_twice(cache, photos, monkeypatch):
    (first,) = cache.fill([photos / "0.jpg"])
    assert (cache.read(first.sha256) == preprocess(photos / "0.jpg", [96]).crops[96]).all()
    monkeypatch.setattr(caching, "examine", lambda *_: pytest.fail("decoded again"))
    assert cache.fill([(photos / "0.jpg").rename(photos / "renamed.png")]) == [first]
    assert not CropCache(128).path(first.sha256).exists()
    assert cache.folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("suffix", [".npy", ".json"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[:200], lambda old: old[:200].ljust(len(old), b"\0")]
)
def test_a_damaged_entry_is_made_again(suffix, damage, cache, photos):
    (first,) = cache.fill([photos / "0.jpg"])
    crop, path = cache.read(first.sha256), cache.path(first.sha256).with_suffix(suffix)
    path.write_bytes(damage(path.read_bytes()))
    assert cache.fill([photos / "0.jpg"]) == [first]
    assert (cache.read(first.sha256) == crop).all()


def test_a_crop_that_is_lost_in_mid_run_is_named(cache, photos):
    (first,) = cache.fill([photos / "0.jpg"])
    os.truncate(cache.path(first.sha256), 0)
    with pytest.raises(JobError, match=first.sha256):
        cache.read(first.sha256)


def test_a_disk_without_room_is_found_before_it_is_filled(cache, photos, monkeypatch):
    paths, usage = sorted(photos.iterdir()), shutil.disk_usage(photos)
    cache.fill(paths[:1])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=50_000))
    with pytest.raises(JobError, match="APTOS_CACHE"):
        cache.fill(paths)
    assert len(list(cache.folder.rglob("*.npy"))) == 1
    assert len(cache.fill(paths[:2])) == 2  # What is there already needs no room.


def test_entry_of_earlier_release_is_examined_again_and_identity_is_not_stored(cache, tmp_path):
    tags = {"PatientID": "MRN77", "StudyDate": "20260304", "SOPInstanceUID": "1.2.3"}
    dicom(drawn(), **tags).save_as(path := tmp_path / "a.dcm", enforce_file_format=True)
    (first,) = cache.fill([path])
    assert (first.patient, first.visit_date, first.dicom_uid) == ("MRN77", "2026-03-04", "1.2.3")
    assert cache.fill([path]) == [first]
    record_path = cache.path(first.sha256).with_suffix(".json")
    assert "MRN77" not in record_path.read_text()
    record = json.loads(record_path.read_text()) | {"quality": 0.123}
    for key in ("version", "visit_date", "dicom_uid"):
        del record[key]
    record_path.write_text(json.dumps(record))
    assert cache.fill([path]) == [first]
