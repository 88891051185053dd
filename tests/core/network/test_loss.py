import math

import pytest
import torch
from ultralytics.utils.tal import TaskAlignedAssigner, make_anchors

from wcirs_core.domain.architecture import STRIDES, Architecture, NetworkComponent
from wcirs_core.network import loss
from wcirs_core.network.frame_loss import pool_top_cells
from wcirs_core.network.head import Predictions
from wcirs_core.network.targets import Targets

CELL_COUNT, CLASS_COUNT, BIN_COUNT = 84, 3, 4
LESION_KINDS = ("boxed", "labelled")
BOXES = [[4.0, 6.0, 22.0, 26.0], [20.0, 18.0, 62.0, 60.0]]


def create_predictions(frame_count):
    torch.manual_seed(0)
    points, strides = make_anchors([torch.zeros(1, 1, 64 // s, 64 // s) for s in STRIDES], STRIDES)
    shapes = ((CLASS_COUNT,), (), (4, BIN_COUNT))
    outputs = [torch.randn(frame_count, CELL_COUNT, *shape, requires_grad=True) for shape in shapes]
    return Predictions(*outputs, points * strides, strides)


def create_targets(*kinds):
    return Targets(
        counts=torch.tensor([[1, 0, 1] if kind in LESION_KINDS else [0, 0, 0] for kind in kinds]),
        unknown=torch.tensor([[False, *[kind == "rejected"] * 2] for kind in kinds]),
        lesions=torch.tensor([2 if kind in LESION_KINDS else 0 for kind in kinds]),
        boxes=torch.tensor([BOXES if kind == "boxed" else [[0.0] * 4] * 2 for kind in kinds]),
        labels=torch.tensor([[0, 2] if kind == "boxed" else [-1, -1] for kind in kinds]),
    )


def compute_cross_entropy(logit, target):
    probability = 1 / (1 + math.exp(-logit))
    return -target * math.log(probability) - (1 - target) * math.log(1 - probability)


def compute_complete_iou(a, b):
    (aw, ah), (bw, bh) = ((box[2] - box[0], box[3] - box[1]) for box in (a, b))
    intersection = math.prod(max(0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    iou = intersection / (aw * ah + bw * bh - intersection)
    distance = sum((a[i] + a[i + 2] - b[i] - b[i + 2]) ** 2 / 4 for i in (0, 1))
    diagonal = sum((max(a[i + 2], b[i + 2]) - min(a[i], b[i])) ** 2 for i in (0, 1))
    shape = 4 / math.pi**2 * (math.atan(bw / bh) - math.atan(aw / ah)) ** 2
    return iou - distance / diagonal - shape**2 / (1 - iou + shape)


def compute_cell_box_loss(cells, cell, target):
    (x, y), stride = cells.centres[cell].tolist(), cells.strides[cell].item()
    probabilities = cells.side_logits[0, cell].softmax(-1).tolist()
    left, top, right, bottom = (
        stride * sum(n * p for n, p in enumerate(side)) for side in probabilities
    )
    distribution_loss = 0
    for side, side_distance in zip(
        probabilities, (x - target[0], y - target[1], target[2] - x, target[3] - y), strict=True
    ):
        lower_bin, fraction = divmod(min(side_distance / stride, BIN_COUNT - 1.01), 1)
        distribution_loss -= (
            (1 - fraction) * math.log(side[int(lower_bin)])
            + fraction * math.log(side[int(lower_bin) + 1])
        ) / 4
    overlap = compute_complete_iou([x - left, y - top, x + right, y + bottom], target)
    return loss.IOU_GAIN * (1 - overlap) + loss.DFL_GAIN * distribution_loss


@pytest.mark.parametrize("scale_dynamic", [True, False])
def test_objective_matches_eq_17_to_19(scale_dynamic):
    cells, targets = create_predictions(1), create_targets("boxed")
    assigner = TaskAlignedAssigner(10, CLASS_COUNT, alpha=0.5)
    _, boxes, scores, assigned, _ = assigner(
        cells.class_logits.sigmoid(),
        cells.decode_boxes(),
        cells.centres,
        targets.labels[..., None],
        targets.boxes,
        torch.ones(1, 2, 1),
    )
    boxes, scores, quality = boxes[0].tolist(), scores[0].tolist(), scores[0].sum(-1).tolist()
    positives = assigned[0].nonzero()[:, 0].tolist()
    lambdas = dict.fromkeys(positives, 1.0)
    if scale_dynamic:
        raw = {
            i: 1 / math.sqrt((boxes[i][2] - boxes[i][0]) * (boxes[i][3] - boxes[i][1]))
            for i in positives
        }
        lambdas = {
            i: raw[i] * sum(quality) / sum(raw[j] * quality[j] for j in positives)
            for i in positives
        }
    l_sd = sum(
        lambdas[i] * quality[i] * compute_cell_box_loss(cells, i, boxes[i]) for i in positives
    )
    l_obj = sum(
        compute_cross_entropy(cells.objectness_logits[0, i].item(), quality[i])
        for i in range(CELL_COUNT)
    )
    l_cls = sum(
        compute_cross_entropy(cells.class_logits[0, i, c].item(), scores[i][c])
        for i in range(CELL_COUNT)
        for c in range(CLASS_COUNT)
    )

    architecture = Architecture(parts=(NetworkComponent.SD,) * scale_dynamic, box_bins=BIN_COUNT)
    losses = loss.Objective(architecture, CLASS_COUNT)(cells, targets)
    expected = [
        term / sum(quality) for term in (loss.SCORE_GAIN * l_cls, loss.SCORE_GAIN * l_obj, l_sd)
    ]
    assert [term.item() for term in losses[:3]] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kinds", [("labelled", "normal", "boxed"), ("labelled", "normal")])
def test_objective_never_treats_unboxed_lesion_frame_as_background(kinds):
    cells = create_predictions(len(kinds))
    sum(
        loss.Objective(Architecture(box_bins=BIN_COUNT), CLASS_COUNT)(cells, create_targets(*kinds))
    ).backward()
    labelled, normal = cells.objectness_logits.grad[:2]
    assert labelled.max() == 0, "no cell is penalised"
    assert (labelled < 0).sum() == 8, "four cells per lesion are positives"
    assert normal.min() > 0


def test_objective_penalises_only_the_rejected_class():
    cells = create_predictions(1)
    sum(
        loss.Objective(Architecture(box_bins=BIN_COUNT), CLASS_COUNT)(
            cells, create_targets("rejected")
        )
    ).backward()
    classes, objectness = cells.class_logits.grad[0], cells.objectness_logits.grad[0]
    predicts_other_class = (cells.class_logits[0, :, 1:] > 0).any(1)
    assert classes[:, 0].max() > 0
    assert not classes[:, 1:].any()
    assert objectness.max() > 0
    assert not objectness[predicts_other_class].any()


def test_pool_top_cells_uses_more_cells_for_more_lesions():
    logits = torch.arange(20.0)[None, :, None].expand(1, 20, 4)
    assert pool_top_cells(logits, torch.tensor([[0, 1, 2, 9]])).tolist() == [
        [17.5, 17.5, 15.5, 13.5]
    ]
