"""Load initial weights from a model file, or from Ultralytics' YOLOv12 saved as safetensors."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from wcirs_core.detection.model import Model
from wcirs_core.detection.torch_engine import load_network
from wcirs_core.domain.architecture import Architecture, Scale
from wcirs_core.errors import InvalidInputError, ModelFileError
from wcirs_core.network.detector import Network
from wcirs_core.network.wconv import WConv

# Ultralytics numbers its layers as yolo12.yaml lists them.
_KEY_REPLACEMENTS = {
    r"model\.([0-8])\.": r"backbone.layers.\1.",
    r"model\.11\.": "neck.merge4.block.",
    r"model\.14\.": "neck.merge3.block.",
    r"model\.15\.": "neck.down3.",
    r"model\.17\.": "neck.block4.",
    r"model\.18\.": "neck.down4.",
    r"model\.20\.": "neck.block5.",
    r"model\.21\.cv2\.(\d)\.": r"head.levels.\1.box_tower.",
    r"model\.21\.cv3\.(\d)\.([01])\.": r"head.levels.\1.class_tower.\2.",
}
_EPSILON_DIFFERENCE = 1e-3 - 1e-5  # Ultralytics' batch norm epsilon minus torch's
_SCORE_LAYER_KEY = ".class_tower.2."


@dataclass(frozen=True)
class InitialWeights:
    """Weights from which training starts. `model` is None for Ultralytics' weights."""

    architecture: Architecture
    weights: Mapping[str, Tensor]
    """Named as in a network without WConv."""
    sha256: str
    model: Model | None = None

    @classmethod
    def load_file(cls, path: Path) -> "InitialWeights":
        """Load a model or `.safetensors` file. A `.pt` pickle is rejected without being read."""
        if path.suffix.casefold() == ".safetensors":
            return _load_ultralytics_weights(path)
        if path.suffix.casefold() == ".pt":
            raise ModelFileError(
                f"{path.name} is a pickle, which could run code; docs/training.md says how to "
                "convert it to safetensors."
            )
        return cls.create_from_model(Model.load(path))

    @classmethod
    def create_from_model(cls, model: Model) -> "InitialWeights":
        weights = _get_unwrapped_state(load_network(model))
        assert model.card.architecture  # or there would be no network
        return cls(model.card.architecture, weights, model.sha256, model)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.card.classes if self.model else ()

    def build_network(self, architecture: Architecture, classes: Sequence[str]) -> Network:
        """Return a network with each compatible tensor copied and the rest newly initialised."""
        source = self.architecture
        if (architecture.backbone, architecture.scale) != (source.backbone, source.scale):
            raise InvalidInputError(
                f"The initial weights are for {source.backbone} at scale {source.scale}; "
                f"got {architecture.backbone} at scale {architecture.scale}."
            )
        network = Network(architecture, len(classes))
        for name, target_tensor in _get_unwrapped_state(network).items():
            source_tensor = self.weights.get(name)
            if source_tensor is not None and _SCORE_LAYER_KEY in name:
                self._copy_scores(source_tensor, target_tensor, classes)
            elif source_tensor is not None and source_tensor.shape == target_tensor.shape:
                target_tensor.copy_(source_tensor)
            elif name.startswith("backbone.") and ".gate." not in name:
                raise ModelFileError(f"The initial weights have no tensor that fits {name}.")
        return network

    def _copy_scores(
        self, source_tensor: Tensor, target_tensor: Tensor, classes: Sequence[str]
    ) -> None:
        """Copy the last layer's rows by label: one per class, and optionally objectness."""
        rows = dict(zip((*self.classes, "objectness"), source_tensor, strict=False))
        for label, row in zip((*classes, "objectness"), target_tensor, strict=False):
            if label in rows:
                row.copy_(rows[label])


def _get_unwrapped_state(network: Network) -> dict[str, Tensor]:
    """Return the state of `network`, with the keys that it would have without WConv."""
    state = dict(network.state_dict())
    for module_name, module in network.named_modules():
        if isinstance(module, WConv):
            for name in module.conv.state_dict():
                state[f"{module_name}.{name}"] = state.pop(f"{module_name}.conv.{name}")
    return state


def _load_ultralytics_weights(path: Path) -> InitialWeights:
    data = path.read_bytes()
    try:
        ultralytics_state = safetensors.torch.load(data)
    except safetensors.SafetensorError:
        raise ModelFileError(f"{path} is damaged or is not a safetensors file.") from None
    # Ultralytics scales pixels to the range 0 to 1.
    weights = {"mean": torch.zeros(3, 1, 1), "deviation": torch.full((3, 1, 1), 255.0)}
    for name, value in ultralytics_state.items():
        for pattern, replacement in _KEY_REPLACEMENTS.items():
            if re.match(pattern, name):
                offset = _EPSILON_DIFFERENCE if name.endswith("running_var") else 0
                weights[re.sub(pattern, replacement, name)] = value.float() + offset
    stem_weight = weights.get("backbone.layers.0.conv.weight")
    for scale in (Scale.N, Scale.S, Scale.M):
        if stem_weight is not None and stem_weight.shape[:1] == scale.widths[:1]:
            return InitialWeights(
                Architecture(scale=scale), weights, hashlib.sha256(data).hexdigest()
            )
    raise ModelFileError(f"{path} does not hold the weights of YOLOv12 n, s or m.")
