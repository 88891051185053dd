"""Format a study for the command line, as JSON or as text."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from wcirs_app.cli.console import print_json, print_line, print_table
from wcirs_core.study.adjudication import Ruling
from wcirs_core.study.candidates import Candidate
from wcirs_core.study.ranges import format_ranges
from wcirs_core.study.studies import Study


def print_studies(studies: Sequence[Study], as_json: bool) -> None:
    """Print one row, or one JSON object, for each of `studies`."""
    if as_json:
        print_json([_serialise_study(study) for study in studies])
        return
    rows = (
        (study.id, study.protocol.plan.name, len(study.protocol.cases), study.format_progress())
        for study in studies
    )
    print_table(("Study", "Name", "Cases", "Progress"), rows)


def print_study(study: Study, as_json: bool) -> None:
    """Print the protocol, cases and assignments of `study`."""
    if as_json:
        print_json(_serialise_study(study))
        return
    protocol = study.protocol
    print_line(f"Study {study.id}: {protocol.plan.name}")
    for name, value in protocol.format_rows():
        print_line(f"{name}: {value}")
    print()
    print_table(
        ("Case", "Exam", "Images", "Left out"),
        (
            (case.code, case.exam, f"{case.image_count:,}", format_ranges(case.left_out))
            for case in protocol.cases
        ),
    )
    print()
    print_table(
        ("Reader", "Round", "Arm", "State"),
        (
            (status.assignment.reader, status.assignment.round, status.assignment.arm, status)
            for status in study.list_assignment_statuses()
        ),
    )


def serialise_candidate(candidate: Candidate, consensus: Ruling | None) -> dict[str, Any]:
    """Return the JSON object of `candidate`. `consensus` is None while it is disputed."""
    return {
        "candidate": candidate.id,
        "case": candidate.case.code,
        "exam": candidate.case.exam,
        "first": candidate.first,
        "last": candidate.last,
        "reads": candidate.read_count,
        "confirming": candidate.confirmation_count,
        "labels": dict(candidate.labels),
        "left_open": candidate.undecided_count,
        "consensus": None if consensus is None else str(consensus),
    }


def _serialise_study(study: Study) -> dict[str, Any]:
    protocol, model = study.protocol, study.protocol.model
    return {
        "study": study.id,
        **asdict(protocol.plan),
        "model": {"name": model.card.name, "sha256": model.sha256, "threshold": model.threshold},
        "cases": [case.model_dump() for case in protocol.cases],
        "rounds": [
            {
                **status.assignment.model_dump(include={"reader", "arm", "round"}),
                "order": [protocol.cases[index].code for index in status.assignment.order],
                "merged": status.merged_count,
                "not_before": status.not_before and status.not_before.isoformat(),
            }
            for status in study.list_assignment_statuses()
        ],
    }
