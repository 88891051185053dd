from pathlib import Path

import pytest

from tests.support.external_models import write_external_model
from wcirs_core.detection.model import Model
from wcirs_core.detection.model_registry import ModelRegistry
from wcirs_core.errors import InvalidStateError, ModelFileError, NotFoundError


@pytest.fixture
def model_path(tmp_path):
    Model.load(write_external_model(tmp_path / "best.onnx")).save(tmp_path / "mine.wcirs")
    return tmp_path / "mine.wcirs"


def test_registry_copies_model_preserves_hash_and_sets_default(model_path):
    registry, original = ModelRegistry(), Model.load(model_path)
    assert [registry.add_model(model_path), registry.add_model(model_path)] == ["mine", "mine"]
    model_path.unlink()
    assert registry.load_model() == Model.load()
    registry.set_default("MINE")
    assert ModelRegistry().load_model() == registry.load_model(Path("mine")) == original
    assert registry.load_by_hash(original.sha256) == original
    with pytest.raises(InvalidStateError, match="mine is the default"):
        registry.remove_model("mine")
    registry.set_default("bundled")
    registry.remove_model("mine")
    with pytest.raises(NotFoundError, match="add it first"):
        registry.load_by_hash(original.sha256)


def test_add_model_sanitises_and_deduplicates_names(tmp_path):
    registry = ModelRegistry()
    names = [
        registry.add_model(
            write_external_model(tmp_path / "best.onnx", ["polyp", str(index)]), name
        )
        for index, name in enumerate(["", "Best", "bundled", "../../up", "."])
    ]
    assert names == ["best", "Best-2", "bundled-2", "up", "model"]
    assert {entry.name for entry in registry.list_models()} == {"bundled", *names}


def test_load_model_rejects_corrupt_or_missing_default(model_path):
    registry = ModelRegistry()
    registry.set_default(registry.add_model(model_path))
    registry.resolve_path().write_bytes(b"PK")
    assert [(entry.is_default, bool(entry.card)) for entry in registry.list_models()] == [
        (0, 1),
        (1, 0),
    ]
    with pytest.raises(ModelFileError, match=r"mine\.wcirs is damaged"):
        registry.load_model()
    registry.resolve_path().unlink()
    with pytest.raises(NotFoundError, match="no model called mine"):
        registry.load_model()
