from dataclasses import replace

import pytest
import torch
from accelerate.state import AcceleratorState
from torch.nn import functional

from tests.support.datasets import LESION_COLOURS, TINY_BACKBONE
from wcirs_core.detection.engine import Device
from wcirs_core.domain.architecture import Architecture
from wcirs_core.domain.model_card import format_card_rows
from wcirs_core.network.detector import Network
from wcirs_core.network.teacher import Teacher, TeacherPredictions
from wcirs_core.network.tensor_ops import compute_giou, convert_to_planes
from wcirs_core.training.distillation.frame_tensors import load_frame_tensors
from wcirs_core.training.distillation.pseudo_labels import add_pseudo_labels
from wcirs_core.training.distillation.student import compute_student_losses
from wcirs_core.training.distillation.student_trainer import StudentTrainer
from wcirs_core.training.distillation.targets import ViewLabeller
from wcirs_core.training.distillation.teacher_settings import TEACHER_SETTINGS, TeacherSettings
from wcirs_core.training.distillation.teacher_trainer import TeacherTrainer
from wcirs_core.training.initial_weights import InitialWeights
from wcirs_core.training.provenance import create_card
from wcirs_core.training.recipe import Recipe, TeacherSize
from wcirs_core.training.run import train
from wcirs_core.training.trainer import create_accelerator

TINY_TEACHER = TeacherSettings("test_vit", 80, 8, 1e-3, 1, 0)
RECIPE = Recipe(
    architecture=Architecture(backbone=TINY_BACKBONE, scale="t", parts=(), box_bins=3),
    pretrained=False,
    classes=tuple(LESION_COLOURS),
    input_size=64,
    batch_size=8,
)


def predict_by_colour(images):
    """A teacher that finds a lesion in each cell of its colour, in a box of the lesion's size."""
    colours = functional.avg_pool2d(convert_to_planes(images), 8).flatten(2).mT
    distances = (colours[..., None, :] - torch.tensor(list(LESION_COLOURS.values()))).norm(dim=-1)
    logits = (8 - distances / 8).clamp(min=-6)
    logits = torch.cat([logits, logits.amax(-1, keepdim=True)], -1)
    return TeacherPredictions(colours, logits, torch.full((len(images), 64, 4), 0.3), 64)


def compute_auc(network, frame_tensors):
    with torch.no_grad():
        scores = network.eval()(frame_tensors.images).lesion_logits.topk(4).values.mean(1)
    is_normal = frame_tensors.is_normal
    return (scores[~is_normal, None] > scores[is_normal]).float().mean()


def train_epochs(trainer):
    for epoch_index in range(trainer.recipe.epochs):
        list(trainer.run_epoch(epoch_index))
    return trainer.averaged_network


def test_add_pseudo_labels_boxes_only_labelled_classes(frame_tensors):
    has_box = frame_tensors.labels[:, 0] >= 0
    unboxed = frame_tensors._replace(labels=torch.full_like(frame_tensors.labels, -1))
    labelled = add_pseudo_labels(unboxed, predict_by_colour)
    assert torch.equal(labelled.labels[has_box], frame_tensors.labels[has_box])
    assert compute_giou(labelled.boxes[has_box, 0], frame_tensors.boxes[has_box, 0]).min() > 0.3

    all_normal = unboxed._replace(counts=0 * unboxed.counts)
    assert (add_pseudo_labels(all_normal, predict_by_colour).labels == -1).all()
    unchanged = add_pseudo_labels(frame_tensors, predict_by_colour)
    assert torch.equal(unchanged.boxes[has_box], frame_tensors.boxes[has_box])


def test_frame_tensors_do_not_treat_rejection_as_normal(frames):
    rejected = replace(frames[2], absent_labels=frozenset({"bleeding"}))
    tensors = load_frame_tensors(
        [frames[2], rejected], tuple(LESION_COLOURS), 64, torch.device("cpu")
    )
    assert tensors.is_normal.tolist() == [True, False]
    assert tensors.is_known[1].tolist() == [True, False, False]


