"""The model file: a ZIP archive of a card, safetensors weights and OpenVINO graphs.

No member is executable. An ONNX file also loads as a model, with a card and a graph but no weights.
"""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wcirs_core.detection.engine import Graph
from wcirs_core.domain.model_card import ModelCard, parse_card
from wcirs_core.errors import InvalidInputError, ModelFileError, NotFoundError
from wcirs_core.files import format_file_name, stage_output
from wcirs_resources import BUNDLED_MODEL

MAX_MODEL_BYTES = 2**30  # uncompressed
_MAX_CARD_BYTES = 2**22
_CARD_MEMBER, _WEIGHTS_MEMBER, _ONNX_MEMBER = "card.json", "weights.safetensors", "graph.onnx"
_GRAPH_MEMBERS, _INT8_GRAPH_MEMBERS = ("graph.xml", "graph.bin"), ("int8.xml", "int8.bin")
_SECOND_STAGE_MEMBERS = ("second_stage.safetensors", "second_stage.xml", "second_stage.bin")
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt")
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError),
    *(KeyError, OSError, OverflowError, RuntimeError, ValueError),
)


class SecondStageData(NamedTuple):
    """The second network alone. Its inputs are the images and the first stage's outputs."""

    weights: bytes
    graph: Graph


@dataclass(frozen=True)
class Model:
    """The contents of a model file."""

    card: ModelCard
    weights: bytes = field(repr=False)
    """Empty for a model that came from ONNX."""
    graph: Graph = field(repr=False)
    int8_graph: Graph | None = field(default=None, repr=False)
    sha256: str = ""
    """The hash of the whole file. Empty for a model that was not loaded from a file."""
    second_stage_data: SecondStageData | None = field(default=None, repr=False)
    is_second_stage: bool = False
    """Whether an engine runs both networks in sequence, instead of the first alone."""

    @property
    def second_stage(self) -> "Model | None":
        """The model whose outputs combine both stages, or None if the card has no second stage."""
        return replace(self, is_second_stage=True) if self.card.second_stage else None

    @classmethod
    def load(cls, path: Path | None = None, labels: Mapping[str, str] | None = None) -> "Model":
        """Read a model file or an ONNX file, by default the bundled model.

        `labels` maps the class names of an external detector to lesion labels.
        """
        path = path or BUNDLED_MODEL
        if path.suffix.casefold() in _CHECKPOINT_SUFFIXES:
            raise _create_checkpoint_error(path)
        if not path.is_file():
            raise NotFoundError(f"There is no model file at {path}.")
        _check_model_size(path, path.stat().st_size)
        data = path.read_bytes()
        if is_archive(path):
            with _open_archive(path, io.BytesIO(data)) as archive:
                model = _read_model(archive, _read_card(archive, path))
            if model.card.foreign:
                from wcirs_core.detection.external_card import migrate_layout

                card = migrate_layout(model.card, model.graph.structure, format_file_name(path))
                model = replace(model, card=card)
        else:
            from wcirs_core.detection.external_card import read_card  # onnx is slow to import

            model = cls(read_card(data, format_file_name(path), labels or {}), b"", Graph(data))
        if model.card.second_stage and not model.second_stage_data:
            raise ModelFileError(f"{path} lacks the second stage that its card describes.")
        if labels and not model.card.foreign:
            raise InvalidInputError(f"{path} is not an external detector, so its labels are fixed.")
        return replace(model, sha256=hashlib.sha256(data).hexdigest())

    def save(self, path: Path, replace: bool = False) -> None:
        """Write a model file atomically. `replace` permits overwriting `path`."""
        members = {_CARD_MEMBER: self.card.model_dump_json(indent=2).encode()}
        if self.weights:
            members |= zip(
                (_WEIGHTS_MEMBER, *_GRAPH_MEMBERS), (self.weights, *self.graph), strict=True
            )
        else:
            members[_ONNX_MEMBER] = self.graph.structure
        if self.int8_graph:
            members |= zip(_INT8_GRAPH_MEMBERS, self.int8_graph, strict=True)
        if self.second_stage_data:
            weights, graph = self.second_stage_data
            members |= zip(_SECOND_STAGE_MEMBERS, (weights, *graph), strict=True)
        with (
            stage_output(path, replace) as staging_path,
            zipfile.ZipFile(staging_path, "w") as archive,
        ):
            for name, content in members.items():
                # ZipInfo has a fixed date, so the same model always has the same hash.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def is_archive(path: Path) -> bool:
    """Return whether the file is a ZIP archive rather than ONNX, regardless of its suffix."""
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def read_card_and_hash(path: Path) -> tuple[ModelCard, str]:
    """Return the card and SHA-256 of a model file, without extracting the other members."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        with _open_archive(path, file) as archive:
            return _read_card(archive, path), digest


@contextmanager
def _open_archive(path: Path, file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            if any(name.endswith("data.pkl") for name in archive.namelist()):
                raise _create_checkpoint_error(path)
            _check_model_size(path, sum(member.file_size for member in archive.infolist()))
            yield archive
    except _ZIP_ERRORS:
        raise ModelFileError(f"{path} is damaged or is not a model file.") from None


def _read_card(archive: zipfile.ZipFile, path: Path) -> ModelCard:
    if archive.getinfo(_CARD_MEMBER).file_size > _MAX_CARD_BYTES:
        raise ModelFileError(f"The card in {path} is over the limit of {_MAX_CARD_BYTES >> 20} MB.")
    return parse_card(_read_member(archive, _CARD_MEMBER), str(path))


def _read_model(archive: zipfile.ZipFile, card: ModelCard) -> Model:
    def read_graph(names: Iterable[str]) -> Graph:
        return Graph(*(_read_member(archive, name) for name in names))

    if _ONNX_MEMBER in archive.namelist():
        return Model(card, b"", read_graph((_ONNX_MEMBER,)))
    int8_graph = (
        read_graph(_INT8_GRAPH_MEMBERS) if _INT8_GRAPH_MEMBERS[0] in archive.namelist() else None
    )
    model = Model(
        card, _read_member(archive, _WEIGHTS_MEMBER), read_graph(_GRAPH_MEMBERS), int8_graph
    )
    if not card.second_stage:
        return model
    weights_member, *graph_members = _SECOND_STAGE_MEMBERS
    second_stage_data = SecondStageData(
        _read_member(archive, weights_member), read_graph(graph_members)
    )
    return replace(model, second_stage_data=second_stage_data)


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return a member, decompressing no more than its declared size.

    zipfile bounds the output only for deflate, and only when `read` is given a size.
    """
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(member) as file:
        return file.read(member.file_size)


def _create_checkpoint_error(path: Path) -> ModelFileError:
    return ModelFileError(
        f"{path} is a torch checkpoint, which can run code when opened; if you trust it, export it "
        "to ONNX with `yolo export model=FILE.pt format=onnx`, or for YOLOv5 with "
        "`python export.py --weights FILE.pt --include onnx`, and use that file."
    )


def _check_model_size(path: Path, size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise ModelFileError(
            f"{path} is larger than the {MAX_MODEL_BYTES >> 20} MB that a model may be."
        )
