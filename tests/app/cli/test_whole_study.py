"""Three readers, each with a separate library, from protocol to analysis.

The lesions are on images 5-8 and 20 of exam 1, 10 of exam 2, and 15 of exam 5. Every expected
figure was calculated from the tables below, without the code under test.
"""

import csv

import numpy as np
import pytest

from tests.support.images import decode_image_number
from tests.support.studies import scan_cases
from wcirs_core.domain.lesion import Lesion
from wcirs_core.library import Library, Verdict
from wcirs_core.study.unpacking import open_package

# An image is identified by the code in its pixels: 100 * exam ID + image index.
LESION_CODES = {*range(105, 109), 120, 210, 211, 515, 516}
MODEL_DETECTIONS = dict.fromkeys((101, 105, 106, 107, 108, 120, 210, 225, 312), ("erosion", 0.9))
ADDED = {
    ("A", "unaided"): (106, 120, 210, 418, 515),
    ("B", "unaided"): (107, 211, 516),
    ("C", "unaided"): (120, 527),
    ("A", "aided"): (515,),
}
CONFIRMED = {"A": (105, 120, 210), "B": (105, 120, 210, 312), "C": (105, 210)}
UNSURE = {"C": (120,)}
MINUTES = {"A": 10, "B": 15, "C": 20}

ACCURACY = {
    # sensitivity per lesion and per exam, specificity, false findings, minutes
    ("unaided", "A"): (4 / 4, 3 / 3, 1 / 2, 1 / 5, 10),
    ("unaided", "B"): (3 / 4, 3 / 3, 2 / 2, 0 / 5, 15),
    ("unaided", "C"): (1 / 4, 1 / 3, 2 / 2, 1 / 5, 20),
    ("unaided", ""): (8 / 12, 7 / 9, 5 / 6, 2 / 15, 15),
    ("aided", "A"): (4 / 4, 3 / 3, 2 / 2, 0 / 5, 2),
    ("aided", "B"): (3 / 4, 2 / 3, 1 / 2, 1 / 5, 3),
    ("aided", "C"): (2 / 3, 2 / 3, 2 / 2, 0 / 5, 4),  # the unsure lesion is not a miss
    ("aided", ""): (9 / 11, 7 / 9, 5 / 6, 1 / 15, 3),
    ("aided minus unaided", ""): (9 / 11 - 8 / 12, 0, 0, -1 / 15, -12),
    ("model alone", ""): (3 / 4, 2 / 3, 1 / 2, 2 / 5, None),  # image 101 is left out
}
MEASURES = (
    *("sensitivity per lesion", "sensitivity per exam", "specificity per exam"),
    *("false findings per exam", "active minutes per exam"),
)
# Unaided, A calls the exams + + - + +, B + + - - + and C + - - - +.
AGREEMENT = {
    ("Cohen's kappa", "A", "B"): (0.8 - 0.56) / (1 - 0.56),
    ("Cohen's kappa", "A", "C"): (0.6 - 0.44) / (1 - 0.44),
    ("Cohen's kappa", "B", "C"): (0.8 - 0.48) / (1 - 0.48),
    ("Fleiss' kappa", "", ""): (11 / 15 - 0.52) / (1 - 0.52),
    ("raw agreement", "A", "C"): 3 / 5,
    ("raw agreement", "", ""): 11 / 15,
}


