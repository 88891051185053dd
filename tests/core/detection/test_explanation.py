import pytest

from tests.support.images import create_texture, write_test_image
from tests.support.layouts import WHITE, compose_row
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.explanation import explain_still
from wcirs_core.detection.model import Model
from wcirs_core.detection.stills import detect_stills
from wcirs_core.errors import NotFoundError
from wcirs_core.media.views import find_views


def test_explain_still_ranks_detections_of_all_views_as_detect_stills(tmp_path):
    image = compose_row([create_texture(128, seed) for seed in (1, 2)], background=WHITE)
    path, model = write_test_image(tmp_path / "two.png", image), Model.load()
    views = find_views(image)
    (result,) = detect_stills(load_detector(model, Device.CPU), [path], min_score=0)
    view_indices = [int(detection.box.x1 >= views[1].x) for detection in result.detections]
    for view_index, view in enumerate(views):
        rank = view_indices.index(view_index)
        explanation = explain_still(path, rank, model, Device.CPU)
        assert explanation.detection == result.detections[rank]
        assert explanation.image.shape == view.crop_image(image).shape
    with pytest.raises(NotFoundError, match=f"only {len(result.detections)} detections"):
        explain_still(path, len(result.detections), model, Device.CPU)
