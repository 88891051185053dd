"""Commands that list, edit and delete exams."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option, Typer

from wcirs_app.cli.console import (
    print_json,
    print_line,
    print_message,
    print_table,
)
from wcirs_app.cli.options import (
    ActorOption,
    ExamIdArgument,
    JsonOption,
    LibraryOption,
    ListImagesOption,
    ReaderOption,
    SkipConfirmationOption,
)
from wcirs_core.clinical.times import parse_date
from wcirs_core.domain.enums import Verdict
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import InvalidInputError
from wcirs_core.media.clip import Patient

commands = Typer()


@commands.command("exams")
def list_exams(as_json: JsonOption = False, library_directory: LibraryOption = None) -> None:
    """List the exams."""
    from wcirs_app.cli.documents import serialise_exam_summary
    from wcirs_core.library import Library
    from wcirs_core.reports.coverage import format_scan_status

    with Library(library_directory) as library:
        exams = library.exams()
    if as_json:
        print_json([serialise_exam_summary(exam) for exam in exams])
    else:
        rows = (
            (
                exam.id,
                exam.name,
                exam.patient.name,
                exam.exam_date,
                f"{exam.image_count:,}",
                format_scan_status(exam),
            )
            for exam in exams
        )
        print_table(("Exam", "Recording", "Patient", "Date", "Images", "State"), rows)


@commands.command("show")
def show_exam(
    exam_id: ExamIdArgument,
    as_json: JsonOption = False,
    include_images: ListImagesOption = False,
    reader: ReaderOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Print an exam with its findings and their latest decisions."""
    from wcirs_app.cli.documents import print_exam_document
    from wcirs_core.library import Library

    with Library(library_directory) as library:
        exam = library.exam(exam_id)
        findings = (
            library.list_reads(exam, reader)[0].findings()
            if reader
            else library.list_findings(exam)
        )
        print_exam_document(library, exam, findings, as_json, include_images)


