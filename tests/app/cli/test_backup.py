from wcirs_core.library import Verdict
from wcirs_core.reports.signing import sign


def test_backup_opens_as_library(run_cli, library, exam, tmp_path):
    run_cli("decide", 1, 2, "confirmed", "--reader", "A")
    backup_directory = tmp_path / "backup"
    assert run_cli("backup", backup_directory) == (
        0,
        f"Backed up 1 exam to {backup_directory}.\n",
        "",
    )
    assert run_cli("show", 1, "--json", "--library", backup_directory) == run_cli(
        "show", 1, "--json"
    )

    library.store_files.get_path(exam.source_hash).unlink()
    partial_result = run_cli("backup", tmp_path / "second")
    assert (partial_result.exit_code, "wcirs repair 1" in partial_result.stderr) == (1, True)


def test_repair_rebuilds_from_moved_source(run_cli, library, exam, tmp_path):
    assert run_cli("repair", 1) == (0, "The images of exam 1 are intact.\n", "")
    library.store_files.remove_store(exam.source_hash)
    moved_path = (tmp_path / "numbered.mp4").rename(tmp_path / "moved.mp4")
    assert run_cli("repair", 1).exit_code == 1
    assert run_cli("repair", 1, moved_path) == (0, "The images of exam 1 are rebuilt.\n", "")
    with library.images(exam) as store:
        assert store.count_images() == exam.image_count


def test_delete_lists_reads_and_signed_reports(run_cli, library, exam):
    read = library.read(exam, "Reader One")
    read.decide(1, Verdict.CONFIRMED)
    sign(library, read, accept_issues=True)
    result = run_cli("delete", 1, "--yes")
    assert (result.exit_code, result.stderr.count("Reader One")) == (0, 2)


def test_backup_rejects_missing_library(run_cli, tmp_path):
    result = run_cli("backup", tmp_path / "backup", "--library", tmp_path / "mistyped")
    assert (result.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "mistyped" in result.stderr
