"""Edit the patient's sex and the accession number, which are stored as DICOM identifiers."""

from wcirs_core.errors import InvalidInputError, require_text
from wcirs_core.library.archive_records import save_identifiers
from wcirs_core.library.exams import Exam
from wcirs_core.library.library import Library
from wcirs_core.library.source import recover_identifiers
from wcirs_core.media.identifiers import DicomIdentifiers

_SEX_CODES = {"": "", "female": "F", "male": "M", "other": "O"}
_MAX_ACCESSION_NUMBER_LENGTH = 16


def update_identifiers(
    library: Library, exam: Exam, sex: str | None = None, accession_number: str | None = None
) -> None:
    """Store and audit each value that is not None. `sex` is female, male, other or an initial."""
    values = {}
    if sex is not None:
        values["sex"] = _parse_sex(sex)
    if accession_number is not None:
        values["accession_number"] = _parse_accession_number(accession_number)
    if values:
        identifiers = recover_identifiers(library, library.exam(exam.id)).identifiers
        save_identifiers(library, exam, (identifiers or DicomIdentifiers())._replace(**values))


def _parse_sex(text: str) -> str:
    for word, code in _SEX_CODES.items():
        if text.strip().casefold() in (word, code.casefold()):
            return code
    raise InvalidInputError(f"The sex must be female, male, other or empty; got {text!r}.")


def _parse_accession_number(text: str) -> str:
    number = require_text(text).strip()
    if len(number) > _MAX_ACCESSION_NUMBER_LENGTH or "\\" in number or not number.isprintable():
        raise InvalidInputError(
            f"An accession number has at most {_MAX_ACCESSION_NUMBER_LENGTH} printable characters "
            f"and no backslash; got {number!r}."
        )
    return number