@commands.command("patient")
def set_patient(
    exam_id: ExamIdArgument,
    name: Annotated[str | None, Option("--name", help="The patient's name.")] = None,
    identifier: Annotated[str | None, Option("--id", help="The patient's ID.")] = None,
    birth_date: Annotated[
        str | None, Option("--born", metavar="YYYY-MM-DD", help="The date of birth.")
    ] = None,
    exam_date: Annotated[
        str | None, Option("--date", metavar="YYYY-MM-DD", help="The date of the exam.")
    ] = None,
    sex: Annotated[str | None, Option("--sex", help="Female, male or other.")] = None,
    accession_number: Annotated[
        str | None, Option("--accession", help="The accession number of the order.")
    ] = None,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Set an exam's patient details and date. Omitted options keep their values."""
    from wcirs_core.library import Library
    from wcirs_core.library.patient_identifiers import update_identifiers
    from wcirs_core.reports.coverage import format_patient_heading

    with Library(library_directory, actor) as library, library.open_transaction():
        exam = library.exam(exam_id)
        update_identifiers(library, exam, sex, accession_number)
        current_patient = exam.patient
        updated_patient = Patient(
            current_patient.name if name is None else name,
            current_patient.identifier if identifier is None else identifier,
            current_patient.birth_date if birth_date is None else parse_date(birth_date),
        )
        library.set_details(
            exam, updated_patient, exam.exam_date if exam_date is None else parse_date(exam_date)
        )
        print_line(format_patient_heading(library.exam(exam_id)))


@commands.command("clock")
def set_clock(
    exam_id: ExamIdArgument,
    images_per_second: Annotated[
        float | None, Option("--rate", help="The capture rate, in images per second.")
    ] = None,
    manual_times: Annotated[
        list[str] | None,
        Option(
            "--at",
            metavar="IMAGE=H:MM:SS",
            help="The time of an image, numbered from 1. Repeatable.",
        ),
    ] = None,
    clear: Annotated[bool, Option("--clear", help="Remove the manual rate or times.")] = False,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Set an exam's capsule time manually, or print its source."""
    from wcirs_core.detection.regrouping import apply_manual_timing
    from wcirs_core.library import Library
    from wcirs_core.library.timing import ManualTiming, parse_manual_times

    with Library(library_directory, actor) as library:
        exam = library.exam(exam_id)
        if clear or manual_times or images_per_second is not None:
            apply_manual_timing(
                library,
                exam,
                ManualTiming(images_per_second, parse_manual_times(manual_times or ())),
            )
        source = library.clock(exam).source
    print_line(f"Capsule time is {source.description if source else 'unknown'}.")


@commands.command("regroup")
def regroup_exam(
    exam_id: ExamIdArgument,
    sensitivity_level: Annotated[
        SensitivityLevel, Argument(case_sensitive=False, help="How many findings to propose.")
    ],
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Propose fewer or more findings without a new scan. Decided findings are kept."""
    from wcirs_core.detection import regrouping
    from wcirs_core.formatting import format_count
    from wcirs_core.library import Library

    with Library(library_directory, actor) as library:
        exam = regrouping.regroup_findings(library, library.exam(exam_id), sensitivity_level)
        print_line(
            f"Exam {exam.id} has {format_count(len(library.list_findings(exam)), 'finding')}."
        )


@commands.command("delete")
def delete_exam(
    exam_id: ExamIdArgument,
    skip_confirmation: SkipConfirmationOption = False,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Delete an exam with its images, decisions and reports. Its source files are kept."""
    from wcirs_core.library import Library
    from wcirs_core.reports.coverage import format_patient_heading
    from wcirs_core.reports.read_status import list_deletion_losses

    with Library(library_directory, actor) as library:
        exam = library.exam(exam_id)
        for loss in list_deletion_losses(library, exam):
            print_message(f"To be deleted: {loss}")
        prompt = (
            f"Delete exam {exam.id}, {format_patient_heading(exam)!r}, "
            "with its decisions and reports?"
        )
        if not (skip_confirmation or typer.confirm(prompt, err=True)):
            raise InvalidInputError(f"Exam {exam.id} was not deleted: deletion was not confirmed.")
        library.delete_exam(exam)
    print_line(f"Exam {exam.id} is deleted.")


@commands.command("decide")
def record_decision(
    exam_id: ExamIdArgument,
    finding_id: Annotated[
        int, Argument(metavar="FINDING", help="The finding's ID, from `wcirs show`.")
    ],
    verdict: Annotated[Verdict, Argument(case_sensitive=False)],
    reader: Annotated[str, Option("--reader", help="The name of the deciding reader.")],
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Record a reader's decision on a finding."""
    from wcirs_app.cli.documents import serialise_finding
    from wcirs_core.library import Library
    from wcirs_core.library.cameras import load_cameras

    with Library(library_directory) as library, library.open_transaction():
        exam = library.exam(exam_id)
        finding = library.read(exam, reader).decide(finding_id, verdict)
        if as_json:
            with library.images(exam) as store:
                document = serialise_finding(finding, load_cameras(exam, store))
    if as_json:
        print_json(document)
    else:
        print_line(f"Finding {finding.id} ({finding.lesion.label}) is {verdict}.")


@commands.command("views")
def configure_view_mode(
    exam_id: ExamIdArgument,
    mode: Annotated[
        Literal["cameras", "consecutive"] | None,
        Argument(case_sensitive=False, help="How the views of one frame are related."),
    ] = None,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Set whether a frame's views are cameras or consecutive images, or print the setting."""
    from wcirs_core.detection.regrouping import set_view_mode
    from wcirs_core.library import Library
    from wcirs_core.library.cameras import ViewMode, load_cameras

    with Library(library_directory, actor) as library:
        exam = library.exam(exam_id)
        if mode:
            exam = set_view_mode(library, exam, ViewMode(mode))
        with library.images(exam) as store:
            camera_count = load_cameras(exam, store).count
    description = (
        f"{camera_count} cameras" if camera_count > 1 else "one sequence of consecutive images"
    )
    print_line(f"Exam {exam.id} has {description}.")
