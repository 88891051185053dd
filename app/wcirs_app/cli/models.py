"""`wcirs model`: list, add, select, describe and export a library's models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from wcirs_app.cli.console import print_json, print_line, print_table
from wcirs_app.cli.options import (
    JsonOption,
    LabelOption,
    LibraryOption,
    ModelOption,
    OverwriteOption,
    parse_label_options,
)
from wcirs_core.domain.model_card import (
    MODEL_LIST_COLUMNS,
    ModelCard,
    format_card_rows,
    format_model_list_row,
)
from wcirs_core.errors import InvalidInputError
from wcirs_core.files import require_writable, stage_output

if TYPE_CHECKING:
    from wcirs_core.detection.model_registry import ModelRegistry

commands = Typer(help="List, add, select, describe and export models.", no_args_is_help=True)
ModelNameArgument = Annotated[str, Argument(help="The model's name, from `wcirs model list`.")]


@commands.command("list")
def list_models(as_json: JsonOption = False, library_directory: LibraryOption = None) -> None:
    """List the library's models."""
    entries = _open_registry(library_directory).list_models()
    if as_json:
        print_json(
            [
                {"name": name, "default": is_default, "card": card and serialise_card(card, sha256)}
                for name, is_default, card, sha256 in entries
            ]
        )
    else:
        print_table(MODEL_LIST_COLUMNS, (format_model_list_row(*entry) for entry in entries))


@commands.command("add")
def add_model(
    model_path: Annotated[
        Path, Argument(metavar="FILE", help="A model file, or a detector exported to ONNX.")
    ],
    name: Annotated[
        str | None,
        Option("--name", help="Its name in the library.", show_default="the file's name"),
    ] = None,
    label_options: LabelOption = None,
    make_default: Annotated[
        bool, Option("--default", help="Also make it the default model.")
    ] = False,
    library_directory: LibraryOption = None,
) -> None:
    """Copy a model into the library."""
    labels = parse_label_options(label_options)
    registry = _open_registry(library_directory)
    name = registry.add_model(model_path, name or "", labels)
    if make_default:
        registry.set_default(name)
    print_line(f"The library has it as {name}. The default is {registry.get_default_name()}.")
    show_card(registry.resolve_path(name), library_directory=library_directory)


@commands.command("default")
def set_default_model(name: ModelNameArgument, library_directory: LibraryOption = None) -> None:
    """Select the model that runs when --model is omitted."""
    registry = _open_registry(library_directory)
    registry.set_default(name)
    print_line(f"The default model is {registry.get_default_name()}.")


@commands.command("threshold")
def set_default_threshold(
    threshold: Annotated[
        float, Argument(help="The minimum score of a finding, from `wcirs evaluate`.")
    ],
    model_path: ModelOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Make a copy of the model with another threshold the default model."""
    registry = _open_registry(library_directory)
    previous_name = registry.get_default_name()
    registry.set_default(name := registry.add_threshold_copy(threshold, model_path))
    print_line(f"The default model is {name}. It was {previous_name}.")


@commands.command("remove")
def remove_model(name: ModelNameArgument, library_directory: LibraryOption = None) -> None:
    """Remove a model from the library. The findings of its scans are kept."""
    _open_registry(library_directory).remove_model(name)
    print_line(f"{name} is removed.")


@commands.command("card")
def show_card(
    model_path: ModelOption = None,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Print a model's card: its classes, data, terms and measured results."""
    model = _open_registry(library_directory).load_model(model_path)
    if as_json:
        print_json(serialise_card(model.card, model.sha256))
    else:
        for label, value in format_card_rows(model.card, model.sha256):
            print_line(f"{label}: {value}")


@commands.command("export")
def export_model(
    output_path: Annotated[Path, Option("--out", metavar="FILE.onnx", help="The file to write.")],
    model_path: ModelOption = None,
    overwrite: OverwriteOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Write a model as one ONNX file, with its card in the metadata."""
    from wcirs_core.detection.devices import require_torch
    from wcirs_core.detection.onnx_file import embed_card

    if output_path.suffix.lower() != ".onnx":
        raise InvalidInputError(f"--out must end in .onnx; got {output_path.name}.")
    require_writable(output_path, overwrite)
    model = _open_registry(library_directory).load_model(model_path)
    graph = model.graph.structure
    if model.weights:
        require_torch()
        from wcirs_core.detection.torch_engine import load_network
        from wcirs_core.training.export import export_onnx

        graph = export_onnx(load_network(model), model.card.input_size)
    with stage_output(output_path, overwrite) as staging_path:
        staging_path.write_bytes(embed_card(graph, model.card.remove_second_stage()))
    scope = ", with the first stage only" if model.card.second_stage else ""
    print_line(f"Wrote {output_path}{scope}.")


def _open_registry(library_directory: Path | None) -> "ModelRegistry":
    from wcirs_core.detection.model_registry import ModelRegistry

    return ModelRegistry(library_directory)


def serialise_card(card: ModelCard, sha256: str) -> dict[str, object]:
    """Return the JSON object of `card`, with the model's hash."""
    return {"sha256": sha256} | card.model_dump(mode="json")
