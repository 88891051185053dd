"""Write an exam file: a section of database rows, and then a section of images."""

from contextlib import closing
from pathlib import Path

from wcirs_core.errors import InvalidInputError, InvalidStateError
from wcirs_core.files import stage_output
from wcirs_core.library import Exam, Library
from wcirs_core.library.health import ProgressCallback
from wcirs_core.library.transfer.images import iter_image_messages
from wcirs_core.library.transfer.serialising import (
    create_export_rows,
    iter_documents,
    save_export_rows,
)
from wcirs_core.transfer.container import MessageWriter
from wcirs_core.transfer.file_names import EXAM_SUFFIX, is_exam_file


def require_transferable(library: Library, exam_id: int) -> Exam:
    """Return the exam. Raises InvalidStateError for a study's case or an unfinished scan."""
    exam = library.exam(exam_id)  # rejects a case, whatever the caller's snapshot states
    if not (exam.is_import_finished and exam.is_scanned):
        raise InvalidStateError(f"Exam {exam.id} can be transferred once its scan has finished.")
    return exam


def export_exam(
    library: Library,
    exam: Exam,
    path: Path | str,
    passphrase: str | None = None,
    replace: bool = False,
    on_progress: ProgressCallback = lambda done, total: None,
) -> None:
    """Write `exam` to `path`, encrypted unless `passphrase` is None, and audit the export.

    `replace` permits overwriting `path`. `on_progress` counts images.
    """
    path = Path(path)
    require_transferable(library, exam.id)
    if not is_exam_file(path):
        raise InvalidInputError(f"The file name must end in .{EXAM_SUFFIX}; got {path.name}.")
    description = "not encrypted" if passphrase is None else "encrypted"
    with stage_output(path, replace) as staging_path:
        staging_path.touch(0o600)
        with staging_path.open("wb") as file:
            writer = MessageWriter(file, passphrase)
            with library.open_snapshot():
                exam = require_transferable(library, exam.id)
                export_rows = create_export_rows(library, exam.id, description)
                for document in iter_documents(library, exam.id, export_rows):
                    writer.write_message(document)
            writer.end_section()
            with closing(iter_image_messages(library, exam)) as messages:
                for image_count, message in enumerate(messages, 1):
                    writer.write_message(message)
                    on_progress(image_count, exam.image_count)
            writer.end_section()
        # Before the file appears, so that a crash cannot leave an export that is not audited.
        save_export_rows(library, export_rows)
