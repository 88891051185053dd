"""The model card: a model's architecture, thresholds, training data and measured results."""

import operator
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from wcirs_core.clinical.lesions import MODEL_LABELS
from wcirs_core.domain.architecture import Architecture, SecondStageArchitecture
from wcirs_core.errors import ModelFileError, UnsupportedVersionError
from wcirs_core.formatting import format_count

UnitInterval = Annotated[float, Field(ge=0, le=1)]
InputSize = Annotated[int, Field(ge=32, le=2048, multiple_of=32)]

MODEL_LIST_COLUMNS = ("Model", "Default", "Input", "SHA-256", "Looks for")
ORIGINAL_HASH_KEY = "threshold_changed_from_model"
"""In `ModelCard.training`: the hash of the model that this one copies, with another threshold."""
TEACHER_HASH_KEY = "teacher_model"
"""In `ModelCard.training`: the hash of the model whose second stage was the teacher."""
_TEACHER_CREDIT = (
    "Meta's DINOv2-{size} (Oquab et al., 2023; Apache 2.0), fine-tuned on capsule frames. This "
    "model, or one that it grew from, learned from its features and its model-labelled boxes."
)


class SensitivityLevel(StrEnum):
    """The reader's setting for how many findings the model proposes."""

    FEWEST = "fewest"
    FEWER = "fewer"
    USUAL = "usual"
    MORE = "more"
    MOST = "most"


class Thresholds(BaseModel, frozen=True):
    flag: UnitInterval
    """The minimum score at which a detection becomes a finding."""
    keep: UnitInterval
    """The minimum score at which a scan stores a detection."""

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.keep > self.flag:
            raise ValueError(f"keep is above flag (keep={self.keep}, flag={self.flag})")
        return self

    def get_threshold(self, sensitivity_level: SensitivityLevel) -> float:
        """Return the minimum detection score for a finding at `sensitivity_level`."""
        return {
            SensitivityLevel.FEWEST: self.flag + 0.8 * (1 - self.flag),
            SensitivityLevel.FEWER: self.flag + 0.45 * (1 - self.flag),
            SensitivityLevel.USUAL: self.flag,
            SensitivityLevel.MORE: (self.flag + self.keep) / 2,
            SensitivityLevel.MOST: self.keep,
        }[sensitivity_level]

    def find_nearest_level(self, threshold: float) -> SensitivityLevel:
        return min(
            SensitivityLevel,
            key=lambda sensitivity_level: abs(self.get_threshold(sensitivity_level) - threshold),
        )


class SecondStageSpec(BaseModel, frozen=True):
    """A second stage, and the band of first-stage scores that makes an image its candidate."""

    architecture: SecondStageArchitecture = SecondStageArchitecture()
    min_score: UnitInterval
    max_score: UnitInterval = 1


class TrainingData(BaseModel, frozen=True):
    """Frame counts and credit for one source of training data."""

    source: str
    frames: int
    normal_frames: int
    boxed_frames: int
    model_labelled_frames: int
    """Boxed frames whose boxes came from another model and not from an expert."""
    groups: int
    credit: str = ""


class SplitMetrics(BaseModel, frozen=True):
    """Metrics for one source and split. A metric is None if the frames leave it undefined."""

    source: str
    split: str
    lesion_frames: int
    normal_frames: int
    auc: UnitInterval | None
    sensitivity_at_paper_specificity: UnitInterval | None
    sensitivity: UnitInterval | None
    specificity: UnitInterval | None
    top_label_right: UnitInterval | None


class OutputLayout(StrEnum):
    """The layout of an external detector's output tensor."""

    ULTRALYTICS = "Ultralytics"
    """A column for each cell: the box's centre and size, and a score for each class."""
    YOLOV5 = "YOLOv5"
    """A row for each cell: the box's centre and size, objectness, and a score for each class."""
    END_TO_END = "Ultralytics end-to-end"
    """A row for each detection: the box's corners, its score and its class index."""
    RT_DETR = "RT-DETR"
    """A row for each detection: the normalised centre and size, the score and the class index."""
    RT_DETR_CLASS_SCORES = "RT-DETR with class scores"
    """A row for each query: the normalised centre and size, and a score for each class."""

    @property
    def is_rt_detr(self) -> bool:
        """Whether the input is stretched instead of letterboxed, and boxes are normalised."""
        return self in (OutputLayout.RT_DETR, OutputLayout.RT_DETR_CLASS_SCORES)

    @property
    def has_class_index(self) -> bool:
        return self in (OutputLayout.END_TO_END, OutputLayout.RT_DETR)


class ExternalClass(BaseModel, frozen=True):
    name: str
    label: str | None
    """The lesion label for this class, or None if the class is not a lesion."""


class ExternalModelSpec(BaseModel, frozen=True):
    """The input size, output layout and classes of a third-party detector in ONNX."""

    layout: OutputLayout
    height: InputSize
    width: InputSize
    classes: tuple[ExternalClass, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(
                external_class.label for external_class in self.classes if external_class.label
            )
        )


