"""Write annotations as a CSV table, with the data dictionary that REDCap needs to import it."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from wcirs_core.clinical.lesions import DATASET_LABELS, Saurin
from wcirs_core.datasets.decisions import DECISIONS_TABLE
from wcirs_core.reports.annotations.images import ExportedImage
from wcirs_core.tables import write_table

_DICTIONARY_COLUMNS = (
    *("Variable / Field Name", "Form Name", "Section Header", "Field Type", "Field Label"),
    *("Choices, Calculations, OR Slider Labels", "Field Note"),
    *("Text Validation Type OR Show Slider Number", "Text Validation Min", "Text Validation Max"),
    *("Identifier?", "Branching Logic (Show field only if...)", "Required Field?"),
    *("Custom Alignment", "Question Number (surveys only)", "Matrix Group Name"),
    *("Matrix Ranking?", "Field Annotation"),
)
_FIELDS: dict[str, tuple[str, str | Sequence[str]]] = {
    "record_id": ("Record", ""),
    "patient": ("Patient's pseudonym", ""),
    "exam": ("Exam's pseudonym", ""),
    "image_number": ("Image within the exam, from 1", "integer"),
    "image": ("Picture in the export, if any", ""),
    "finding": ("Finding, which may run over several images", "integer"),
    "label": ("Kind of lesion", DATASET_LABELS),
    "decision": ("Decision; a rejection rules out this kind only", ("confirmed", "rejected")),
    "origin": ("Who placed the box", ("reader", "model")),
    "x1": ("Left of the box, in pixels", "number"),
    "y1": ("Top of the box, in pixels", "number"),
    "x2": ("Right of the box, in pixels", "number"),
    "y2": ("Bottom of the box, in pixels", "number"),
    "saurin": ("Saurin grade", tuple(Saurin)),
    "readers": ("Readers who agree on the image", "integer"),
    "camera": ("Camera of the capsule, from 1", "integer"),
}
"""Maps each column to its REDCap label and either its validation type or its choices."""


def write_annotations(directory: Path, images: Sequence[ExportedImage]) -> None:
    """Write the annotation table and its REDCap data dictionary to `directory`."""
    write_table(directory / DECISIONS_TABLE, tuple(_FIELDS), _iter_annotation_rows(images))
    write_table(directory / "redcap-dictionary.csv", _DICTIONARY_COLUMNS, _iter_dictionary_rows())


def _iter_annotation_rows(images: Iterable[ExportedImage]) -> Iterator[Sequence[object]]:
    for image in images:
        for ordinal, annotation in enumerate(image.consensus.annotations, 1):
            yield (
                f"{image.exam}_{image.image_index + 1:06}_{ordinal}",
                *(image.patient, image.exam, image.image_index + 1, image.file),
                *(
                    annotation.finding,
                    _format_choice_code(annotation.label),
                    annotation.verdict,
                    annotation.origin,
                ),
                *(annotation.box or [None] * 4),
                *(annotation.saurin, image.consensus.reader_count, image.camera + 1),
            )


def _iter_dictionary_rows() -> Iterator[Sequence[str]]:
    for name, (title, constraint) in _FIELDS.items():
        if isinstance(constraint, str):
            field_type, choices, validation = "text", "", constraint
        else:
            field_type, validation = "dropdown", ""
            choices = " | ".join(
                f"{_format_choice_code(choice)}, {choice}" for choice in constraint
            )
        cells = (name, "annotation", "", field_type, title, choices, "", validation)
        yield cells + ("",) * (len(_DICTIONARY_COLUMNS) - len(cells))


def _format_choice_code(choice: str) -> str:
    return choice.replace(" ", "_").replace("-", "_")
