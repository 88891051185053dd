"""The report form's note on the model's estimate of reduced view. It is never printed."""

import numpy as np

from wcirs_app.state.exam_state import ExamState
from wcirs_core.clinical.reduced_view import summarise_reduced_view
from wcirs_core.formatting import format_percent

_MIN_UNSTATED_COVERAGE = 0.995  # a higher fraction would be shown as 100%
_TERTILE_NAMES = ("Tertile 1", "Tertile 2", "Tertile 3")
_THIRD_NAMES = ("First third", "Second third", "Last third")


def format_reduced_view(exam_state: ExamState) -> str:
    """Return the note for the reader's landmarks, or "" if the model gives no view quality."""
    context, landmarks = exam_state.context, exam_state.landmarks
    if context is None:
        return ""
    if landmarks.duodenal is None or landmarks.caecal is None:
        return "Mark the first duodenal and caecal images to see the model's estimate of the view."
    summary = summarise_reduced_view(
        np.where(context.is_assessed, context.view_quality, np.nan),
        exam_state.clock.seconds,
        landmarks.duodenal,
        landmarks.caecal,
    )
    unit, names = ("time", _TERTILE_NAMES) if summary.is_timed else ("images", _THIRD_NAMES)
    fractions = "  ·  ".join(
        f"{name}: {format_percent(fraction, 0)}"
        for name, fraction in zip(names, summary.tertile_fractions, strict=True)
    )
    lines = [f"Model's estimate of small-bowel {unit} with a reduced view", fractions]
    if summary.assessed_fraction < _MIN_UNSTATED_COVERAGE:
        lines.append(
            f"It covers {summary.assessed_fraction:.0%} of the {unit}; "
            "the rest is unscanned, damaged or missing."
        )
    return "\n".join(lines)
