import pytest

from tests.support.studies import (
    create_test_study,
    dump_library,
    read_archive_members,
    scan_cases,
    submit_next_case,
    transfer_package,
    write_archive,
)
from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.library import Library
from wcirs_core.study.merging import merge_results


def write_results(study, directory, name, case_count=1, added_image_indices=()):
    """Submit more cases in the reader's library `name`, and return the results file's path."""
    with Library(directory / name) as site:
        package = transfer_package(study, site, directory)
        for _ in range(case_count):
            submit_next_case(site, package, added_image_indices)
        path = directory / f"{name}-{len(package.list_submitted_reads())}.wcirs-results"
        package.save_results(path)
    return path


@pytest.fixture
def study(library, tmp_path):
    return create_test_study(library, scan_cases(library, tmp_path, 2, {}))


def test_merge_results_is_incremental_and_idempotent(library, study, tmp_path):
    partial_path, complete_path = (
        write_results(study, tmp_path, "a"),
        write_results(study, tmp_path, "a"),
    )
    assert [merged[1:] for merged in merge_results(study, [partial_path, complete_path])] == [
        (1, 0),
        (1, 1),
    ]
    before = dump_library(library)
    assert [merged[1:] for merged in merge_results(study, [complete_path, partial_path])] == [
        (0, 2),
        (0, 1),
    ]
    assert dump_library(library) == before


def test_merge_results_rolls_back_if_any_file_is_invalid(library, study, tmp_path):
    valid_path = write_results(study, tmp_path, "a", case_count=2)
    (truncated_path := tmp_path / "truncated").write_bytes(valid_path.read_bytes()[:-40])
    other_study = create_test_study(library, library.exams())
    invalid_files = [
        (write_results(other_study, tmp_path, "other"), InvalidInputError, "another study"),
        (
            write_results(study, tmp_path, "repeat", added_image_indices=[4]),
            InvalidStateError,
            "A's case 1",
        ),
        (truncated_path, InvalidInputError, "truncated is damaged"),
        (next((tmp_path / "packages").iterdir()), InvalidInputError, "not a reader's results"),
    ]
    before = dump_library(library)
    for path, error_type, pattern in invalid_files:
        with pytest.raises(error_type, match=pattern):
            merge_results(study, [valid_path, path])
        assert dump_library(library) == before


def test_merge_results_rejects_edited_file(library, study, tmp_path):
    path = write_results(study, tmp_path, "a")
    members = read_archive_members(path)
    edited = {"results.json": members["results.json"].replace(b":60.0,", b":30.0,")}
    before = dump_library(library)
    for changed_members in (members | edited, edited, {"results.json": members["results.json"]}):
        with pytest.raises(InvalidInputError, match="edited was changed after it was saved"):
            merge_results(study, [write_archive(tmp_path / "edited", changed_members)])
    assert dump_library(library) == before
    assert study.protocol.assignments[0].key.encode() not in path.read_bytes()
    assert merge_results(study, [write_archive(tmp_path / "copy", members)])[0].new_count == 1
