from tests.compatibility.released import MODEL_PATH
from tests.support.images import create_numbered_image
from tests.support.videos import write_dicom


def test_scan_requires_each_option_for_two_studies(run_cli, tmp_path):
    (directory := tmp_path / "disc").mkdir()
    for image_index, study_uid in enumerate(("1.2.3", "1.2.4", "1.2.3")):
        write_dicom(
            directory / f"IM{image_index}",
            [create_numbered_image(image_index)],
            StudyInstanceUID=study_uid,
        )
    result = run_cli("scan", directory, "--model", MODEL_PATH)
    assert (result.exit_code, "--each" in result.stderr) == (1, True)
    assert run_cli("exams", "--json").json == []
    exams = run_cli("scan", directory, "--each", "--json", "--model", MODEL_PATH).json
    summaries = [(exam["dicom"]["study_uid"], exam["images"]) for exam in exams]
    assert summaries == [("1.2.3", 2), ("1.2.4", 1)]
