"""Write an analysis as one HTML page and as tidy tables. None of them names a patient."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wcirs_core.domain.enums import Origin, Verdict
from wcirs_core.files import stage_output
from wcirs_core.study.analysis import Analysis
from wcirs_core.study.analysis_page import render_analysis_page
from wcirs_core.study.case_flow import list_flow_rows
from wcirs_core.study.froc import FrocPoint
from wcirs_core.study.measures import DIFFERENCE, Measure
from wcirs_core.study.scoring import Outcome
from wcirs_core.tables import write_table

ANALYSIS_PAGE_FILE = "analysis.html"
TableRows = Iterator[Sequence[object]]
"""The rows of a table, starting with its header."""


def write_analysis(analysis: Analysis, output_directory: Path) -> None:
    """Create `output_directory` atomically, with the HTML page and the CSV tables."""
    with stage_output(output_directory) as staging_path:
        staging_path.mkdir()
        (staging_path / ANALYSIS_PAGE_FILE).write_text(
            render_analysis_page(analysis), encoding="utf-8"
        )
        tables = {
            "figures.csv": iter_figure_rows,
            "reads.csv": iter_read_rows,
            "lesions.csv": iter_lesion_rows,
            "findings.csv": iter_finding_rows,
            "consensus.csv": iter_consensus_rows,
            "comparison.csv": iter_comparison_rows,
            "lesion-agreement.csv": iter_lesion_agreement_rows,
            "froc.csv": iter_froc_rows,
            "flow.csv": iter_flow_rows,
        }
        for file_name, iter_rows in tables.items():
            rows = iter_rows(analysis)
            write_table(staging_path / file_name, list(map(str, next(rows))), rows)


def iter_figure_rows(analysis: Analysis) -> TableRows:
    yield (
        "measure",
        "arm",
        "reader",
        "other_reader",
        "value",
        "low",
        "high",
        "numerator",
        "denominator",
    )
    for measure, arm, readers, estimate, *fraction in analysis.figures:
        numbers = (None if value is None else round(value, 6) for value in (*estimate, *fraction))
        yield measure, arm, *(*readers, "", "")[:2], *numbers


def iter_read_rows(analysis: Analysis) -> TableRows:
    yield (
        *("reader", "arm", "case", "images", "lesions", *Outcome, "false_findings", "call"),
        *("place", "displayed", "active_seconds", "started_at", "submitted_at"),
    )
    for reader, arm, case, score, read, has_sensitivity in analysis.scored_reads:
        call = {True: "positive", False: "negative", None: "open"}[score.is_positive]
        counts = (score.outcomes.count(outcome) if has_sensitivity else None for outcome in Outcome)
        outcomes = len(score.outcomes), *counts
        read_cells: Sequence[object] = [None] * 5
        if read:
            times = (
                timestamp.isoformat(timespec="seconds")
                for timestamp in (read.started_at, read.submitted_at)
            )
            read_cells = read.place + 1, read.displayed, round(read.active_seconds, 1), *times
        yield (
            reader,
            arm,
            case.code,
            case.image_count,
            *outcomes,
            score.false_finding_count,
            call,
            *read_cells,
        )


def iter_lesion_rows(analysis: Analysis) -> TableRows:
    yield "reader", "arm", "case", "candidate", "label", "outcome"
    for reader, arm, case, score, _, has_sensitivity in analysis.scored_reads:
        if not has_sensitivity:
            continue
        for reference, outcome in zip(analysis.references[case], score.outcomes, strict=True):
            yield reader, arm, case.code, reference.candidate.id, reference.label, outcome


def iter_finding_rows(analysis: Analysis) -> TableRows:
    """Yield the findings of each read as it was submitted."""
    yield "reader", "arm", "case", "label", "first_image", "last_image", "origin", "decision"
    for assignment, case, read in analysis.adjudication.reads:
        for record in read.marks:
            lesion, origin = record.lesion, Origin.READER if record.score is None else Origin.MODEL
            decision = "undecided" if record.verdict is Verdict.CLEARED else record.verdict
            location = case.code, lesion.label, lesion.first + 1, lesion.last + 1
            yield assignment.reader, assignment.arm, *location, origin, decision


def iter_consensus_rows(analysis: Analysis) -> TableRows:
    yield (
        *("case", "candidate", "first_image", "last_image"),
        *("reads", "confirming", "left_open", "consensus", "settled_by"),
    )
    adjudication = analysis.adjudication
    for candidate in adjudication.candidates.values():
        yield (
            *(candidate.case.code, candidate.id, candidate.first + 1, candidate.last + 1),
            *(
                candidate.read_count,
                candidate.confirmation_count,
                candidate.undecided_count,
                str(adjudication.get_consensus(candidate)),
            ),
            adjudication.get_basis(candidate),
        )


def iter_comparison_rows(analysis: Analysis) -> TableRows:
    yield (
        *("measure", "arm", "value", "low", "high", "standard_error", "degrees_of_freedom"),
        *("p_value", "margin", "non_inferiority_p_value", "readers", "exams"),
    )
    for mean in analysis.reader_means:
        distribution, test = mean.distribution, analysis.non_inferiority
        if mean[:2] != (Measure.LESION_SENSITIVITY, DIFFERENCE):
            test = None
        numbers = (
            *mean.estimate,
            distribution.standard_error if distribution else None,
            distribution.degrees_of_freedom if distribution else None,
            mean.compute_p_value(),
            *((test.margin / 100, test.p_value) if test else (None, None)),
        )
        rounded = (None if number is None else float(f"{number:.6g}") for number in numbers)
        yield mean.measure, mean.arm, *rounded, mean.reader_count, mean.exam_count


def iter_lesion_agreement_rows(analysis: Analysis) -> TableRows:
    yield "case", "candidate", "label", "arm", *Outcome
    for (arm, case), outcome_counts in analysis.lesion_outcomes.items():
        for reference, counts in zip(analysis.references[case], outcome_counts, strict=True):
            yield case.code, reference.candidate.id, reference.label, arm, *counts.tolist()


def iter_froc_rows(analysis: Analysis) -> TableRows:
    yield "arm", *FrocPoint._fields
    for arm, curve in analysis.froc_curves.items():
        yield from ((arm, *(round(number, 6) for number in point)) for point in curve)


def iter_flow_rows(analysis: Analysis) -> TableRows:
    yield "stage", "count"
    yield from list_flow_rows(analysis)
