"""A two-stage model whose engines are stubs, for the numbered exam of `tests.support.exams`."""

from collections import defaultdict

from tests.support.exams import SCRIPTED_DETECTIONS, ScriptedEngine, create_stub_model
from wcirs_core.detection import devices
from wcirs_core.detection.engine import Graph
from wcirs_core.detection.model import Model, SecondStageData
from wcirs_core.domain.model_card import SecondStageSpec

# Image 20 is above the band, image 9 is below `keep`, and the second stage does not flag image 59.
FIRST_STAGE_DETECTIONS = SCRIPTED_DETECTIONS | {20: ("bleeding", 0.99), 9: ("erosion", 0.15)}
SECOND_STAGE_DETECTIONS = {
    **dict.fromkeys((5, 6, 8, 9), ("erosion", 0.6)),
    7: ("erosion", 0.9),
    30: ("erythema", 0.7),
    40: ("angiodysplasia", 0.85),
    43: ("angiodysplasia", 0.4),
}
CANDIDATES = [5, 6, 7, 8, 9, 30, 40, 43, 59]
FINAL_FINDINGS = [
    ("erosion", 5, 9, 7),
    ("bleeding", 20, 20, 20),
    ("erythema", 30, 30, 30),
    ("angiodysplasia", 40, 40, 40),
]


class TwoStageModel:
    """Saves the model at `path`, and makes every detector use scripted engines."""

    def __init__(self, path, monkeypatch):
        spec = SecondStageSpec(min_score=0.1, max_score=0.97)
        card = create_stub_model().card.model_copy(update={"second_stage": spec})
        graph = Graph(b"graph")
        Model(card, b"weights", graph, second_stage_data=SecondStageData(b"", graph)).save(path)
        self.path, self.model = path, Model.load(path)
        self.engines = defaultdict(list)
        """The engines that have been loaded, by stage number."""
        monkeypatch.setattr(devices, "_create_engine", self.create_engine)

    def create_engine(self, model, device, on_warning):
        is_second = model.is_second_stage
        engine = ScriptedEngine(SECOND_STAGE_DETECTIONS if is_second else FIRST_STAGE_DETECTIONS)
        if is_second:
            engine.batch_size = 2
        self.engines[1 + is_second].append(engine)
        return engine
