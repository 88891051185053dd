from tests.support.layouts import WHITE, compose_row, has_name, load_real_images
from tests.support.videos import write_video


def test_report_names_camera_of_confirmed_findings(
    run_cli, library, capsule_data_directory, tmp_path
):
    lesions = load_real_images(capsule_data_directory, 12, "see-ai", has_lesions=True)
    normals = load_real_images(capsule_data_directory, 12, "see-ai", has_lesions=False)
    pairs = zip(lesions[:6] + normals[:6], normals[6:] + lesions[6:], strict=True)
    frames = [compose_row(pair, 320, WHITE, name_position=(310, 30)) for pair in pairs]
    scan = run_cli("scan", write_video(tmp_path / "colon.mp4", frames), "--json")
    assert (scan.exit_code, scan.json["frames"], scan.json["scanned"]) == (0, 12, 24)

    finding_ids = {finding["camera"]: finding["id"] for finding in scan.json["findings"]}
    assert set(finding_ids) == {0, 1}
    for finding_id in finding_ids.values():
        assert run_cli("decide", 1, finding_id, "confirmed", "--reader", "A").exit_code == 0
    report_path = tmp_path / "report.html"
    assert run_cli("report", 1, "--out", report_path, "--reader", "A").exit_code == 0
    report = report_path.read_text(encoding="utf-8")
    assert "Camera 1" in report
    assert "Camera 2" in report
    with library.images(library.exam(1)) as store:
        assert not any(has_name(store.pixels(index)) for index in range(24))
