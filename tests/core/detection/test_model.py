import json
import zipfile
from dataclasses import replace

import pytest

from wcirs_core.detection.devices import load_detector
from wcirs_core.detection.engine import Device, Graph
from wcirs_core.detection.model import Model, SecondStageData
from wcirs_core.domain.architecture import NetworkComponent
from wcirs_core.domain.model_card import format_card_rows
from wcirs_core.errors import ModelFileError, UnsupportedVersionError
from wcirs_resources import BUNDLED_MODEL


@pytest.fixture(scope="module")
def stub_model():
    graph = Graph(b"g", b"c")
    return Model(Model.load().card, b"w", graph, second_stage_data=SecondStageData(b"w", graph))


def test_bundled_model_has_all_components_and_data_credits():
    card = Model.load().card
    assert set(card.architecture.parts) == set(NetworkComponent)
    assert BUNDLED_MODEL.stat().st_size < 50e6
    assert card.second_stage
    assert card.has_context_head
    assert {data.source for data in card.data} == {"kvasir-capsule", "see-ai"}
    assert all(data.credit for data in card.data)
    headings = [heading for heading, _ in format_card_rows(card, "")]
    assert len(set(headings)) == len(headings)


def test_model_hash_is_reproducible_and_covers_every_member(stub_model, tmp_path):
    renamed = stub_model.card.model_copy(update={"name": "other"})
    changes = [
        {},
        {},
        {"card": renamed},
        {"weights": b"x"},
        {"graph": Graph(b"x", b"c")},
        {"graph": Graph(b"g", b"x")},
        {"int8_graph": Graph(b"g", b"c")},
    ]
    hashes = []
    for change in changes:
        replace(stub_model, **change).save(tmp_path / "a.wcirs", replace=True)
        loaded = Model.load(tmp_path / "a.wcirs")
        assert loaded == replace(stub_model, sha256=loaded.sha256, **change)
        hashes.append(loaded.sha256)
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 6


@pytest.mark.parametrize(
    ("change", "error_type", "message"),
    [
        ({"format": 2}, UnsupportedVersionError, "newer version"),
        ({"thresholds": {"flag": 0.2, "keep": 0.5}}, ModelFileError, r"keep=0\.5, flag=0\.2"),
        ({"input_size": 100}, ModelFileError, "input_size"),
        (
            {"architecture": {"backbone": "hf-hub:some/where"}},
            ModelFileError,
            r"architecture\.backbone",
        ),
    ],
)
def test_model_load_rejects_invalid_card(stub_model, tmp_path, change, error_type, message):
    with zipfile.ZipFile(tmp_path / "a.wcirs", "w") as archive:
        archive.writestr("card.json", json.dumps(stub_model.card.model_dump(mode="json") | change))
        for name in ("weights.safetensors", "graph.xml", "graph.bin"):
            archive.writestr(name, b"")
    with pytest.raises(error_type, match=message):
        Model.load(tmp_path / "a.wcirs")


def test_model_load_rejects_corrupt_archive(tmp_path):
    data = bytearray(BUNDLED_MODEL.read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "a.wcirs").write_bytes(data)
    with pytest.raises(ModelFileError, match=r"a\.wcirs is damaged"):
        Model.load(tmp_path / "a.wcirs")


def test_load_detector_rejects_graph_that_mismatches_card(stub_model):
    model = Model.load()
    resized = replace(model, card=model.card.model_copy(update={"input_size": 64}))
    for invalid_model in (stub_model, resized):
        with pytest.raises(ModelFileError, match="graph"):
            load_detector(invalid_model, Device.CPU)
