"""Render a study's analysis as one HTML page, which names no patient."""

from collections import Counter

from wcirs_core.formatting import format_count, format_decimal, format_percent
from wcirs_core.html_page import render_page
from wcirs_core.reports.coverage import format_model_scope
from wcirs_core.study.analysis import Analysis, MetricEstimate
from wcirs_core.study.analysis_plots import plot_froc_curves, plot_measures
from wcirs_core.study.case_flow import list_flow_rows
from wcirs_core.study.comparison import ReaderMean
from wcirs_core.study.measures import DIFFERENCE, MODEL_ALONE, PERCENT_MEASURES, Measure
from wcirs_core.study.plan import MAX_CASES
from wcirs_core.study.reference import CONSENSUS_DESCRIPTION
from wcirs_core.study.sample_size import TARGET_POWER, find_exam_count
from wcirs_core.study.statistics import CONFIDENCE_LEVEL, RESAMPLE_COUNT

_PLANNED_READER_COUNTS = (4, 6, 10, 20)
_PLANNED_EFFECTS = (5, 10, 15, 20)
"""In percentage points."""


def render_analysis_page(analysis: Analysis) -> str:
    protocol, adjudication = analysis.study.protocol, analysis.adjudication
    references = analysis.references.values()
    labels = (reference.label for lesions in references for reference in lesions)
    return render_page(
        "study.html.j2",
        analysis=analysis,
        protocol=protocol,
        arms=analysis.arms,
        warnings=_list_warnings(analysis),
        model_scope=format_model_scope(protocol.model.card),
        reference_source=format_reference_source(analysis),
        label_counts=Counter(labels).most_common(),
        positive_case_count=sum(map(bool, references)),
        ruling_count=sum(map(adjudication.is_ruled, adjudication.candidates.values())),
        is_authenticated=all(assignment.key for assignment in protocol.assignments),
        flow_rows=list_flow_rows(analysis),
        sample_sizes=_estimate_sample_sizes(analysis),
        planned_effects=_PLANNED_EFFECTS,
        plot_measures=lambda *measures: plot_measures(analysis, measures),
        plot_froc_curves=lambda: plot_froc_curves(analysis),
        format_value=_format_value,
        format_p_value=_format_p_value,
        Measure=Measure,
        MODEL_ALONE=MODEL_ALONE,
        DIFFERENCE=DIFFERENCE,
        resample_count=RESAMPLE_COUNT,
        confidence_level=CONFIDENCE_LEVEL,
        target_power=TARGET_POWER,
        max_cases=MAX_CASES,
    )


def format_reference_source(analysis: Analysis) -> str:
    """Return a sentence that says where the reference standard came from."""
    adjudication = analysis.adjudication
    arms = [
        arm for arm, is_read in zip(analysis.arms, analysis.is_read, strict=True) if is_read.any()
    ]
    source = adjudication.expert or f"{CONSENSUS_DESCRIPTION} ({' and '.join(arms)})"
    added_count = sum(
        reference.candidate.lesions[0] in adjudication.added_lesions[case.code]
        for case, references in analysis.references.items()
        for reference in references
    )
    addition_text = f", with {format_count(added_count, 'lesion')} that the adjudicator added"
    return f"The reference standard is {source}{addition_text if added_count else ''}."


def _estimate_sample_sizes(analysis: Analysis) -> dict[int, list[int | None]]:
    """Return, by reader count, the exams with a lesion that each of `_PLANNED_EFFECTS` needs."""
    difference = analysis.find_reader_mean(Measure.LESION_SENSITIVITY, DIFFERENCE)
    distribution = difference.distribution if difference else None
    if distribution is None or not distribution.components.error_variance:
        return {}
    return {
        reader_count: [
            find_exam_count(distribution.components, effect / 100, reader_count)
            for effect in _PLANNED_EFFECTS
        ]
        for reader_count in _PLANNED_READER_COUNTS
    }


def _list_warnings(analysis: Analysis) -> list[str]:
    study, expert = analysis.study, analysis.adjudication.expert
    case_count = len(study.protocol.cases)
    warnings = [
        f"{status.assignment.reader}, {status.assignment.arm}: "
        f"{status.merged_count:,} of {case_count:,} reads "
        "merged. The others are left out, and are not counted as negative."
        for status in study.list_assignment_statuses()
        if status.merged_count < case_count
        and not (expert and expert.is_by_reader(status.assignment.reader))
    ]
    if not analysis.independent_cases:
        warnings.append(
            "Only aided reads produced the reference, so it rests on the model's own proposals. "
            "No sensitivity is given for the model, and that of aided readers may be too high. "
            "Add unaided reads, or import an expert's table."
        )
    elif dependent_count := len(analysis.references) - len(analysis.independent_cases):
        warnings.append(
            f"The model's sensitivity leaves out {format_count(dependent_count, 'case')} "
            "whose reference only aided reads produced."
        )
    exams = [study.library.exam(case.exam) for case in analysis.references]
    if synthetic_count := sum(exam.is_synthetic for exam in exams):
        warnings.append(
            f"Synthetic pictures, which show no patient: {format_count(synthetic_count, 'case')}."
        )
    if damaged_count := sum(bool(exam.damage) for exam in exams):
        warnings.append(
            f"Damaged recordings, which may lack images: {format_count(damaged_count, 'case')}."
        )
    return warnings


def _format_value(metric: MetricEstimate | ReaderMean, value: float | None) -> str:
    if metric.measure in PERCENT_MEASURES:
        text = format_percent(value, 1 if isinstance(metric, ReaderMean) else 0)
    else:
        text = format_decimal(value, 1 if metric.measure is Measure.MINUTES else 2)
    return ("+" if metric.arm == DIFFERENCE and value and value > 0 else "") + text


def _format_p_value(p_value: float | None) -> str:
    return "< 0.001" if p_value is not None and p_value < 0.001 else format_decimal(p_value)
