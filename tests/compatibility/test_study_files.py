"""Study packages and results of format version 1 open, merge and give the released analysis."""

import pytest

from tests.compatibility.released import (
    FIXTURE_DIRECTORY,
    RESULTS_PATH,
    assert_matches_release,
    extract_library,
    find_differences,
    read_archive_documents,
    read_output_files,
)
from wcirs_core.library import Library, Verdict
from wcirs_core.study.unpacking import open_package


@pytest.mark.parametrize(("arm", "finding_counts"), [("unaided", [0, 0]), ("aided", [2, 3])])
def test_open_package_reads_released_file(tmp_path, arm, finding_counts):
    actual_counts = []
    with Library(tmp_path / "reader") as library:
        package = open_package(library, FIXTURE_DIRECTORY / f"{arm}.wcirs-study")
        assert (package.manifest.reader, package.manifest.arm) == ("Reader B", arm)
        for _ in finding_counts:
            case = package.open_next_case()
            with library.images(case) as store:
                assert store.pixels(19).shape == (96, 96, 3)
            read = library.read(case, "Reader B")
            actual_counts.append(len(read.findings()))
            read.submit_case()
    assert actual_counts == finding_counts


def test_package_resumes_in_released_reader_library(tmp_path):
    with Library(extract_library(tmp_path / "reader", "reader-library.zip")) as library:
        package = open_package(library, FIXTURE_DIRECTORY / "aided.wcirs-study")
        read = library.read(package.open_next_case(), "Reader B")
        verdicts = [finding.verdict for finding in read.findings()]
        assert verdicts == [Verdict.CONFIRMED, Verdict.REJECTED, Verdict.UNSURE]
        read.submit_case()
        package.save_results(tmp_path / "new.wcirs-results")

    documents = read_archive_documents(tmp_path / "new.wcirs-results")
    assert_matches_release(documents, "resumed_results")


def test_results_saved_again_merge_with_released_results(tmp_path, run_command):
    """A read that the release saved must not count as a second, different read after an update."""
    with Library(extract_library(tmp_path / "reader", "reader-library.zip")) as library:
        package = open_package(library, FIXTURE_DIRECTORY / "aided.wcirs-study")
        package.save_results(tmp_path / "new.wcirs-results")
    run_command("study merge 1", RESULTS_PATH)
    run_command("study merge 1 new.wcirs-results")
    assert [entry["merged"] for entry in run_command("study show 1 --json")["rounds"]] == [2] * 4


def test_study_pack_writes_released_documents(run_command, tmp_path):
    run_command("study pack 1 --out packages")
    (path,) = (tmp_path / "packages").iterdir()
    assert path.name == "Synthetic-study-Reader-B-aided-e09b4b.wcirs-study"
    expected = read_archive_documents(FIXTURE_DIRECTORY / "aided.wcirs-study")
    del expected["package.json"]["format"]
    assert list(find_differences(read_archive_documents(path), expected)) == []


def test_study_analysis_matches_release(run_command, tmp_path):
    run_command("study merge 1", RESULTS_PATH)
    assert_matches_release(run_command("study disputes 1 --all --json"), "merged_disputes")
    for candidate in run_command("study disputes 1 --json"):
        run_command(f"study rule 1 {candidate['candidate']} none")
    run_command("study analyse 1 --out analysis")

    files = read_output_files(tmp_path / "analysis")
    # Keyed by the identifying columns, so that a measure can be added.
    files["figures.csv"] = {
        "/".join([row["measure"], row["arm"], row["reader"], row["other_reader"]]): row
        for row in files["figures.csv"]
    }
    assert_matches_release(files, "study_analysis")
