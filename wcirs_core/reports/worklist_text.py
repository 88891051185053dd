"""The wording of the worklist, which the window and the command line share."""

from collections import Counter

from wcirs_core.clinical.lesions import get_urgency_rank
from wcirs_core.domain.enums import Urgency
from wcirs_core.library.worklist import ExamStage, FindingCounts, WorklistEntry


def format_priority(entry: WorklistEntry) -> str:
    """Return the reasons why `entry` sorts early, or an empty string if there is none."""
    reasons = ["Urgent"] if entry.urgency is Urgency.URGENT else []
    if entry.has_suspected_bleeding:
        reasons.append("Model suspects bleeding")
    return ". ".join(reasons)


def format_finding_summary(entry: WorklistEntry, counts: FindingCounts) -> str:
    """Summarise the readers' findings, or the model's proposals until there are any."""
    decided_parts = [
        f"{heading}: {_format_label_counts(label_counts)}"
        for heading, label_counts in (("Confirmed", counts.confirmed), ("Unsure", counts.unsure))
        if label_counts
    ]
    if decided_parts:
        return ". ".join(decided_parts)
    if entry.stage in (ExamStage.SIGNED, ExamStage.HANDED_OVER):
        return "None confirmed"
    if counts.proposed:
        qualifier = "" if entry.is_scanned else " so far"
        return f"Model proposes{qualifier}: {_format_label_counts(counts.proposed)}"
    return "Nothing flagged by the model" if entry.is_scanned else "Scan not finished"


def _format_label_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[label]:,} {label}" for label in sorted(counts, key=get_urgency_rank))
