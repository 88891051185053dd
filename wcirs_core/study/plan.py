"""The settings of a study, apart from its cases, and the assumptions behind its size."""

from dataclasses import dataclass
from enum import StrEnum

from wcirs_core.domain.enums import Arm
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import InvalidInputError, require_text

MAX_NAME_LENGTH = 100
MAX_READERS = 100
MAX_CASES = 5_000
MAX_WASHOUT_DAYS = 3_650
MAX_TOLERANCE = 100
MIN_MARGIN, MAX_MARGIN = 1, 50


class StudyDesign(StrEnum):
    CROSSOVER = "crossover"
    UNAIDED_FIRST = "unaided-first"
    UNAIDED = "unaided"
    AIDED = "aided"

    @property
    def arms(self) -> tuple[Arm, ...]:
        return (Arm(self),) if self in (StudyDesign.UNAIDED, StudyDesign.AIDED) else tuple(Arm)

    @property
    def description(self) -> str:
        return {
            StudyDesign.CROSSOVER: "both arms, half of the readers aided first",
            StudyDesign.UNAIDED_FIRST: "both arms, every reader unaided first",
            StudyDesign.UNAIDED: "the unaided arm only",
            StudyDesign.AIDED: "the aided arm only",
        }[self]


@dataclass(frozen=True)
class Plan:
    name: str
    readers: tuple[str, ...]
    design: StudyDesign = StudyDesign.CROSSOVER
    washout_days: int = 28
    seed: int = 1
    amount: SensitivityLevel = SensitivityLevel.USUAL
    tolerance: int = 4
    """The maximum distance, in images, between two findings that count as one lesion."""
    margin: float | None = None
    """The non-inferiority margin of sensitivity per lesion, in percentage points."""

    def __post_init__(self) -> None:
        names = map(require_text, (self.name, *self.readers))
        if not all(0 < len(name.strip()) <= MAX_NAME_LENGTH for name in names):
            raise InvalidInputError(
                f"The study and each reader need a name, of up to {MAX_NAME_LENGTH} characters."
            )
        if not 0 < len(self.readers) <= MAX_READERS:
            raise InvalidInputError(
                f"A study needs from 1 to {MAX_READERS} readers; got {len(self.readers)}."
            )
        if not 0 <= self.washout_days <= MAX_WASHOUT_DAYS:
            raise InvalidInputError(
                f"A washout lasts from 0 to {MAX_WASHOUT_DAYS:,} days; got {self.washout_days}."
            )
        if not 0 <= self.tolerance <= MAX_TOLERANCE:
            raise InvalidInputError(
                f"The tolerance is from 0 to {MAX_TOLERANCE} images; got {self.tolerance}."
            )
        if self.margin is not None:
            _validate_margin(self.margin)
            if len(self.design.arms) < 2:
                raise InvalidInputError(f"A margin needs both arms; the design is {self.design}.")


def _validate_margin(margin: float) -> None:
    if not MIN_MARGIN <= margin <= MAX_MARGIN:
        raise InvalidInputError(
            f"A margin is from {MIN_MARGIN} to {MAX_MARGIN} percentage points, such as 5; "
            f"got {margin:g}."
        )


@dataclass(frozen=True)
class Assumptions:
    """What a coordinator expects of a study that has no pilot. Shares are in percent."""

    sensitivity: float = 75
    """Unaided."""
    difference: float = 10
    """Aided minus unaided."""
    margin: float | None = None
    """The non-inferiority margin, or None to show that aided reading is better."""
    reader_deviation: float = 3
    """The standard deviation of the true difference between readers."""
    arm_correlation: float = 0.5
    """Between a reader's two results on one lesion."""
    reader_correlation: float = 0.2
    """Between two readers' differences on one lesion."""

    def __post_init__(self) -> None:
        for name, value, minimum, maximum in (
            ("unaided sensitivity", self.sensitivity, 1, 99),
            ("aided sensitivity", self.sensitivity + self.difference, 1, 99),
            ("reader deviation", self.reader_deviation, 0, 50),
            ("arm correlation", self.arm_correlation, 0, 0.99),
            ("reader correlation", self.reader_correlation, 0, 0.99),
        ):
            if not minimum <= value <= maximum:
                raise InvalidInputError(
                    f"The {name} must be from {minimum} to {maximum}; got {value:g}."
                )
        if self.margin is not None:
            _validate_margin(self.margin)
        if self.effect <= 0:
            raise InvalidInputError(
                f"The difference plus any margin must be above 0; got {100 * self.effect:g} points."
            )

    @property
    def effect(self) -> float:
        """The distance of the true difference from the null hypothesis, as a fraction."""
        return (self.difference + (self.margin or 0)) / 100
