"""Write a model's prediction for each labelled frame as a CSV file."""

from collections.abc import Iterable
from pathlib import Path

from wcirs_core.evaluation.scorecard import Evaluation
from wcirs_core.evaluation.scoring import ScoredFrame
from wcirs_core.files import stage_output
from wcirs_core.tables import write_table

# No column has a name that a label table uses, so this file is never read as a data set's labels.
_COLUMNS = (
    *("frame_path", "source", "group", "true_lesions", "score", "flagged"),
    *("flagged_labels", "top_label", "top_x1", "top_y1", "top_x2", "top_y2"),
)


def write_predictions(evaluation: Evaluation, path: Path, replace: bool = False) -> None:
    """Write one row for each frame. An existing file is an error unless `replace` is true."""
    threshold = evaluation.scorecard.threshold
    rows = (_create_row(scored_frame, threshold) for scored_frame in evaluation.scored_frames)
    with stage_output(path, replace) as staging_path:
        write_table(staging_path, _COLUMNS, rows)


def _create_row(scored_frame: ScoredFrame, threshold: float) -> list[object]:
    frame, detections = scored_frame
    flagged_labels = (detection.label for detection in detections if detection.score >= threshold)
    texts = (
        str(frame.path),
        frame.source,
        frame.group,
        _join_labels(frame.lesions) or ("none" if frame.is_normal else "unknown"),
    )
    return [
        *(text.encode(errors="replace").decode() for text in texts),  # paths may not be UTF-8
        scored_frame.score,
        "true" if scored_frame.score >= threshold else "false",
        _join_labels(flagged_labels),
        detections[0].label,
        *detections[0].box,
    ]


def _join_labels(labels: Iterable[str]) -> str:
    return ";".join(dict.fromkeys(labels))
