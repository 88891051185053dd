"""The whole network (Eq. 1), and the form in which the engines run it."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from wcirs_core.domain.architecture import Architecture
from wcirs_core.network.backbone import build_backbone
from wcirs_core.network.context_head import ContextHead, pool_features
from wcirs_core.network.head import Head, Predictions
from wcirs_core.network.neck import Neck

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)


class Network(nn.Module):
    """Takes batch x height x width x RGB uint8 images, with sides that are multiples of 32."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, architecture: Architecture, class_count: int, pretrained: bool = False
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION).view(3, 1, 1))
        self.backbone = build_backbone(architecture, pretrained)
        self.neck = Neck(self.backbone.widths, architecture)
        self.head = Head(self.neck.widths, class_count, architecture)
        self.context_head: ContextHead | None = None  # fitted after training, on frozen features
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Predictions:
        predictions: Predictions = self.head(self.neck(self.extract_features(images)))
        return predictions

    def extract_features(self, images: Tensor) -> list[Tensor]:
        """Normalise `images`, and return the backbone's output at each level."""
        # Broadcasting over whole rows is faster than over three channels, and needs no copy.
        width = int(images.shape[2])
        mean, deviation = (tensor.flatten().repeat(width) for tensor in (self.mean, self.deviation))
        rows = (images.flatten(2).float() - mean) / deviation
        levels: list[Tensor] = self.backbone(rows.view(images.shape).permute(0, 3, 1, 2))
        return levels

    def pool_context_features(
        self, levels: Sequence[Tensor], neck_levels: Sequence[Tensor]
    ) -> Tensor:
        """Return the context head's input, from the outputs of the backbone and of the neck."""
        return pool_features([levels[0], *neck_levels])

    def attach_context_head(self) -> ContextHead:
        """Attach an untrained context head, on the CPU, and return it."""
        self.context_head = ContextHead([self.backbone.widths[0], *self.neck.widths])
        return self.context_head

    def export_weights(self) -> Mapping[str, Tensor]:
        """Return the state as contiguous CPU tensors, which safetensors requires."""
        return {name: value.cpu().contiguous() for name, value in self.state_dict().items()}


class InferenceNetwork(nn.Module):
    """Returns each cell's box, its score for "any lesion", and its scores for each class.

    If the network has a context head, each image's context is a fourth output.
    """

    def __init__(self, network: nn.Module) -> None:
        """`network` is a `Network`, or a module whose outputs have the same interface."""
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, images: Tensor, *other_inputs: Tensor) -> tuple[Tensor, ...]:
        network = self.network
        if not isinstance(network, Network) or network.context_head is None:
            return _decode_cells(network(images, *other_inputs))
        levels = network.extract_features(images)
        neck_levels = network.neck(levels)
        contexts = network.context_head(network.pool_context_features(levels, neck_levels))
        return *_decode_cells(network.head(neck_levels)), contexts


def _decode_cells(cells: Predictions) -> tuple[Tensor, Tensor, Tensor]:
    return cells.decode_boxes(), cells.lesion_logits.sigmoid(), cells.class_logits.sigmoid()
