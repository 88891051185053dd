"""Any model file either loads and runs, or raises `WcirsError`."""

import json
from contextlib import suppress

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.external_models import (
    EXTERNAL_CLASS_NAMES,
    build_external_onnx,
    write_external_model,
)
from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device
from wcirs_core.detection.model import Model, read_card_and_hash
from wcirs_core.domain.model_card import SensitivityLevel, format_card_rows, parse_card
from wcirs_core.errors import WcirsError

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fuzzing")
    Model.load(write_external_model(directory / "a.onnx")).save(directory / "a.wcirs")
    return directory


@pytest.fixture(scope="module")
def cards(model_directory):
    return [Model.load(path).card.model_dump_json() for path in (None, model_directory / "a.onnx")]


def assert_runs_or_is_rejected(path):
    with suppress(WcirsError):
        model = Model.load(path)
        ((score, detections),) = load_detector(model, Device.CPU).predict_images(
            [np.zeros((9, 9, 3), "B")], 0.1
        )
        assert 0 <= score <= 1
        assert {detection.label for detection in detections} <= set(model.card.classes)
        json.dumps([detections, model.card.model_dump(mode="json")], allow_nan=False)


@given(st.data())
def test_parse_card_accepts_or_rejects_any_changed_value(cards, data):
    inner = document = json.loads(data.draw(st.sampled_from(cards)))
    while True:
        key = data.draw(st.sampled_from(list(inner if type(inner) is dict else range(len(inner)))))
        if not (inner[key] and isinstance(inner[key], dict | list) and data.draw(st.booleans())):
            break
        inner = inner[key]
    inner[key] = data.draw(VALUES)
    with suppress(WcirsError):
        card = parse_card(json.dumps(document), "a")
        assert format_card_rows(card, "")
        assert card.thresholds.get_threshold(SensitivityLevel.MOST) <= card.thresholds.flag
        assert parse_card(card.model_dump_json(), "a") == card


@pytest.mark.parametrize("name", ["a.onnx", "a.wcirs"])
@given(st.data())
def test_model_load_accepts_or_rejects_mutated_bytes(model_directory, name, data):
    mutated = bytearray((model_directory / name).read_bytes())
    offsets = st.integers(0, len(mutated) - 1)
    for offset, byte in data.draw(st.lists(st.tuples(offsets, st.integers(0, 255)), max_size=3)):
        mutated[offset] = byte
    (model_directory / "changed").write_bytes(mutated[: data.draw(st.none() | offsets)])
    assert_runs_or_is_rejected(model_directory / "changed")
    with suppress(WcirsError):
        read_card_and_hash(model_directory / "changed")


@given(
    st.dictionaries(st.sampled_from(["names", "imgsz", "task", "wcirs_card"]), VALUES, max_size=2),
    st.sampled_from([(8, 20), (20, 9), (3, 6), (8, 8), (5,), (8, 1)]),
    st.floats(width=32),
)
def test_model_load_accepts_or_rejects_any_metadata_and_output(
    model_directory, metadata, shape, fill_value
):
    graph = build_external_onnx(
        np.full(shape, fill_value), **{"names": EXTERNAL_CLASS_NAMES} | metadata
    )
    onnx.save(graph, model_directory / "any.onnx")
    assert_runs_or_is_rejected(model_directory / "any.onnx")
