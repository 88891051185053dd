"""Export a second stage as packed weights and an INT8 graph."""

import copy

import openvino
import safetensors.torch
import torch
from torch import Tensor, nn

from wcirs_core.detection.model import SecondStageData
from wcirs_core.detection.openvino_graph import set_batch_size
from wcirs_core.network.detector import InferenceNetwork
from wcirs_core.network.second_stage import TwoStageNetwork
from wcirs_core.network.weight_packing import pack_weights, unpack_weights
from wcirs_core.training.export import serialise_graph, trace_to_onnx
from wcirs_core.training.quantisation import quantise_graph

_INPUT_NAMES = ("images", "first_boxes", "first_scores", "first_class_scores")


class _PointwiseLayers(nn.Module):
    """Runs linear layers as 1x1 convolutions, which alone are fast in INT8 on AVX2."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*map(_convert_to_convolution, layers))

    def forward(self, tokens: Tensor) -> Tensor:
        planes: Tensor = self.layers(tokens[:, :, None].permute(0, 3, 1, 2))
        return planes.permute(0, 2, 3, 1).squeeze(2)


def _convert_to_convolution(layer: nn.Module) -> nn.Module:
    if not isinstance(layer, nn.Linear):
        return layer
    convolution = nn.Conv2d(layer.in_features, layer.out_features, 1)
    convolution.load_state_dict({"weight": layer.weight[..., None, None], "bias": layer.bias})
    return convolution


@torch.no_grad()
def export_second_stage(network: TwoStageNetwork, images: Tensor) -> SecondStageData:
    """Return the second stage of `network`, with its quantisation calibrated on `images`."""
    network = copy.deepcopy(network).cpu().eval()
    second_stage = network.second_stage
    weights = pack_weights(second_stage.state_dict())
    second_stage.load_state_dict(unpack_weights(weights))  # so that both engines have one source
    second_stage.teacher.uses_bf16 = False
    for block in second_stage.teacher.body.blocks:
        attention, mlp = block.attn, block.mlp
        attention.qkv, attention.proj = map(_PointwiseLayers, (attention.qkv, attention.proj))
        block.mlp = _PointwiseLayers(mlp.fc1, mlp.act, mlp.fc2)

    def create_inputs(batch: Tensor) -> list[Tensor]:
        return [batch, *network.first_stage(batch)[:3]]

    example_inputs = dict(zip(_INPUT_NAMES, create_inputs(images[[0, 0]]), strict=True))
    graph = openvino.Core().read_model(
        trace_to_onnx(InferenceNetwork(second_stage), example_inputs), b""
    )
    set_batch_size(graph, 1)
    quantise_graph(
        graph, ([tensor.numpy() for tensor in create_inputs(image)] for image in images.split(1))
    )
    set_batch_size(graph, -1)
    return SecondStageData(safetensors.torch.save(weights), serialise_graph(graph))