def test_teacher_trainer_learns_lesions(frame_tensors):
    teacher = Teacher(TINY_TEACHER.backbone, TINY_TEACHER.input_size, len(LESION_COLOURS))
    is_located = frame_tensors.is_located
    recipe, accelerator = RECIPE.model_copy(update={"epochs": 20}), create_accelerator(False)
    trainer = TeacherTrainer(teacher, TINY_TEACHER, frame_tensors, is_located, recipe, accelerator)
    assert compute_auc(train_epochs(trainer), frame_tensors) > 0.9


def test_student_trainer_learns_from_teacher(frame_tensors):
    recipe = RECIPE.model_copy(update={"epochs": 15, "learning_rate": 0.02})
    labeller = ViewLabeller(predict_by_colour, frame_tensors, 8, 0.2)
    network = Network(recipe.architecture, len(LESION_COLOURS))
    trainer = StudentTrainer(network, labeller, recipe, create_accelerator(False))
    assert compute_auc(train_epochs(trainer), frame_tensors) > 0.9


def test_feature_loss_ignores_cells_that_teacher_did_not_read(frame_tensors):
    def predict_left_half(images):
        predictions = predict_by_colour(images)
        is_left = predictions.centres[:, :1] < 0
        return predictions._replace(features=(predictions.features + 1) * is_left)

    views = ViewLabeller(predict_left_half, frame_tensors, 8, 0.2).label_views()
    assert views.has_features[:, :, :2].all()
    assert not views.has_features[:, :, 2:].any()
    predictions = Network(RECIPE.architecture, len(LESION_COLOURS))(views.images)
    features = views.features.float() + 5 * ~views.has_features
    assert compute_student_losses(predictions, features, views).features == 0
    assert compute_student_losses(predictions, features + 1, views).features == pytest.approx(6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.filterwarnings("ignore")  # from inside torch.compile
def test_train_distils_on_gpu(frames, tmp_path, monkeypatch):
    monkeypatch.setitem(TEACHER_SETTINGS, TeacherSize.SMALL, TINY_TEACHER)
    recipe = RECIPE.model_copy(update={"epochs": 30, "teacher_epochs": 25, "learning_rate": 0.02})
    output_path = tmp_path / "a.wcirs"

    def interrupt_student(progress):
        if progress.name == "a.wcirs" and progress.epochs_done > 5:
            raise KeyboardInterrupt

    AcceleratorState._reset_state(reset_partial_state=True)  # a process keeps its first device
    with pytest.raises(KeyboardInterrupt):
        train(frames, output_path, recipe, None, Device.CUDA, interrupt_student)
    model = train(frames, output_path, recipe, None, Device.CUDA)
    AcceleratorState._reset_state(reset_partial_state=True)
    assert model.card.results[0].auc > 0.8


def test_train_resumes_without_retraining_teachers(frames, tmp_path, monkeypatch):
    monkeypatch.setitem(TEACHER_SETTINGS, TeacherSize.BASE, TINY_TEACHER)
    monkeypatch.setitem(
        TEACHER_SETTINGS, TeacherSize.LARGE, TINY_TEACHER._replace(box_teacher=TeacherSize.BASE)
    )
    recipe = RECIPE.model_copy(
        update={"epochs": 2, "teacher_epochs": 1, "teacher": TeacherSize.LARGE}
    )
    output_path, reports = tmp_path / "a.wcirs", []

    def interrupt_student(progress):
        if progress.validation and progress.name == "a.wcirs":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(frames, output_path, recipe, None, Device.CPU, interrupt_student)
    assert len(list(tmp_path.glob("*.checkpoint"))) == 3
    model = train(frames, output_path, recipe, None, Device.CPU, reports.append)
    assert {(report.name, report.epochs_done) for report in reports} == {("a.wcirs", 2)}
    assert "DINOv2-large" in dict(format_card_rows(model.card, ""))["Teacher"]
    assert model.card.data[0].model_labelled_frames == 0
    assert list(tmp_path.glob("*.checkpoint")) == []

    assert "Teacher" in dict(
        format_card_rows(create_card(RECIPE, frames, InitialWeights.create_from_model(model)), "")
    )
    assert "Teacher" not in dict(format_card_rows(create_card(RECIPE, frames, None), ""))
