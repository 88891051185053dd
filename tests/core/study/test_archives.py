"""An invalid package or results file raises a user-facing error and changes nothing."""

import hmac
import json
import re
import zipfile
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.exams import scan_numbered_exam
from tests.support.studies import (
    create_test_study,
    dump_library,
    read_archive_members,
    submit_next_case,
    transfer_package,
    write_archive,
)
from wcirs_core.errors import InvalidInputError, UnsupportedVersionError, WcirsError
from wcirs_core.library import Library, Verdict
from wcirs_core.study import archive
from wcirs_core.study.adjudication import Adjudication
from wcirs_core.study.merging import merge_results
from wcirs_core.study.plan import StudyDesign
from wcirs_core.study.unpacking import open_package, read_manifest

EDGE_VALUES = st.sampled_from(
    [
        *(None, True, -1, 0, 7, 10**30, 1e308, 0.5, float("nan"), [], {}, [[0, 10**6]]),
        *("", " ", "\0", "../x", "unaided", "dicom", "9999-12-31T23:59:59-23:00"),
    ]
)


@pytest.fixture(scope="module")
def study_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("study_files")
    with Library(directory / "home") as coordinator, Library(directory / "reader") as reader:
        study = create_test_study(
            coordinator,
            [scan_numbered_exam(coordinator, directory, 9)],
            StudyDesign.AIDED,
            left_out=((0, 0),),
        )
        package = transfer_package(study, reader, directory)
        submit_next_case(reader, package, [1], Verdict.CONFIRMED)
        package.save_results(directory / "results")
        (path,) = (directory / "packages").iterdir()
        with Library(directory / "site") as site:
            files = SimpleNamespace(
                package=path,
                results=directory / "results",
                modified_path=directory / "bad",
                study=study,
                site=site,
            )
            files.expected_outcomes = {}
            for file_type, load_file in LOADERS.items():
                files.modified_path.write_bytes(getattr(files, file_type).read_bytes())
                files.expected_outcomes[file_type] = load_file(files)
            assert all(files.expected_outcomes.values())
            yield files


def try_package(study_files):
    """Open and remove `modified_path`. Return a hash of its images, or None if it is rejected."""
    before = dump_library(study_files.site)
    try:
        package = open_package(study_files.site, study_files.modified_path)
    except WcirsError:
        assert dump_library(study_files.site) == before
        return None
    ((case, _),) = package.list_cases()
    study_files.site.clock(case).find_nearest_image(0)
    assert all(
        finding.lesion.last < case.image_count for finding in study_files.site.list_findings(case)
    )
    with study_files.site.images(case) as store:
        jpegs = hash(b"".join(map(store.read_jpeg, range(case.image_count))))
    package.remove_from_library()
    return jpegs


def try_results(study_files):
    """Merge `modified_path` and roll back. Return its reads, or None if it is rejected."""
    library = study_files.study.library
    before = dump_library(library)
    library._db.conn.execute("BEGIN")
    try:
        merge_results(study_files.study, [study_files.modified_path])
    except WcirsError:
        assert dump_library(library) == before
        return None
    else:
        study_files.study.load_audit_trail()
        return [read.submitted for read in Adjudication(study_files.study).reads]
    finally:
        library._db.conn.rollback()


def iter_json_locations(value):
    """Yield each container and key in a JSON value, limited to two elements per list."""
    keys = value if isinstance(value, dict) else range(len(value))[:2]
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_json_locations(value[key])


LOADERS = {"package": try_package, "results": try_results}
for_both_file_types = pytest.mark.parametrize("file_type", LOADERS)


@for_both_file_types
@given(data=st.data())
def test_corrupt_archive_is_rejected_or_equivalent(study_files, file_type, data):
    original_bytes = getattr(study_files, file_type).read_bytes()
    locations = st.integers(0, 80) | st.integers(len(original_bytes) - 260, len(original_bytes) - 1)
    start = data.draw(locations | st.integers(0, len(original_bytes) - 1))
    stop = start + data.draw(st.sampled_from([1, 1, 2, 4, len(original_bytes)]))
    patch = data.draw(st.binary(min_size=min(stop - start, 4), max_size=min(stop - start, 4)))
    study_files.modified_path.write_bytes(original_bytes[:start] + patch + original_bytes[stop:])
    assert LOADERS[file_type](study_files) in (None, study_files.expected_outcomes[file_type])


@for_both_file_types
@given(location_index=st.integers(0, 1000), edge_value=EDGE_VALUES)
def test_edge_value_is_rejected_or_usable(study_files, file_type, location_index, edge_value):
    members = read_archive_members(getattr(study_files, file_type))
    documents = {name: json.loads(data) for name, data in members.items() if name.endswith(".json")}
    locations = list(iter_json_locations(documents))
    container, key = locations[location_index % len(locations)]
    container[key] = edge_value
    members |= {name: json.dumps(document).encode() for name, document in documents.items()}
    if file_type == "results":  # authenticated, so that the content reaches its validation
        key = bytes.fromhex(read_manifest(study_files.package).key)
        members["results.json.hmac"] = hmac.new(key, members["results.json"], "sha256").hexdigest()
    write_archive(study_files.modified_path, members)
    LOADERS[file_type](study_files)


def test_open_package_never_writes_to_member_paths(study_files):
    directory = study_files.modified_path.parent
    traversal_members = {"../stray": b"x", "../../stray": b"x", f"{directory}/stray": b"x"}
    write_archive(
        study_files.modified_path, read_archive_members(study_files.package) | traversal_members
    )
    assert try_package(study_files)
    assert list(directory.parent.rglob("stray")) == []


def test_open_package_rejects_compressed_overlapping_and_oversized_members(
    study_files, site_library, monkeypatch
):
    members = read_archive_members(study_files.package)
    write_archive(study_files.modified_path, members, zipfile.ZIP_DEFLATED)
    assert try_package(study_files) is None
    with zipfile.ZipFile(write_archive(study_files.modified_path, members), "a") as overlapping:
        overlapping.filelist *= 50
        overlapping.writestr("last", b"")
    assert try_package(study_files) is None
    monkeypatch.setattr(archive, "MAX_DOCUMENT_BYTES", 100)
    with pytest.raises(InvalidInputError, match=r"package\.json.*over the limit"):
        open_package(site_library, study_files.package)


@pytest.mark.parametrize(
    ("changes", "error_type"),
    [
        ({"format": 4, "more": 1}, UnsupportedVersionError),
        ({"arm": "unaided"}, InvalidInputError),
        ({"arm": "unaided", "model": None}, InvalidInputError),
        ({"cases": 2}, InvalidInputError),
        ({"not_before": "9999-12-31T23:59:59-23:00"}, InvalidInputError),
    ],
)
def test_open_package_rejects_inconsistent_manifest(study_files, site_library, changes, error_type):
    members = read_archive_members(study_files.package)
    members["package.json"] = json.dumps(json.loads(members["package.json"]) | changes)
    before = dump_library(site_library)
    with pytest.raises(error_type, match=re.escape(str(study_files.modified_path))):
        open_package(site_library, write_archive(study_files.modified_path, members))
    assert dump_library(site_library) == before
