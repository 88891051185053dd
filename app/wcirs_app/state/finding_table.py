"""Findings as a NumPy structured array, so that filtering and sorting are vectorised."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from wcirs_core.clinical.lesions import get_urgency_rank
from wcirs_core.library import Finding, Verdict

FindingRows = NDArray[np.void]

_COLUMNS = np.dtype(
    [
        *((name, "i8") for name in ("id", "first", "last", "best", "label", "verdict")),
        # Urgency is that of the proposed label, so that relabelling does not reorder the list.
        ("urgency", "i8"),
        ("score", "f8"),
    ]
)
VERDICT_CODES = {verdict: code for code, verdict in enumerate(Verdict)}


class FindingTable:
    def __init__(self) -> None:
        self.rows: FindingRows = np.empty(0, _COLUMNS)
        self.label_codes: dict[str, int] = {}
        """Assigned on first use, because a study package can contain any label."""

    def update_rows(self, findings: Sequence[Finding], removed: Collection[int]) -> None:
        """Add or replace the rows of `findings`, and delete those whose ids are in `removed`."""
        new_rows = np.array([self._encode_row(finding) for finding in findings], _COLUMNS)
        is_stale = np.isin(self.rows["id"], [*new_rows["id"], *removed])
        self.rows = np.concatenate([self.rows.compress(~is_stale), new_rows])

    def get_labels(self) -> set[str]:
        """Return the labels that at least one finding has."""
        counts = np.bincount(self.rows["label"], minlength=len(self.label_codes))
        return {label for label, code in self.label_codes.items() if counts[code]}

    def count_verdicts(self) -> Counter[Verdict]:
        counts = np.bincount(self.rows["verdict"]).tolist()
        return +Counter(dict(zip(Verdict, counts, strict=False)))

    def filter_rows(self, label: str | None, verdict: Verdict | None) -> FindingRows:
        """Return the rows with `label` and `verdict`. None matches any value."""
        rows = self.rows
        if label is not None:
            rows = rows.compress(rows["label"] == self.label_codes.get(label, -1))
        if verdict is not None:
            rows = rows.compress(rows["verdict"] == VERDICT_CODES[verdict])
        return rows

    def _encode_row(self, finding: Finding) -> tuple[float, ...]:
        lesion, verdict = finding.lesion, VERDICT_CODES[finding.decision.verdict]
        label = self.label_codes.setdefault(lesion.label, len(self.label_codes))
        ranking = get_urgency_rank(finding.proposal.label), finding.score or 1
        return finding.id, lesion.first, lesion.last, lesion.best, label, verdict, *ranking
