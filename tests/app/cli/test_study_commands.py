import pytest

from tests.support.studies import (
    create_test_study,
    dump_library,
    submit_next_case,
    transfer_package,
)
from wcirs_core.library import Library
from wcirs_core.study.plan import StudyDesign


@pytest.mark.parametrize("design", [StudyDesign.UNAIDED, StudyDesign.AIDED])
def test_commands_refuse_study_case(run_cli, library, exam, tmp_path, design):
    with Library(tmp_path / "site") as site:
        case = transfer_package(
            create_test_study(library, [exam], design), site, tmp_path
        ).open_next_case()
        expected_dump, output_options = dump_library(site), ("--out", tmp_path / "out.html")
        for command, *arguments in (
            *(
                ("show",),
                ("report", *output_options),
                ("report", "--flagged", *output_options),
                ("regroup", "most"),
            ),
            *(
                ("export", "--format", "csv", *output_options),
                ("decide", 1, "confirmed", "--reader", "A"),
            ),
            *(("patient", "--name", "N"), ("clock", "--rate", 2), ("delete", "--yes"), ("audit",)),
        ):
            result = run_cli(command, case.id, *arguments, "--library", site.directory)
            assert (result.exit_code, result.stdout) == (1, "")
            assert "is a study's case" in result.stderr
        for path in (
            *(tmp_path / "packages").iterdir(),
            site.store_files.get_path(case.source_hash),
        ):
            assert "is not a video" in run_cli("scan", path, "--library", site.directory).stderr
        assert run_cli("exams", "--json", "--library", site.directory).json == []
        assert dump_library(site) == expected_dump


def test_delete_requires_deleting_study_first(run_cli, exam):
    assert "C01" in run_cli("study", "create", "Trial", exam.id, "--reader", "A").stdout
    assert "delete the study first" in run_cli("delete", exam.id, "--yes").stderr
    assert run_cli("study", "show", 1, "--json").json["washout_days"] == 28
    assert run_cli("study", "delete", 1, "--yes").exit_code == 0
    assert run_cli("delete", exam.id, "--yes", "--by", "J").exit_code == 0
    trail = [(event["subject"], event["field"]) for event in run_cli("audit", "--json").json]
    assert trail == [("study 1", "deleted"), ("exam 1", "deleted")]


def test_audit_export_has_previous_values_and_escapes_formulas(run_cli, exam, tmp_path):
    run_cli("patient", exam.id, "--name", "=1+1")
    run_cli("patient", exam.id, "--name", "Test", "--by", "J")
    assert run_cli("audit", exam.id, "--out", tmp_path / "trail.csv").exit_code == 0
    last_line = (tmp_path / "trail.csv").read_text(encoding="utf-8-sig").splitlines()[-1]
    assert last_line.endswith(",J,1,details,patient name,'=1+1,Test")


def test_study_commands_set_reference_add_lesion_and_release(run_cli, library, exam, tmp_path):
    study = create_test_study(library, [exam], StudyDesign.AIDED)
    with Library(tmp_path / "site") as site:
        package = transfer_package(study, site, tmp_path)
        submit_next_case(site, package, verdict="confirmed")
        package.save_results(tmp_path / "results")
    run_cli("study", "merge", 1, tmp_path / "results")
    assert "ulcer, images 31\u201332" in run_cli("study", "add", 1, "C01", "31-32", "Ulcers").stdout
    release = run_cli("study", "release", 1, "--format", "coco", "--out", tmp_path / "coco")
    assert "9 annotations and 9 images" in release.stdout
    (tmp_path / "truth.csv").write_text("exam,image,label\n1,7,erosion\n")
    result = run_cli("study", "reference", 1, "--table", tmp_path / "truth.csv")
    assert "1 finding in 1 of 1 case" in result.stdout
    assert "expert's table" in run_cli("study", "analyse", 1, "--out", tmp_path / "out").stdout
    assert "consensus" in run_cli("study", "reference", 1, "--consensus").stdout
    assert study.protocol.assignments[0].key not in run_cli("study", "show", 1, "--json").stdout
