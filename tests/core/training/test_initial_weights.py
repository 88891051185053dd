import pytest
import safetensors.torch
import torch
from ultralytics.nn.tasks import DetectionModel

from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network
from wcirs_core.domain.architecture import Architecture, NetworkComponent, Scale
from wcirs_core.errors import InvalidInputError, ModelFileError
from wcirs_core.training.initial_weights import InitialWeights

IMAGES = torch.randint(256, (2, 64, 64, 3), generator=torch.Generator().manual_seed(0)).byte()


@pytest.fixture(scope="module")
def yolo(tmp_path_factory):
    torch.manual_seed(0)
    reference = DetectionModel("yolo12n.yaml", verbose=False)
    for module in reference.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1  # with the initial statistics, all images give the same output
    reference(torch.rand(8, 3, 64, 64))
    path = tmp_path_factory.mktemp("yolo") / "yolo12n.safetensors"
    safetensors.torch.save_model(reference, path)
    return reference.eval(), path


@pytest.mark.parametrize("parts", [(), (NetworkComponent.WCONV,)])
@torch.no_grad()
def test_initial_weights_reproduce_ultralytics_boxes(yolo, parts):
    reference, path = yolo
    network = (
        InitialWeights.load_file(path).build_network(Architecture(parts=parts), ["erosion"]).eval()
    )
    x1, y1, x2, y2 = network(IMAGES).decode_boxes().unbind(-1)
    expected = reference(IMAGES.permute(0, 3, 1, 2) / 255)[0][:, :4]
    assert (expected[0] - expected[1]).abs().max() > 1
    actual = torch.stack([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], 1)
    torch.testing.assert_close(actual, expected, atol=0.2, rtol=0)


@torch.no_grad()
def test_build_network_preserves_class_weights_when_classes_change():
    model = Model.load()
    expected = load_network(model).eval()(IMAGES)
    network = InitialWeights.create_from_model(model).build_network(
        model.card.architecture, ["vein", "bleeding"]
    )
    actual = network.eval()(IMAGES)
    bleeding_index = model.card.classes.index("bleeding")
    torch.testing.assert_close(
        actual.class_logits[..., 1], expected.class_logits[..., bleeding_index]
    )
    torch.testing.assert_close(actual.objectness_logits, expected.objectness_logits)


def test_initial_weights_reject_incompatible_file(yolo, tmp_path):
    with pytest.raises(InvalidInputError, match="scale n; got yolov12 at scale m"):
        InitialWeights.load_file(yolo[1]).build_network(Architecture(scale=Scale.M), ["erosion"])
    with pytest.raises(ModelFileError, match=r"yolo12m\.pt is a pickle"):
        InitialWeights.load_file(tmp_path / "yolo12m.pt")
    invalid_path = tmp_path / "other.safetensors"
    safetensors.torch.save_file({"model.0.conv.weight": torch.zeros(16, 3, 3, 3)}, invalid_path)
    with pytest.raises(ModelFileError, match=r"fits backbone\."):
        InitialWeights.load_file(invalid_path).build_network(Architecture(), ["erosion"])
    invalid_path.write_bytes(b"not tensors")
    with pytest.raises(ModelFileError, match=r"other\.safetensors is damaged"):
        InitialWeights.load_file(invalid_path)
