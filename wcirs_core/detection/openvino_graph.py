"""Parse model graphs with OpenVINO and infer their output shapes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import openvino
from numpy.typing import NDArray

from wcirs_core.detection.engine import Graph
from wcirs_core.errors import ModelFileError
from wcirs_core.openvino_pool import FP32_COMPILE_SETTINGS


def probe_external_graph(
    graph: bytes, height: int, width: int, model_name: str
) -> NDArray[np.float32]:
    """Return the first output of the ONNX `graph` for a blank image of `height` x `width`."""
    with translate_graph_errors(model_name):
        prepared = add_uint8_preprocessing(parse_graph(Graph(graph), model_name), height, width)
        return run_blank_image(
            openvino.Core().compile_model(prepared, "CPU", FP32_COMPILE_SETTINGS)
        )


def read_graph(graph: Graph, model_name: str) -> openvino.Model:
    """Parse `graph` with a batch size of 1, so that all of its shapes are static."""
    with translate_graph_errors(model_name):
        parsed_graph = parse_graph(graph, model_name)
        set_batch_size(parsed_graph, 1)
    return parsed_graph


def set_batch_size(graph: openvino.Model, batch_size: int) -> None:
    """Reshape every input of `graph` in place. A `batch_size` of -1 is dynamic."""
    graph.reshape({port: [batch_size, *list(port.partial_shape)[1:]] for port in graph.inputs})


def chain_graphs(first: openvino.Model, second: openvino.Model) -> openvino.Model:
    """Return a graph that passes the input of `first`, and then its outputs, to `second`."""
    sources = [first.input(), *(result.input_value(0) for result in first.get_results())]
    for port, source in zip(second.inputs, sources, strict=False):
        port.replace(source)
    return openvino.Model(second.get_results(), first.get_parameters())


def parse_graph(graph: Graph, model_name: str) -> openvino.Model:
    """Parse OpenVINO XML or ONNX. `model_name` is used in error messages."""
    # OpenVINO detects the format from the bytes, and would read any file that ONNX refers to.
    if not graph.structure.startswith(b"<?xml"):
        from wcirs_core.detection.onnx_file import parse_onnx

        parse_onnx(graph.structure, f"The graph of {model_name}")
    return openvino.Core().read_model(*graph)


def add_uint8_preprocessing(graph: openvino.Model, height: int, width: int) -> openvino.Model:
    """Return `graph` adapted to take one uint8 NHWC image instead of float NCHW in 0 to 1."""
    graph.reshape([1, 3, height, width])
    processor = openvino.preprocess.PrePostProcessor(graph)
    processor.input().tensor().set_element_type(openvino.Type.u8).set_layout(
        openvino.Layout("NHWC")
    )
    processor.input().preprocess().convert_element_type(openvino.Type.f32).scale(255)
    processor.input().model().set_layout(openvino.Layout("NCHW"))
    processor.output(0).tensor().set_element_type(openvino.Type.f32)
    return processor.build()


def run_blank_image(compiled: openvino.CompiledModel) -> NDArray[np.float32]:
    return np.asarray(compiled(np.zeros(compiled.input().shape, np.uint8))[0], np.float32)


@contextmanager
def translate_graph_errors(model_name: str) -> Iterator[None]:
    """Convert OpenVINO's exceptions to `ModelFileError`."""
    try:
        yield
    except (RuntimeError, UnicodeDecodeError):  # the latter if its message quotes damaged text
        raise ModelFileError(f"The graph of {model_name} cannot be run.") from None
