"""Load and compile the bundled model once for each test process, because that takes seconds."""

from dataclasses import replace
from functools import cache

from wcirs_core.detection import model as model_module
from wcirs_core.detection import openvino_engine
from wcirs_core.detection.model import Model
from wcirs_resources import BUNDLED_MODEL


def cache_bundled_model(monkeypatch):
    """Patch `Model.load` and the engine that `load_detector` creates. Other models are not cached.

    A test that imports `OpenVinoEngine` by name still compiles a new engine.
    """
    load_model, create_engine = Model.load, openvino_engine.OpenVinoEngine
    load_bundled_model = cache(lambda: load_model(BUNDLED_MODEL))
    engines = {}

    def load_cached_model(path=None, labels=None):
        is_bundled = (path or model_module.BUNDLED_MODEL) == BUNDLED_MODEL and not labels
        return load_bundled_model() if is_bundled else load_model(path, labels)

    def create_cached_engine(model, force_fp32=False):
        if force_fp32 or replace(model, is_second_stage=False) != load_bundled_model():
            return create_engine(model, force_fp32)
        key = model.is_second_stage, openvino_engine.should_use_int8()
        if key not in engines:
            engines[key] = create_engine(model)
        return engines[key]

    monkeypatch.setattr(Model, "load", staticmethod(load_cached_model))
    monkeypatch.setattr(openvino_engine, "OpenVinoEngine", create_cached_engine)