class ModelCard(BaseModel, frozen=True, allow_inf_nan=False):
    format: Literal[1] = 1
    name: str
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    input_size: InputSize
    architecture: Architecture | None = None
    foreign: ExternalModelSpec | None = None
    """Set instead of `architecture` for an external model."""
    has_context_head: bool = Field(default=False, exclude_if=operator.not_)
    """Whether it estimates view quality and region. False is omitted: checkpoints hash the card."""
    second_stage: SecondStageSpec | None = Field(default=None, exclude_if=operator.not_)
    thresholds: Thresholds
    training: dict[str, bool | int | float | str] = {}
    data: tuple[TrainingData, ...] = ()
    results: tuple[SplitMetrics, ...] = ()

    @model_validator(mode="after")
    def _validate_network(self) -> Self:
        if (self.architecture is None) == (self.foreign is None):
            raise ValueError("it needs either an architecture or an external detector")
        if self.foreign and self.foreign.labels != self.classes:
            raise ValueError("its classes are not those of its external detector")
        if self.foreign and (self.has_context_head or self.second_stage):
            raise ValueError("an external detector cannot have a context head or a second stage")
        return self

    @property
    def had_teacher(self) -> bool:
        """Whether this model, or one that it was initialised from, was trained by distillation."""
        keys = ("teacher_epochs", TEACHER_HASH_KEY, "start_had_teacher")
        return any(self.training.get(key) for key in keys)

    def remove_second_stage(self) -> Self:
        """Return the first stage's card, without any results that both stages produced."""
        if not self.second_stage:
            return self
        return self.model_copy(update={"second_stage": None, "results": ()})

    @property
    def classes_not_covered(self) -> tuple[str, ...]:
        return tuple(label for label in MODEL_LABELS if label not in self.classes)


def parse_card(text: str | bytes, file_name: str) -> ModelCard:
    """Parse and validate the JSON `text`. `file_name` is used in error messages."""
    try:
        return ModelCard.model_validate_json(text)
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["loc"] == ("format",):
            raise UnsupportedVersionError(
                f"{file_name} needs a newer version of WCIRS Reader."
            ) from None
        location = ".".join(map(str, first_error["loc"])) or "text"
        raise ModelFileError(
            f"The card in {file_name} has a bad {location}: {first_error['msg']}."
        ) from None


def format_model_list_row(
    name: str, is_default: bool, card: ModelCard | None, sha256: str
) -> tuple[str, ...]:
    """Return the cells for `MODEL_LIST_COLUMNS`. `card` is None if the model file is corrupt."""
    size, classes = (f"{card.input_size} px", card.classes) if card else ("", ["(damaged)"])
    return name, "yes" if is_default else "", size, sha256[:12], ", ".join(classes)


def format_card_rows(card: ModelCard, sha256: str) -> list[tuple[str, str]]:
    """Return the card as (heading, text) rows for display."""
    rows = [
        ("Name", card.name),
        ("SHA-256", sha256),
        ("Looks for", ", ".join(card.classes)),
        (
            "Does not look for",
            ", ".join(card.classes_not_covered) or "any lesion outside those classes",
        ),
    ]
    if architecture := card.architecture:
        parts = ", ".join(part.upper() for part in architecture.parts) or "none of the WCIRS parts"
        rows += [
            ("Network", f"{architecture.backbone} at scale {architecture.scale}, with {parts}"),
            ("Input", f"It learned from, and sees, images of {card.input_size} px"),
            ("Threshold", _format_threshold(card, "set on the validation frames")),
        ]
    if second_stage := card.second_stage:
        rows.append(("Second stage", _format_second_stage(second_stage)))
    if card.has_context_head:
        rows.append(("Also estimates", "View quality, and the first duodenal and caecal images"))
    if card.had_teacher:
        rows.append(("Teacher", _TEACHER_CREDIT.format(size=card.training.get("teacher", "small"))))
    if external_spec := card.foreign:
        names = (
            f"{external_class.name} as {external_class.label or 'no lesion'}"
            for external_class in external_spec.classes
        )
        rows += [
            ("Network", f"An external detector in ONNX ({external_spec.layout})"),
            ("Reads its classes", "; ".join(names)),
            ("Input", f"It sees images of {external_spec.width}×{external_spec.height} px"),
            ("Threshold", _format_threshold(card, "which was not set on any frames")),
            ("Data and results", "Unknown"),
        ]
    latest_data = {data.source: data for data in card.data}
    for data in card.data:
        verb = "Trained" if data is latest_data[data.source] else "Earlier trained"
        boxes = (
            f"{data.boxed_frames:,} boxed, of which {data.model_labelled_frames:,} model-labelled"
        )
        frames = f"{format_count(data.frames, 'frame')} in {format_count(data.groups, 'group')}"
        rows.append(
            (
                f"{verb} on {data.source}",
                f"{frames} ({data.normal_frames:,} normal; {boxes}). {data.credit}",
            )
        )
    return rows + [
        (f"On {metrics.source} {metrics.split}", format_split_metrics(metrics))
        for metrics in card.results
    ]


def _format_second_stage(spec: SecondStageSpec) -> str:
    architecture = spec.architecture
    return (
        f"{architecture.block_count} blocks of {architecture.backbone} (Meta's DINOv2; Oquab et "
        "al., 2023; Apache 2.0), fine-tuned on capsule frames. It rescores the images that score "
        f"from {spec.min_score:.3f} to {spec.max_score:.3f}."
    )


def _format_threshold(card: ModelCard, origin: str) -> str:
    if original_hash := card.training.get(ORIGINAL_HASH_KEY):
        origin = f"chosen by a user; otherwise this is the model {str(original_hash)[:12]}"
    return f"{card.thresholds.flag:.3f}, {origin}"


def format_split_metrics(metrics: SplitMetrics) -> str:
    figures = (
        ("AUC", metrics.auc, ".3f"),
        ("sensitivity", metrics.sensitivity, ".1%"),
        ("specificity", metrics.specificity, ".1%"),
        ("sensitivity at 95.47% specificity", metrics.sensitivity_at_paper_specificity, ".1%"),
        ("top label right", metrics.top_label_right, ".1%"),
    )
    measured = ", ".join(
        f"{name} {value:{format_spec}}" for name, value, format_spec in figures if value is not None
    )
    return (
        f"{measured} ({metrics.lesion_frames:,} lesion and {metrics.normal_frames:,} normal frames)"
    )
