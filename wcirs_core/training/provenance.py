"""Record on a model card how the model was trained, and on which data."""

from collections.abc import Sequence

from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.detection.model import Model
from wcirs_core.domain.model_card import TEACHER_HASH_KEY, ModelCard, Thresholds, TrainingData
from wcirs_core.pixels import read_image
from wcirs_core.training.initial_weights import InitialWeights
from wcirs_core.training.recipe import Recipe

_CHALLENGE_CREDIT = (
    "The 224 px copies are those of the Capsule Vision 2024 challenge (Handa et al., "
    "doi 10.6084/m9.figshare.26403469), said to be under CC BY 4.0."
)
_CREDITS = {
    "see-ai": (
        "The SEE-AI project of Kyushu University (Yokote et al., DEN Open, 2023), which others say "
        "is under CC BY 4.0. Its experts' boxes were republished by Agossou et al. (2024)."
    ),
    "kvasir-capsule": (
        "Simula's Kvasir-Capsule (Smedsrud et al., Scientific Data, 2021), under CC BY 4.0. "
        "Its authors ask for written permission before commercial use."
    ),
}


def create_card(
    recipe: Recipe,
    frames: Sequence[LabelledFrame],
    initial_weights: InitialWeights | None,
    teacher_model: Model | None = None,
) -> ModelCard:
    """Return the uncalibrated card. It inherits the data credits and terms of both models."""
    settings = recipe.model_dump(
        mode="json", exclude={"architecture", "classes", "input_size"}, exclude_none=True
    )
    data = describe_data(frames)
    if teacher_model:
        settings[TEACHER_HASH_KEY] = teacher_model.sha256
        data = _inherit_data(teacher_model, data)
    if initial_weights:
        settings["started_from"] = initial_weights.sha256
    if initial_weights and initial_weights.model:
        data = _inherit_data(initial_weights.model, data)
        settings["start_had_teacher"] = initial_weights.model.card.had_teacher
        if initial_teacher := initial_weights.model.card.training.get("teacher"):
            settings.setdefault("teacher", initial_teacher)
    return ModelCard(
        name=f"WCIRS-{recipe.architecture.backbone.partition('.')[0]}-{recipe.architecture.scale}",
        classes=recipe.classes,
        input_size=recipe.input_size,
        architecture=recipe.architecture,
        thresholds=Thresholds(flag=1, keep=1),
        training=settings,
        data=data,
    )


def _inherit_data(model: Model, data: tuple[TrainingData, ...]) -> tuple[TrainingData, ...]:
    return *(summary for summary in model.card.data if summary not in data), *data


def describe_labels(frames: Sequence[LabelledFrame]) -> str:
    """Return a string that changes with the labels, but not with the data set's directory.

    Checkpoints and ablations store a hash of it, so its format must not change.
    """
    return repr(
        [
            (frame.path.name, str(frame.split), sorted(frame.lesions.items()), frame.boxes)
            for frame in frames
        ]
    )


def describe_data(frames: Sequence[LabelledFrame]) -> tuple[TrainingData, ...]:
    """Return the frame counts and the credit of each source in `frames`."""
    summaries = []
    for source in sorted({frame.source for frame in frames}):
        source_frames = [frame for frame in frames if frame.source == source]
        summaries.append(
            TrainingData(
                source=source,
                frames=len(source_frames),
                normal_frames=sum(frame.is_normal for frame in source_frames),
                boxed_frames=sum(bool(frame.boxes) for frame in source_frames),
                model_labelled_frames=sum(frame.is_model_labelled for frame in source_frames),
                groups=len({frame.group for frame in source_frames}),
                credit=_get_credit(source_frames[0]),
            )
        )
    return tuple(summaries)


def _get_credit(frame: LabelledFrame) -> str:
    credit = _CREDITS.get(frame.source.casefold(), "")
    is_challenge_copy = credit and read_image(frame.path).shape[:2] == (224, 224)
    return f"{credit} {_CHALLENGE_CREDIT}" if is_challenge_copy else credit
