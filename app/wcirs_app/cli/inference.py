"""Commands that run a model on still images, without changing the library."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, Typer

from wcirs_app.cli import models
from wcirs_app.cli.console import open_progress_bar, print_json, print_line, print_message
from wcirs_app.cli.options import (
    DeviceOption,
    JsonOption,
    LibraryOption,
    ModelOption,
    OverwriteOption,
    SingleStageOption,
)
from wcirs_core.detection.engine import Device

commands = Typer()
commands.add_typer(models.commands, name="model")


@commands.command("detect")
def detect_lesions(
    paths: Annotated[list[Path], Argument(metavar="IMAGE_OR_DIRECTORY...")],
    as_json: JsonOption = False,
    min_score: Annotated[
        float | None,
        Option(
            "--min-score",
            min=0,
            max=1,
            help="List detections with at least this score.",
            show_default="the model's flag threshold",
        ),
    ] = None,
    library_directory: LibraryOption = None,
    model_path: ModelOption = None,
    device: DeviceOption = Device.AUTO,
    single_stage: SingleStageOption = False,
) -> None:
    """Run the model on stills."""
    from wcirs_core.detection.devices import load_detector
    from wcirs_core.detection.model_registry import ModelRegistry
    from wcirs_core.detection.stills import StillResult, detect_stills
    from wcirs_core.media.discovery import find_stills
    from wcirs_core.reports.coverage import format_model_scope

    image_paths = find_stills(paths)
    model = ModelRegistry(library_directory).load_model(model_path)
    detector = load_detector(model, device, single_stage=single_stage)
    results, error_messages = [], []
    with open_progress_bar() as show_progress:
        for completed_count, result in enumerate(
            detect_stills(detector, image_paths, min_score), 1
        ):
            show_progress(
                completed_count,
                len(image_paths),
                f"{completed_count:,} of {len(image_paths):,} stills",
            )
            if isinstance(result, StillResult):
                results.append(result)
            else:
                error_messages.append(result.error_message)
    if as_json:
        print_json(
            [
                result._asdict()
                | {
                    "path": str(result.path),
                    "detections": [detection._asdict() for detection in result.detections],
                }
                for result in results
            ]
        )
    elif results:
        for path, flagged, score, detections in results:
            detection_text = "".join(
                f"; {label} {detection_score:.2f} at {list(box)}"
                for label, detection_score, box in detections
            )
            status = "flagged" if flagged else "not flagged"
            print_line(f"{path}: {status} ({score:.2f}){detection_text}")
        print_line(format_model_scope(detector.card))
    for message in error_messages:
        print_message(message)
    raise typer.Exit(bool(error_messages))


@commands.command("explain")
def explain_detection(
    subject: Annotated[str, Argument(metavar="IMAGE|EXAM", help="A still, or an exam's ID.")],
    output_path: Annotated[Path, Option("--out", help="The .png or .jpg file to write.")],
    finding_id: Annotated[
        int | None, Argument(metavar="[FINDING]", help="The ID of a finding of EXAM.")
    ] = None,
    detection_number: Annotated[
        int,
        Option("--detection", min=1, help="The rank of a still's detection, by descending score."),
    ] = 1,
    as_json: JsonOption = False,
    overwrite: OverwriteOption = False,
    library_directory: LibraryOption = None,
    model_path: ModelOption = None,
    device: DeviceOption = Device.AUTO,
) -> None:
    """Write a Grad-CAM heat map of the regions that raised a detection's score."""
    from wcirs_core.detection.explanation import explain_finding, explain_still
    from wcirs_core.detection.model_registry import ModelRegistry
    from wcirs_core.files import require_writable
    from wcirs_core.library import Library
    from wcirs_core.pixels import require_image_suffix, write_image

    require_image_suffix(output_path)
    require_writable(output_path, overwrite)
    if finding_id is None:
        explanation = explain_still(
            Path(subject),
            detection_number - 1,
            ModelRegistry(library_directory).load_model(model_path),
            device,
        )
    elif subject.isdecimal():
        with Library(library_directory) as library:
            explanation = explain_finding(
                library, library.exam(int(subject)), finding_id, model_path
            )
    else:
        raise typer.BadParameter(f"FINDING requires an exam ID as EXAM; got '{subject}'.")
    write_image(output_path, explanation.image, overwrite)
    label, score, box = explanation.detection
    if as_json:
        print_json(
            explanation.detection._asdict()
            | {"flagged": explanation.flagged, "out": str(output_path)}
        )
    else:
        threshold_note = "" if explanation.flagged else ", which is too low to be flagged"
        print_line(
            f"Wrote {output_path}: {label} at {list(box)}, "
            f"with a score of {score:.2f}{threshold_note}."
        )
