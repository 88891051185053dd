from tests.support.videos import write_numbered_video


def test_watch_once_scans_exports_and_reports_bad_file(run_cli, tmp_path):
    (directory := tmp_path / "exports").mkdir()
    (directory / "bad.mp4").write_bytes(b"not a video")
    write_numbered_video(directory / "good.mp4", range(3))
    result = run_cli("watch", directory, "--once", "--settle-seconds", 0, "--json")
    assert result.exit_code == 1
    assert [(item["exams"], len(item["problems"])) for item in result.json] == [([], 1), ([1], 0)]
    assert "bad.mp4" in result.stderr


def test_watch_rejects_missing_directory(run_cli, tmp_path):
    result = run_cli("watch", tmp_path / "missing")
    assert result.exit_code == 1
    assert "no directory" in result.stderr
