import numpy as np
import pytest

from tests.support.images import create_texture, write_test_image
from wcirs_core.datasets.frames import ContextLabel, LabelledFrame
from wcirs_core.detection.detector import Detector
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import TorchEngine, load_network
from wcirs_core.domain.enums import Split
from wcirs_core.training.context_fitting import fit_context_head
from wcirs_core.training.export import export_model
from wcirs_core.training.initial_weights import InitialWeights

INPUT_SIZE = 64
COLOURS = {
    ContextLabel.PYLORUS: (230, 90, 120),
    None: (200, 130, 60),
    ContextLabel.VALVE: (60, 120, 40),
    ContextLabel.REDUCED_VIEW: (210, 210, 190),
}


def create_image(label, seed):
    return np.uint8(0.2 * create_texture(INPUT_SIZE, seed) + 0.8 * np.array(COLOURS[label]))


UNSEEN_IMAGES = [create_image(label, 100) for label in COLOURS]


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    directory, frames = tmp_path_factory.mktemp("context"), []
    for index, label in enumerate(list(COLOURS) * 6):
        path = directory / f"{index}.png"
        write_test_image(path, create_image(label, index))
        frames.append(
            LabelledFrame(path, "a", f"group{index // 8}", Split.TRAIN, {}, context_label=label)
        )
    return frames


@pytest.fixture(scope="module")
def model(frames):
    bundled_model = Model.load()
    network = load_network(bundled_model)
    fit_context_head(network, frames, INPUT_SIZE)
    return export_model(network, bundled_model.card.model_copy(update={"input_size": INPUT_SIZE}))


@pytest.fixture(scope="module")
def detector(model):
    return Detector(model.card, TorchEngine(load_network(model), "cpu"))


def test_fit_context_head_learns_regions_and_view_quality(detector):
    contexts = detector.scan_images(UNSEEN_IMAGES, 1).contexts
    assert contexts[:, 1:].argmax(1).tolist() == [0, 1, 2, 1]
    assert contexts[:, 1:].sum(1) == pytest.approx(1)
    assert contexts[1, 0] > 0.8
    assert contexts[3, 0] < 0.2


def test_fit_context_head_leaves_lesion_outputs_identical(detector):
    network, images = load_network(Model.load()), np.stack(UNSEEN_IMAGES)
    network.context_head = None
    expected = TorchEngine(network, "cpu").run_batch(images)
    assert expected.contexts is None
    np.testing.assert_equal(detector.engine.run_batch(images)[:3], expected[:3])


def test_engines_give_equal_contexts(model, detector):
    contexts = load_detector(model, Device.CPU).scan_images(UNSEEN_IMAGES, 1).contexts
    assert contexts == pytest.approx(detector.scan_images(UNSEEN_IMAGES, 1).contexts, abs=0.05)


def test_scan_images_averages_contexts_of_tiles(detector):
    panorama = np.hstack(UNSEEN_IMAGES[:2])
    tiles = [panorama[:, x : x + INPUT_SIZE] for x in (0, 32, 64)]
    *tile_contexts, last_context = detector.scan_images([*tiles, UNSEEN_IMAGES[2]], 1).contexts
    contexts = detector.scan_images([panorama, UNSEEN_IMAGES[2]], 1).contexts
    assert contexts == pytest.approx(np.array([np.mean(tile_contexts, 0), last_context]), abs=1e-5)


def test_fit_context_head_adds_no_head_if_labels_are_in_too_few_groups(model, frames):
    network = load_network(model)
    network.context_head = None
    fit_context_head(network, frames[:16], INPUT_SIZE)
    assert network.context_head is None


def test_initial_weights_omit_context_head(model):
    """Further training changes the features, so the head would be stale."""
    card = model.card
    assert card.has_context_head
    network = InitialWeights.create_from_model(model).build_network(card.architecture, card.classes)
    assert network.context_head is None
