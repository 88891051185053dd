"""Minimal ONNX files with the output layouts of third-party detectors."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

EXTERNAL_CLASS_NAMES = {0: "Blood - fresh", 1: "Polyp", 2: "Normal clean mucosa", 3: "worm"}


def build_external_onnx(output, input_shape=(64, 64), **metadata):
    """Return a model that emits `output`, with the input's mean red added to its first element."""
    output = np.float32([output])
    first_element_mask = np.zeros_like(output)
    first_element_mask.flat[0] = 1
    constants = {"output": output, "first": first_element_mask, "red": np.int64(0)}
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["images", "red"], ["reds"], axis=1),
            helper.make_node("ReduceMean", ["reds"], ["mean"]),
            helper.make_node("Mul", ["mean", "first"], ["shift"]),
            helper.make_node("Add", ["output", "shift"], ["output0"]),
        ],
        "detector",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, *input_shape])],
        [helper.make_tensor_value_info("output0", TensorProto.FLOAT, output.shape)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    return model


def write_external_model(path, names=EXTERNAL_CLASS_NAMES):
    """Write an Ultralytics-style detector that finds class 1 in every image."""
    cells = np.zeros((20, 4 + len(names)))
    cells[1, :6] = [32, 32, 20, 10, 0, 0.9]
    onnx.save(build_external_onnx(cells.T, names=names, task="detect"), path)
    return path
