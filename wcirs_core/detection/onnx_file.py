"""Parse ONNX files, and read and write their metadata."""

from collections.abc import Iterator

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]

from wcirs_core.domain.model_card import ModelCard
from wcirs_core.errors import ModelFileError

CARD_METADATA_KEY = "wcirs_card"


def parse_onnx(data: bytes, file_name: str) -> onnx.ModelProto:
    """Parse `data`, and reject a graph that refers to external data files.

    Every ONNX graph must pass this check before it is run.
    """
    onnx_model = onnx.ModelProto()
    try:
        onnx_model.ParseFromString(data)
    except DecodeError:
        onnx_model.Clear()
    if not onnx_model.graph.node:
        raise ModelFileError(f"{file_name} is damaged or is not a model file.")
    if any(
        tensor.external_data or tensor.data_location == tensor.EXTERNAL
        for tensor in _iter_tensors(onnx_model)
    ):
        raise ModelFileError(
            f"{file_name} keeps its weights in other files; export it as one file."
        )
    return onnx_model


def embed_card(graph: bytes, card: ModelCard) -> bytes:
    """Return the ONNX `graph` with `card` added to its metadata."""
    onnx_model = parse_onnx(graph, card.name)
    onnx.helper.set_model_props(
        onnx_model, read_metadata(onnx_model) | {CARD_METADATA_KEY: card.model_dump_json()}
    )
    return bytes(onnx_model.SerializeToString())


def _iter_tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Yield the tensors at any depth, including those in attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _iter_tensors(child)


def read_metadata(onnx_model: onnx.ModelProto) -> dict[str, str]:
    # protobuf returns bytes for a string that is not valid UTF-8.
    return {str(entry.key): str(entry.value) for entry in onnx_model.metadata_props}
