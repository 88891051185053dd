"""Export a trained network as a `Model`."""

import copy
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import openvino
import safetensors.torch
import torch
from torch import Tensor

from wcirs_core.detection.engine import Graph
from wcirs_core.detection.model import Model
from wcirs_core.domain.model_card import ModelCard
from wcirs_core.network.detector import InferenceNetwork, Network

_ONNX_OUTPUT_NAMES = ("boxes", "scores", "class_scores", "contexts")


def export_model(network: Network, card: ModelCard) -> Model:
    """Return `network` as a model with one stage."""
    graph = openvino.Core().read_model(export_onnx(network, card.input_size), b"")
    has_context_head = network.context_head is not None
    card = card.remove_second_stage().model_copy(update={"has_context_head": has_context_head})
    return Model(
        card, safetensors.torch.save(dict(network.export_weights())), serialise_graph(graph)
    )


def serialise_graph(graph: openvino.Model) -> Graph:
    """Return `graph` in OpenVINO's IR format, without compressing its weights."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "graph.xml")
        openvino.save_model(graph, path, compress_to_fp16=False)
        return Graph(path.read_bytes(), path.with_suffix(".bin").read_bytes())


def export_onnx(network: Network, input_size: int) -> bytes:
    """Return `network` as an ONNX file with a dynamic batch size."""
    images = torch.zeros(2, input_size, input_size, 3, dtype=torch.uint8)
    return trace_to_onnx(InferenceNetwork(copy.deepcopy(network).cpu()), {"pictures": images})


def trace_to_onnx(network: InferenceNetwork, example_inputs: Mapping[str, Tensor]) -> bytes:
    """Return `network` as ONNX. The inputs have the given names, and any batch size."""
    with torch.no_grad():
        output_names = _ONNX_OUTPUT_NAMES[: len(network(*example_inputs.values()))]
    # Tracing warns that sizes become constants, which is intended: the input size is fixed.
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory, "graph.onnx")
        torch.onnx.export(
            network,
            tuple(example_inputs.values()),
            path,
            input_names=list(example_inputs),
            output_names=list(output_names),
            dynamic_axes={name: {0: "batch"} for name in (*example_inputs, *output_names)},
            opset_version=17,
            dynamo=False,
        )
        onnx_model = onnx.load(path)
    _convert_kernels_to_fp16(onnx_model.graph)
    return bytes(onnx_model.SerializeToString())


def _convert_kernels_to_fp16(graph: onnx.GraphProto) -> None:
    """Store the convolutions' weights, which are nearly the whole file, in fp16."""
    for tensor in graph.initializer:
        name, values = tensor.name, onnx.numpy_helper.to_array(tensor)
        if values.ndim == 4 and np.abs(values).max() < np.finfo(np.float16).max:
            tensor.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)
