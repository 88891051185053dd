"""Commands that write reports and exports."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from wcirs_app.cli.console import print_line, print_message
from wcirs_app.cli.options import ExamIdArgument, LibraryOption, OverwriteOption, ReaderOption
from wcirs_app.paper import PaperSize
from wcirs_core.formatting import format_count
from wcirs_core.reports.export_format import ExportFormat

commands = Typer()


@commands.command("report")
def write_report(
    exam_id: ExamIdArgument,
    output_path: Annotated[Path, Option("--out", help="A file ending in .pdf, .html or .dcm.")],
    reader: ReaderOption = None,
    paper: Annotated[
        PaperSize, Option("--paper", case_sensitive=False, help="The paper size of a PDF.")
    ] = PaperSize.A4,
    flagged: Annotated[
        bool, Option("--flagged", help="Write a contact sheet of every model proposal.")
    ] = False,
    version: Annotated[
        int | None,
        Option(
            "--version",
            min=1,
            help="The signed version to write.",
            show_default="the current report",
        ),
    ] = None,
    overwrite: OverwriteOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Write a report of the confirmed findings. It is a draft until signed in the window."""
    from wcirs_app.report_files import save_report
    from wcirs_core.library import Library
    from wcirs_core.reports.describe import describe_proposals
    from wcirs_core.reports.signing import current_report, load_signed_report, select_report_read

    if flagged and version:
        raise BadParameter("a flagged-frame report has no versions", param_hint="--version")
    with Library(library_directory) as library:
        exam = library.exam(exam_id)
        if output_path.suffix.lower() == ".dcm":
            from wcirs_core.library.source import recover_identifiers  # it loads the decoders

            exam = recover_identifiers(library, exam)
        read = select_report_read(library, exam, reader)
        if version is None:
            report = (describe_proposals if flagged else current_report)(library, exam, read)
        else:
            report = load_signed_report(read, version)
        with library.images(exam) as store:
            save_report(report, store, output_path, paper, overwrite)
    print_line(f"Wrote {output_path}: {report.status}.")
    for warning in report.notices:
        print_message(warning)


@commands.command("letterhead")
def set_letterhead(
    name: Annotated[str | None, Option("--name", help="The unit's name.")] = None,
    address_lines: Annotated[
        list[str] | None, Option("--address", help="One line of the address. Repeatable.")
    ] = None,
    logo_path: Annotated[Path | None, Option("--logo", help="A PNG or JPEG file.")] = None,
    remove_logo: Annotated[bool, Option("--no-logo", help="Remove the logo.")] = False,
    clear: Annotated[bool, Option("--clear", help="Remove the stored letterhead.")] = False,
    library_directory: LibraryOption = None,
) -> None:
    """Print or set the unit's letterhead. Values that are not given are kept."""
    from wcirs_core.library import Library
    from wcirs_core.reports.letterhead import (
        Letterhead,
        load_letterhead,
        read_logo,
        save_letterhead,
    )

    if logo_path and remove_logo:
        raise BadParameter("it cannot be combined with --logo", param_hint="--no-logo")
    with Library(library_directory) as library:
        stored = Letterhead() if clear else load_letterhead(library.directory)
        retained_logo = None if remove_logo else stored.logo
        letterhead = Letterhead(
            name=stored.name if name is None else name,
            address="\n".join(address_lines) if address_lines else stored.address,
            logo=read_logo(logo_path) if logo_path else retained_logo,
        )
        if clear or letterhead != stored:
            save_letterhead(library.directory, letterhead)
    logo = letterhead.logo
    logo_text = f"Logo: {logo.width} x {logo.height} pixels" if logo else ""
    lines = filter(None, (letterhead.name, *letterhead.address.splitlines(), logo_text))
    for line in list(lines) or ["No letterhead is set."]:
        print_line(line)


@commands.command("export")
def export_exams(
    exam_ids: Annotated[list[int], Argument(metavar="EXAM...")],
    export_format: Annotated[
        ExportFormat, Option("--format", case_sensitive=False, help="See docs/exports.md.")
    ],
    output_path: Annotated[
        Path, Option("--out", help="A file for csv; a new or empty directory for other formats.")
    ],
    reader: ReaderOption = None,
    inside_body: Annotated[
        bool,
        Option("--inside-body", help="Assert that no rejected image is from outside the body."),
    ] = False,
    overwrite: OverwriteOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Write a table of findings, the flagged images, or the decisions as a data set."""
    from wcirs_core.library import Library
    from wcirs_core.reports.coverage import list_exam_warnings
    from wcirs_core.reports.exports import export_csv, export_images

    warnings: list[str] = []
    with Library(library_directory) as library:
        exams = [library.exam(exam_id) for exam_id in dict.fromkeys(exam_ids)]
        if export_format is ExportFormat.CSV:
            summary = format_count(
                export_csv(library, exams, output_path, reader, overwrite), "row"
            )
        elif export_format is ExportFormat.IMAGES:
            summary = format_count(export_images(library, exams, output_path, reader), "image")
        else:
            from wcirs_core.reports.annotations import export_annotations

            annotation_export = export_annotations(
                library, exams, output_path, export_format, reader, inside_body
            )
            summary, warnings = str(annotation_export), annotation_export.warnings
            warnings += [
                f"Exam {exam_id}: patient {pseudonym}."
                for exam_id, pseudonym in annotation_export.patient_pseudonyms.items()
            ]
    print_line(f"Wrote {summary} to {output_path}.")
    warnings += [
        f"Exam {exam.id}: {warning}" for exam in exams for warning in list_exam_warnings(exam)
    ]
    for warning in warnings:
        print_message(warning)