def read_package(directory, path):
    """Read every case of the package at `path`, and return the path of the results file."""
    reader = path.name.split("-")[1]
    with Library(directory / reader) as site:
        package = open_package(site, path)
        arm = package.manifest.arm
        for _ in range(5):
            case = package.open_next_case()
            with site.images(case) as store:
                image_codes = [
                    decode_image_number(store.pixels(image_index))
                    for image_index in range(case.image_count)
                ]
            read = site.read(case, reader)
            for finding in read.findings():
                image_code = image_codes[finding.lesion.first]
                fallback_verdict = (
                    Verdict.UNSURE if image_code in UNSURE.get(reader, ()) else Verdict.REJECTED
                )
                read.decide(
                    finding.id,
                    Verdict.CONFIRMED if image_code in CONFIRMED[reader] else fallback_verdict,
                )
            added_indices = [
                image_codes.index(code)
                for code in ADDED.get((reader, arm), ())
                if code in image_codes
            ]
            read.add_findings(
                [
                    Lesion("erosion", image_index, image_index, image_index)
                    for image_index in added_indices
                ],
                verdict=Verdict.CONFIRMED,
            )
            seconds = MINUTES[reader] * (12 if arm == "aided" else 60)
            read.save_viewing_progress(0, np.ones(case.image_count, bool), seconds)
            read.submit_case()
        package.save_results(results_path := path.with_suffix(".wcirs-results"))
    return results_path


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_study_commands_produce_expected_analysis(run_cli, library, tmp_path):
    scan_cases(library, tmp_path, 5, MODEL_DETECTIONS)
    case_list_path = tmp_path / "cases.csv"
    case_list_path.write_text("Patient ID;Leave out\nQX1;1-3\nQX2;\nQX3;\nQX4;\nQX5;2, 29-end\n")
    readers = ("--reader", "A", "--reader", "B", "--reader", "C")
    create_result = run_cli(
        "study", "create", "Trial", *readers, "--cases", case_list_path, "--washout", 0, "--json"
    )
    first_arms = sorted(
        assignment["arm"] for assignment in create_result.json["rounds"] if assignment["round"] == 1
    )
    assert first_arms == ["aided", "unaided", "unaided"]

    for directory in (tmp_path / "round 1", tmp_path / "round 2"):
        assert run_cli("study", "pack", 1, "--out", directory).exit_code == 0
        result_paths = [read_package(tmp_path, path) for path in sorted(directory.iterdir())]
        assert run_cli("study", "merge", 1, *result_paths).stdout.count("5 reads merged") == 3
    assert (
        run_cli("study", "merge", 1, *result_paths).stdout.count("0 reads merged, 5 already there")
        == 3
    )
    assert "30 of 30 reads merged" in run_cli("study", "list").stdout

    analysis_directory = tmp_path / "analysis"
    assert (
        "7 disputes to settle" in run_cli("study", "analyse", 1, "--out", analysis_directory).stderr
    )
    assert "aided" not in run_cli("study", "disputes", 1).stdout
    disputes = run_cli("study", "disputes", 1, "--json").json
    image_codes = [100 * dispute["exam"] + dispute["first"] for dispute in disputes]
    assert image_codes == [105, 120, 210, 312, 418, 515, 527]
    assert [dispute["confirming"] for dispute in disputes] == [5, 4, 5, 1, 1, 3, 1]
    for dispute, image_code in zip(disputes, image_codes, strict=True):
        ruling = "Erosion" if image_code in LESION_CODES else "none"
        assert run_cli("study", "rule", 1, dispute["candidate"], ruling, "--by", "J").exit_code == 0
    assert run_cli("study", "analyse", 1, "--out", analysis_directory).exit_code == 0

    figures = {
        tuple(row.values())[:4]: row for row in read_rows(analysis_directory / "figures.csv")
    }
    expected = {(name, "unaided", *pair): value for (name, *pair), value in AGREEMENT.items()}
    for (arm, reader), values in ACCURACY.items():
        expected |= {
            (measure, arm, reader, ""): value
            for measure, value in zip(MEASURES, values, strict=True)
        }
    actual = {
        key: float(figures[key]["value"]) if figures[key]["value"] else None for key in expected
    }
    assert actual == pytest.approx(expected, abs=1e-6)
    # One resample in 27 draws only exam 1, where B found half, and 8 in 27 never draw it.
    interval = figures["sensitivity per lesion", "unaided", "B", ""]
    assert (interval["low"], interval["high"]) == ("0.5", "1.0")
    assert "82% of lesions found" in (analysis_directory / "analysis.html").read_text(
        encoding="utf-8"
    )
    reader_findings = [
        (row["first_image"], row["decision"])
        for row in read_rows(analysis_directory / "findings.csv")
        if (row["reader"], row["case"]) == ("C", "C05")
    ]
    assert reader_findings == [("28", "confirmed")], "kept, though ruled to be no lesion"
    assert not any(b"Zzyzx" in path.read_bytes() for path in analysis_directory.iterdir())

    run_cli("study", "key", 1, "--out", tmp_path / "key.csv")
    key = read_rows(tmp_path / "key.csv")[4]
    assert (key["case"], key["patient_id"], key["left_out"]) == ("C05", "QX5", "2; 29 to 30")
    trail = [
        (event["by"], event["field"], event["before"], event["after"])
        for event in run_cli("audit", "--study", 1, "--json").json
    ]
    assert trail.count(("J", "consensus", "", "no lesion")) == 3
    assert trail.count(("C", "verdict", "undecided", "unsure")) == 1
