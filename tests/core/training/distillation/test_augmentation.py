import torch

from tests.support.datasets import LESION_COLOURS
from wcirs_core.network.tensor_ops import convert_to_planes, create_grid, decode_boxes
from wcirs_core.training.distillation.copy_paste import CopyPaste
from wcirs_core.training.distillation.geometry import warp_images
from wcirs_core.training.distillation.photometry import StyleTransfer, degrade_images
from wcirs_core.training.distillation.replay_buffer import ReplayBuffer, apply_symmetry
from wcirs_core.training.distillation.targets import LabelledViews

GRID = create_grid(64, torch.device("cpu"))


def measure_bounds(mask):
    points = GRID[mask]
    return torch.cat([points.amin(0) - 1 / 64, points.amax(0) + 1 / 64])


def test_warp_images_moves_box_with_lesion():
    torch.manual_seed(0)
    ellipse = ((GRID - torch.tensor([0.3, -0.2])) / torch.tensor([0.3, 0.15])).norm(dim=-1) < 1
    images, boxes = warp_images(
        255.0 * ellipse.expand(40, 3, -1, -1),
        measure_bounds(ellipse).expand(40, 1, 4),
        torch.linspace(0.8, 1.2, 40),
        torch.full((40, 2), 0.1),
    )
    expected = torch.stack([measure_bounds(image[0] > 127) for image in images])
    torch.testing.assert_close(boxes[:, 0], expected, atol=0.05, rtol=0)


def test_paste_patches_reports_position_and_class(frame_tensors):
    hosts = torch.tensor([150.0, 90, 60]).view(1, 3, 1, 1).expand(64, 3, 64, 64)
    gets_lesion = torch.arange(64) < 48
    copy_paste = CopyPaste(frame_tensors, StyleTransfer(frame_tensors))
    images, boxes, labels = copy_paste.paste_patches(hosts, gets_lesion, ~torch.ones(64).bool())
    assert set(labels.tolist()) == {-1, 0, 1}
    assert (labels[48:] == -1).all()
    assert torch.equal(images[labels < 0], hosts[labels < 0])
    for image, box, label in zip(
        images[labels >= 0], boxes[labels >= 0], labels[labels >= 0], strict=True
    ):
        x, y = ((box[:2] + box[2:] + 2) * 16).long()
        assert (image[1, y, x] < 40) == (list(LESION_COLOURS)[label] == "bleeding")


def test_paste_patches_without_boxes_changes_nothing(frame_tensors):
    unboxed = frame_tensors._replace(labels=torch.full_like(frame_tensors.labels, -1))
    hosts, is_selected = convert_to_planes(unboxed.images[:4]), torch.ones(4).bool()
    copy_paste = CopyPaste(unboxed, StyleTransfer(unboxed))
    images, _, labels = copy_paste.paste_patches(hosts, is_selected, is_selected)
    assert torch.equal(images, hosts)
    assert labels.tolist() == [-1] * 4


def test_degrade_images_preserves_mean_colour(frame_tensors):
    images = convert_to_planes(frame_tensors.images)
    degraded = degrade_images(images)
    assert not torch.equal(degraded, images)
    torch.testing.assert_close(degraded.mean((2, 3)), images.mean((2, 3)), atol=2, rtol=0)


def test_apply_symmetry_keeps_every_cell_pointing_at_lesion():
    box = torch.tensor([-0.75, -0.25, 0.25, 0.125])
    mask = ((box[:2] < GRID) & (box[2:] > GRID)).all(-1)[None, ..., None]
    distances = torch.cat([GRID - box[:2], box[2:] - GRID], -1)[None]
    views = LabelledViews(mask, torch.cat([mask, distances], -1), mask)
    transformed = [apply_symmetry(views, symmetry) for symmetry in range(8)]
    assert len({images.numpy().tobytes() for images, _, _ in transformed}) == 8
    for images, maps, features in transformed:
        expected = measure_bounds(images[0, ..., 0]).expand(64, 64, 4)
        torch.testing.assert_close(decode_boxes(maps[0, ..., 1:], GRID), expected)
        assert torch.equal(maps[..., :1].bool(), images)
        assert torch.equal(features, images)


def test_replay_buffer_samples_only_newest_views():
    def create_batch(value):
        return LabelledViews(*(torch.full((2, 4, 4, 5), value) for _ in range(3)))

    torch.manual_seed(0)
    buffer = ReplayBuffer(create_batch(1), capacity=5)
    assert buffer.sample_views(50).images.unique().tolist() == [1]
    for value in (2, 3):
        buffer.append_views(create_batch(value))
    assert buffer.sample_views(50).images.unique().tolist() == [2, 3]
