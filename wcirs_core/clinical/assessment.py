"""A reader's assessment of a whole exam."""

from dataclasses import dataclass
from enum import StrEnum

from wcirs_core.clinical.scores import Cecdai, Lewis


class Cleanliness(StrEnum):
    """The grade of the bowel preparation."""

    EXCELLENT = "excellent"
    GOOD = "good"
    FAIR = "fair"
    POOR = "poor"


@dataclass(frozen=True)
class Assessment:
    """A reader's exam-level fields of a report. `adequate` refers to the bowel preparation."""

    cleanliness: Cleanliness | None = None
    adequate: bool | None = None
    complications: str = ""
    lewis: Lewis | None = None
    cecdai: Cecdai | None = None
    conclusion: str = ""
    recommendation: str = ""
