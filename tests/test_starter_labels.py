"""The conversion of the publishers' layouts for the starter's training."""

from tools.starter.labels import (
    SUSTECH_GRADE_COLUMN,
    iter_rfmid_findings,
    link_findings,
    read_sustech_grades,
)


def test_read_sustech_grades_replaces_the_laser_class_with_its_regrading(tmp_path):
    header = f"Fundus_images,{SUSTECH_GRADE_COLUMN}\n"
    (tmp_path / "drLabels.csv").write_text(f"{header}0001.jpg,0\n0002.jpg,5\n")
    (tmp_path / "c5_DR_reclassified.csv").write_text(f"{header}0002.jpg,3\n")
    assert read_sustech_grades(tmp_path).to_numpy().tolist() == [["0001.jpg", 0], ["0002.jpg", 3]]


def test_iter_rfmid_findings_omits_a_vein_occlusion_from_the_negatives(tmp_path):
    (directory := tmp_path / "Training_set").mkdir()
    rows = "ID,WNL,DR,BRVO,MYA\n1,1,0,0,0\n2,0,1,0,1\n3,0,0,1,1\n4,0,0,0,1\n"
    (directory / "RFMiD_2_Training_labels.csv").write_text(rows)
    for image_id in "1234":
        (directory / f"{image_id}.jpg").write_text(image_id)
    findings = {path.stem: answer for path, answer in iter_rfmid_findings(tmp_path)}
    assert findings == {"1": False, "2": True, "4": False}


def test_link_findings_links_a_duplicate_once_and_omits_a_conflict(tmp_path):
    findings = []
    for index, (content, answer) in enumerate(
        [("a", True), ("a", True), ("b", True), ("b", False)]
    ):
        (path := tmp_path / f"{index}.jpg").write_text(content)
        findings.append((path, answer))
    link_findings({"example": iter(findings)}, output_directory := tmp_path / "links")
    links = [(link.parts[-3], link.read_text()) for link in output_directory.rglob("*.jpg")]
    assert links == [("retinopathy", "a")]
