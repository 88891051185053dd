"""Build the model card of an ONNX file from its metadata and output shape."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import TypeVar

import onnx
import yaml
from pydantic import TypeAdapter

from wcirs_core.clinical.lesions import (
    READER_LABELS,
    find_reader_label,
    is_non_diagnostic_class,
    is_normal_class,
    normalise_name,
)
from wcirs_core.detection.onnx_file import CARD_METADATA_KEY, parse_onnx, read_metadata
from wcirs_core.detection.output_layout import infer_output_layout
from wcirs_core.domain.model_card import (
    ExternalClass,
    ExternalModelSpec,
    InputSize,
    ModelCard,
    OutputLayout,
    Thresholds,
    parse_card,
)
from wcirs_core.errors import InvalidInputError, ModelFileError

_NO_LESION = "none"
_DEFAULT_INPUT_SIZE = 640
_DEFAULT_THRESHOLDS = Thresholds(
    flag=0.25, keep=0.1
)  # Ultralytics and YOLOv5 both report from 0.25
_MAX_METADATA_LENGTH = 50_000
Value = TypeVar("Value")


def map_classes(
    names: Sequence[str], label_overrides: Mapping[str, str], file_name: str
) -> tuple[ExternalClass, ...]:
    """Return each class name with its lesion label, preferring those in `label_overrides`.

    An unrecognised name gets the label "other", so that no lesion is dropped.
    """
    overrides = {}
    for name, label in label_overrides.items():
        if normalise_name(name) not in map(normalise_name, names):
            raise InvalidInputError(
                f"{file_name} has no class {name}; it has {_format_names(names)}."
            )
        if not _find_label(label):
            raise InvalidInputError(
                f"{label} is not a label; use {', '.join(READER_LABELS)} or none."
            )
        overrides[normalise_name(name)] = label
    labels = [_find_label(overrides.get(normalise_name(name), name)) for name in names]
    if set(labels) <= {None, _NO_LESION}:
        raise ModelFileError(
            f"No class of {file_name} ({_format_names(names)}) is a known kind of lesion; "
            "label them with `wcirs model add FILE --label CLASS=LABEL`."
        )
    return tuple(
        ExternalClass(name=name, label=None if label == _NO_LESION else label or "other")
        for name, label in zip(names, labels, strict=True)
    )


def _find_label(name: str) -> str | None:
    """Return the label for the class `name`, or None if the name is not recognised."""
    return (
        _NO_LESION
        if is_normal_class(name) or is_non_diagnostic_class(name)
        else find_reader_label(name)
    )


def _format_names(names: Sequence[str], max_count: int = 15) -> str:
    return ", ".join(names[:max_count]) + (", and more" if len(names) > max_count else "")


def read_card(data: bytes, file_name: str, labels: Mapping[str, str]) -> ModelCard:
    """Return the card embedded in the ONNX file `data`, or infer one from its graph.

    `labels` maps the class names of an external model to lesion labels.
    """
    onnx_model = parse_onnx(data, file_name)
    metadata = read_metadata(onnx_model)
    if CARD_METADATA_KEY in metadata:
        card = parse_card(metadata[CARD_METADATA_KEY], file_name)
        if not (labels and card.foreign):
            return migrate_layout(card, data, file_name)
    if metadata.get("task", "detect") != "detect":
        raise ModelFileError(f"{file_name} is not a detector: its task is {metadata['task'][:20]}.")
    height, width = _read_input_size(onnx_model, metadata, file_name)
    names = _read_class_names(metadata, file_name)
    layout, class_count = _probe_layout(data, (height, width), metadata, len(names), file_name)
    classes = map_classes(names or [str(index) for index in range(class_count)], labels, file_name)
    external_spec = ExternalModelSpec(layout=layout, height=height, width=width, classes=classes)
    return ModelCard(
        name=PurePath(file_name).stem,
        classes=external_spec.labels,
        input_size=max(height, width),
        foreign=external_spec,
        thresholds=_DEFAULT_THRESHOLDS,
    )


def migrate_layout(card: ModelCard, graph: bytes, file_name: str) -> ModelCard:
    """Return `card` with the layout of `graph`: version 0.1.0 stored RT-DETR as end-to-end."""
    if not (external_spec := card.foreign) or external_spec.layout is not OutputLayout.END_TO_END:
        return card
    metadata = read_metadata(parse_onnx(graph, file_name))
    if metadata.get("end2end") == "True":
        return card
    input_size = external_spec.height, external_spec.width
    layout, _ = _probe_layout(graph, input_size, metadata, len(external_spec.classes), file_name)
    return card.model_copy(update={"foreign": external_spec.model_copy(update={"layout": layout})})


def _probe_layout(
    graph: bytes,
    input_size: tuple[int, int],
    metadata: Mapping[str, str],
    class_count: int,
    file_name: str,
) -> tuple[OutputLayout, int]:
    from wcirs_core.detection.openvino_graph import probe_external_graph

    output = probe_external_graph(graph, *input_size, file_name)
    return infer_output_layout(output, input_size, metadata, class_count, file_name)


def _parse_literal(text: str, adapter: TypeAdapter[Value]) -> Value | None:
    """Parse a Python list or dictionary as YAML, which executes no code. Return None if invalid."""
    try:
        return adapter.validate_python(yaml.load(text[:_MAX_METADATA_LENGTH], yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError, ValueError):
        return None


def _read_class_names(metadata: Mapping[str, str], file_name: str) -> list[str]:
    if "names" not in metadata:
        return []
    names = _parse_literal(metadata["names"], TypeAdapter(dict[int, str] | list[str]))
    if isinstance(names, dict) and sorted(names) == list(range(len(names))):
        return [name for _, name in sorted(names.items())]
    if not isinstance(names, list):
        raise ModelFileError(f"The class names in {file_name} cannot be read.")
    return names


def _read_input_size(
    onnx_model: onnx.ModelProto, metadata: Mapping[str, str], file_name: str
) -> tuple[int, int]:
    """Return the input (height, width) of the graph, or the export size if it is dynamic."""
    constants = {tensor.name for tensor in onnx_model.graph.initializer}
    shapes = [
        [size.dim_value for size in graph_input.type.tensor_type.shape.dim]
        for graph_input in onnx_model.graph.input
        if graph_input.name not in constants
    ]
    size_adapter = TypeAdapter(tuple[InputSize, InputSize])
    match shapes:
        case [[batch, _, _, _]] if batch > 1:
            raise ModelFileError(
                f"{file_name} takes {batch} images at a time; export it with batch=1."
            )
        case [[_, 0 | 3, height, width]]:
            exported_size = _parse_literal(metadata.get("imgsz", ""), size_adapter) or (
                _DEFAULT_INPUT_SIZE,
                _DEFAULT_INPUT_SIZE,
            )
            if input_size := _parse_literal(
                f"[{height or exported_size[0]}, {width or exported_size[1]}]", size_adapter
            ):
                return input_size
    raise ModelFileError(
        f"{file_name} does not take RGB images whose sides are multiples of 32, up to 2,048 pixels."
    )
