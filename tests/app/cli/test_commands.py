import pytest

from tests.support.datasets import write_dataset
from tests.support.images import add_text_border, create_numbered_image, write_test_image
from tests.support.videos import write_numbered_video, write_video


def test_scan_and_show_print_same_document(run_cli, tmp_path):
    video = write_video(
        tmp_path / "a.mpg",
        [
            add_text_border(create_numbered_image(frame_index // 5), 3040 + frame_index // 10)
            for frame_index in range(40)
        ],
    )
    scan_result = run_cli("scan", video, "--json", "--device", "cpu")
    expected = {"exam": 1, "frames": 40, "images": 8, "scanned": 8, "problems": []}
    assert (scan_result.exit_code, scan_result.stderr) == (0, "")
    assert scan_result.json.items() >= expected.items()
    assert scan_result.json["model"].keys() >= {"name", "sha256", "classes", "input_size"}
    assert (
        run_cli("scan", video, "--json").json
        == run_cli("show", 1, "--json").json
        == scan_result.json
    )
    assert run_cli("show", 1, "--json", "--images").json["image_list"][2] == {
        "image": 2,
        "clip": 0,
        "frame": 10,
        "clock": "00:50:41",
        "view_quality": pytest.approx(0.5, abs=0.5),
    }
    assert [exam["exam"] for exam in run_cli("exams", "--json").json] == [1]


def test_decide_is_reflected_in_show_report_and_export(run_cli, exam, tmp_path):
    assert run_cli("decide", 1, 2, "Confirmed", "--reader", "A").exit_code == 0
    finding = run_cli("show", 1, "--json").json["findings"][1]
    assert (
        finding.items()
        >= {
            "id": 2,
            "label": "bleeding",
            "first": 20,
            "last": 20,
            "best": 20,
            "decision": "confirmed",
        }.items()
    )
    assert ["2", "bleeding", "21", "21", "21", "0.60", "confirmed"] in [
        line.split() for line in run_cli("show", 1).stdout.splitlines()
    ]
    assert run_cli("report", 1, "--out", tmp_path / "a.html").exit_code == 0
    assert "1. Bleeding" in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert run_cli("report", 1, "--out", tmp_path / "a.html", "--flagged").exit_code == 1
    assert (
        run_cli("report", 1, "--out", tmp_path / "a.html", "--flagged", "--overwrite").exit_code
        == 0
    )
    assert run_cli("export", 1, "--format", "csv", "--out", tmp_path / "a.csv").stdout.startswith(
        "Wrote 4 rows"
    )
    assert run_cli("export", 1, "--format", "images", "--out", tmp_path / "out").stdout.startswith(
        "Wrote 8 images"
    )


def test_patient_clock_regroup_and_delete_update_exam(run_cli, exam):
    run_cli("patient", 1, "--name", "[red]Case\x1b[2J", "--born", "25.3.1950")
    assert run_cli("patient", 1, "--id", "7").stdout == "[red]Case [2J, ID 7, born 1950-03-25\n"
    assert "[red]Case [2J" in run_cli("exams").stdout
    assert "typed" in run_cli("clock", 1, "--at", "1=0:00:00", "--at", "60=0:00:59").stdout
    assert run_cli("regroup", 1, "most").stdout == "Exam 1 has 5 findings.\n"
    assert run_cli("delete", 1, "--yes").exit_code == 0
    assert run_cli("exams", "--json").json == []


@pytest.mark.parametrize("command", [["scan", "--json"], ["open"]])
@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", None, "There is no file"),
        ("a.mp4", b"", "is empty"),
        ("a.jpg", b"", "is empty"),
        ("a.mp4", b"not a video" * 500, "is not a video"),
        ("a.mpg", bytes(50_000), "is not a video"),
        ("a.txt", b"some notes\n" * 500, "is not a video"),
        ("a.png", b"not a picture", "is not a picture"),
        ("a.dcm", bytes(128) + b"DICM" + bytes(9), "DICOM file with no"),
        ("a.GVI", b"closed", "export the exam"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_import_rejects_invalid_file_without_creating_exam(
    run_cli, library, tmp_path, command, name, content, cause
):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    exit_code, stdout, stderr = run_cli(*command, tmp_path / name)
    assert (exit_code, stdout, stderr.count("\n")) == (1, "", 1)
    assert cause in stderr
    assert (library.exams(), list(library.directory.glob("images/*.sqlite"))) == ([], [])


def test_scan_prints_result_and_exits_1_for_damaged_video(run_cli, tmp_path):
    video = write_numbered_video(tmp_path / "a.avi", range(60))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    result = run_cli("scan", video, "--json")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert result.json["problems"][-1]["last"] == result.json["images"] - 1
    run_cli("report", 1, "--out", tmp_path / "a.html")
    assert "images may be missing" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_scan_each_continues_after_missing_path(run_cli, tmp_path):
    videos = [
        write_numbered_video(tmp_path / f"{image_count}.mp4", range(image_count))
        for image_count in (3, 4)
    ]
    result = run_cli("scan", videos[0], tmp_path / "gone.mp4", videos[1], "--each", "--json")
    assert (result.exit_code, [exam["images"] for exam in result.json]) == (1, [3, 4])


def test_detect_creates_no_library(run_cli, tmp_path):
    paths = [
        write_test_image(
            tmp_path / "stills" / f"{image_index}.jpg", create_numbered_image(image_index)
        )
        for image_index in (2, 10)
    ]
    default_results, all_results = (
        run_cli("detect", tmp_path / "stills", "--json", *options).json
        for options in ([], ["--min-score", 0])
    )
    assert [still["path"] for still in default_results] == [str(path) for path in paths]
    assert [(still["flagged"], still["score"]) for still in default_results] == [
        (still["flagged"], still["score"]) for still in all_results
    ]
    assert all(still["flagged"] == bool(still["detections"]) for still in default_results)
    assert all_results[0]["detections"][0]["score"] == all_results[0]["score"]
    assert not (tmp_path / "library").exists()


def test_train_writes_model_that_other_commands_load(run_cli, tmp_path):
    dataset_directory, model = write_dataset(tmp_path / "data", (8, 3, 0)), tmp_path / "a.wcirs"
    training_options = [
        "--epochs",
        1,
        "--input-size",
        64,
        "--no-pretrained",
        "--without",
        "rfa",
        "--device",
        "cpu",
    ]
    assert (
        run_cli(
            "train", dataset_directory, "--out", model, "--classes", "Bleeding", *training_options
        ).exit_code
        == 0
    )
    assert run_cli("model", "card", "--model", model, "--json").json["architecture"]["parts"] == [
        "wconv",
        "csfm",
        "iia",
        "sd",
    ]
    assert (
        "Named"
        in run_cli(
            "evaluate", dataset_directory, "--model", model, "--out", tmp_path / "a.html"
        ).stdout
    )
    assert run_cli("scan", dataset_directory, "--model", model, "--json").json["model"][
        "classes"
    ] == ["bleeding"]


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        (["scna", "a.mp4"], 2),
        (["decide", "1", "1", "maybe", "--reader", "A"], 2),
        (["train", ".", "--out", "a", "--input-size", "100"], 2),
        (["train", ".", "--out", "a", "--classes", "spots"], 2),
        (["train", ".", "--out", "a", "--teacher-from", "bundled", "--teacher", "base"], 2),
        (["train", ".", "--out", "a", "--teacher-from", "gone.wcirs"], 1),
        (["show", "9" * 30], 1),
        (["show", "1", "--reader", "Nobody"], 1),
        (["decide", "1", "99", "confirmed", "--reader", "A"], 1),
        (["report", "1", "--out", "a.docx"], 1),
        (["report", "1", "--out", "no/such/folder/a.pdf"], 1),
        (["report", "1", "--out", "a.pdf", "--version", "1"], 1),
        (["exams", "--library", "~nobody-of-that-name/library"], 1),
        (["detect", "a.jpg", "--model", "gone.wcirs"], 1),
    ],
)
def test_failed_command_returns_exit_code(run_cli, exam, arguments, exit_code):
    result = run_cli(*arguments)
    assert (result.exit_code, result.stdout) == (exit_code, "")
    assert exit_code == 2 or result.stderr.count("\n") == 1
