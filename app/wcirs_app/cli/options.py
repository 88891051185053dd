"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from wcirs_core.detection.engine import Device

ExamIdArgument = Annotated[int, Argument(metavar="EXAM", help="The exam's ID, from `wcirs exams`.")]
LibraryOption = Annotated[
    Path | None,
    Option(
        "--library",
        envvar="WCIRS_LIBRARY",
        help="The library's directory.",
        show_default="in your user data directory",
    ),
]
ModelOption = Annotated[
    Path | None,
    Option(
        "--model",
        help="A model file, an ONNX file, or a name from `wcirs model list`.",
        show_default="the library's default",
    ),
]
DeviceOption = Annotated[
    Device, Option("--device", case_sensitive=False, help="The device that runs the model.")
]
SingleStageOption = Annotated[
    bool,
    Option("--single-stage", help="Leave out the model's second stage: faster, but less accurate."),
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON document.")]
ListImagesOption = Annotated[bool, Option("--images", help="List every image.")]
SeparateExamsOption = Annotated[
    bool, Option("--each", help="Import each path, or each DICOM study, as a separate exam.")
]
ReaderOption = Annotated[str | None, Option("--reader", help="Use only this reader's read.")]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
ActorOption = Annotated[
    str | None,
    Option("--by", help="The name to record in the audit trail.", show_default="your login name"),
]
SkipConfirmationOption = Annotated[bool, Option("--yes", help="Do not ask for confirmation.")]
LabelOption = Annotated[
    list[str] | None,
    Option(
        "--label",
        metavar="CLASS=LABEL",
        help="Map a class to a lesion label, or to 'none'. Repeatable.",
    ),
]


def parse_label_options(values: list[str] | None) -> dict[str, str]:
    """Return the label of each class in the `--label CLASS=LABEL` options `values`."""
    labels = {}
    for value in values or ():
        name, _, label = value.rpartition("=")
        if not name.strip() or not label.strip():
            raise BadParameter(f"Write --label as CLASS=LABEL; got '{value}'.")
        labels[name] = label
    return labels
