"""Commands for the worklist, and for handing a read over to a colleague."""

from typing import Annotated

from typer import Option, Typer

from wcirs_app.cli.console import print_json, print_line, print_table
from wcirs_app.cli.options import ActorOption, ExamIdArgument, JsonOption, LibraryOption
from wcirs_core.domain.enums import Urgency
from wcirs_core.errors import InvalidStateError

commands = Typer()
handover_commands = Typer(help="Pre-read an exam, and hand the read over for countersigning.")
commands.add_typer(handover_commands, name="handover")
CurrentReaderOption = Annotated[str, Option("--reader", help="Your name.")]


@commands.command("worklist")
def print_worklist(
    assignee: Annotated[
        str | None, Option("--assignee", help="List only the exams assigned to this reader.")
    ] = None,
    is_unsigned_only: Annotated[bool, Option("--unsigned", help="Omit signed exams.")] = False,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """List the exams in order of priority, with their assignees, states and findings."""
    from wcirs_core.library import Library
    from wcirs_core.library.worklist import ExamStage, count_findings, load_worklist
    from wcirs_core.reports.coverage import format_model_scope, format_scan_status
    from wcirs_core.reports.worklist_text import format_finding_summary, format_priority

    with Library(library_directory) as library, library.open_snapshot():
        exams = {exam.id: exam for exam in library.exams()}
        summaries = [
            (entry, count_findings(library, entry.exam_id))
            for entry in load_worklist(library)
            if (assignee is None or entry.is_assigned_to(assignee))
            and not (is_unsigned_only and entry.stage is ExamStage.SIGNED)
        ]
    if as_json:
        documents = [
            {
                "exam": entry.exam_id,
                **entry._asdict(),
                "findings": counts._asdict(),
                "scan": format_scan_status(exams[entry.exam_id]),
            }
            for entry, counts in summaries
        ]
        for document in documents:
            del document["exam_id"], document["revision"]
        print_json(documents)
        return
    rows = (
        (
            entry.exam_id,
            entry.patient_name or entry.recording,
            entry.birth_date,
            format_scan_status(exams[entry.exam_id]),
            entry.assignee,
            entry.stage,
            format_priority(entry),
            format_finding_summary(entry, counts),
        )
        for entry, counts in summaries
    )
    print_table(
        ("Exam", "Patient", "Born", "Scan", "Assignee", "State", "Priority", "Findings"), rows
    )
    scans = (exams[entry.exam_id].scan for entry, _ in summaries)
    for card in {scan.model_sha256: scan.card for scan in scans if scan}.values():
        print_line(f"{card.name}: {format_model_scope(card)}")


@commands.command("assign")
def assign_exam(
    exam_id: ExamIdArgument,
    assignee: Annotated[str | None, Option("--to", help="A reader, or '' for nobody.")] = None,
    urgency: Annotated[Urgency | None, Option("--urgency", case_sensitive=False)] = None,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Set an exam's assignee and urgency, and print them. Omitted options keep their values."""
    from wcirs_core.library import Library

    with Library(library_directory, actor) as library, library.open_transaction():
        exam = library.exam(exam_id)
        library.set_assignee(exam, exam.assignee if assignee is None else assignee)
        library.set_urgency(exam, urgency or exam.urgency)
        exam = library.exam(exam_id)
    print_line(f"Exam {exam.id} is {exam.urgency} and assigned to {exam.assignee or 'nobody'}.")


@commands.command("referral")
def set_referral(
    exam_id: ExamIdArgument,
    indication: Annotated[str | None, Option(help="The reason for the exam.")] = None,
    device: Annotated[str | None, Option(help="The capsule's make and model.")] = None,
    referrer: Annotated[str | None, Option(help="The referring clinician.")] = None,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Set an exam's indication, device and referrer, and print them."""
    from wcirs_core.library import Library

    options = {"indication": indication, "device": device, "referrer": referrer}
    with Library(library_directory, actor) as library:
        values = {field: text for field, text in options.items() if text is not None}
        library.update_referral(library.exam(exam_id), **values)
        referral = library.exam(exam_id).referral
    for field, text in vars(referral).items():
        print_line(f"{field.capitalize()}: {text}")


@handover_commands.command("give")
def give_read(
    exam_id: ExamIdArgument,
    reader: CurrentReaderOption,
    recipient: Annotated[
        str, Option("--to", help="Who is to countersign.", show_default="any colleague")
    ] = "",
    note: Annotated[str, Option(help="A message for the colleague, not in the report.")] = "",
    library_directory: LibraryOption = None,
) -> None:
    """Lock your read and hand it over."""
    from wcirs_core.library import Library
    from wcirs_core.library.handovers import hand_over_read

    with Library(library_directory, reader) as library:
        (read,) = library.list_reads(library.exam(exam_id), reader)
        hand_over_read(library, read, recipient, note)
    print_line(f"The read by {read.reader} is handed over to {recipient or 'any colleague'}.")


@handover_commands.command("recall")
def recall_handed_over_read(
    exam_id: ExamIdArgument, reader: CurrentReaderOption, library_directory: LibraryOption = None
) -> None:
    """Unlock your read, unless a colleague has taken it over."""
    from wcirs_core.library import Library
    from wcirs_core.library.handovers import recall_read

    with Library(library_directory, reader) as library:
        (read,) = library.list_reads(library.exam(exam_id), reader)
        recall_read(library, read)
    print_line(f"The read by {read.reader} can be edited again.")


@handover_commands.command("take")
def take_read(
    exam_id: ExamIdArgument,
    reader: CurrentReaderOption,
    pre_reader: Annotated[
        str | None, Option("--from", help="The pre-reader, if several reads are waiting.")
    ] = None,
    library_directory: LibraryOption = None,
) -> None:
    """Start your read from the findings, landmarks and draft of a read that was handed over."""
    from wcirs_core.library import Library
    from wcirs_core.library.handovers import find_handover, list_waiting_handovers, take_over_read

    with Library(library_directory, reader) as library:
        exam = library.exam(exam_id)
        if pre_reader:
            pre_reads = library.list_reads(exam, pre_reader)
        else:
            pre_reads = [handover.read for handover in list_waiting_handovers(library, exam)]
        if not pre_reads:
            raise InvalidStateError(f"No read of exam {exam.id} is waiting to be taken over.")
        if len(pre_reads) > 1:
            names = ", ".join(read.reader for read in pre_reads)
            raise InvalidStateError(f"Several reads are waiting ({names}); specify --from.")
        read = take_over_read(library, pre_reads[0], reader)
        print_line(f"{read.reader} continues the read by {pre_reads[0].reader}.")
        if (handover := find_handover(pre_reads[0])) and handover.note:
            print_line(f"Note: {handover.note}")


@handover_commands.command("differences")
def print_differences(
    exam_id: ExamIdArgument,
    reader: Annotated[str, Option("--reader", help="The pre-reader, or who took the read over.")],
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """List what was changed in a pre-read after it was taken over."""
    from wcirs_core.library import Library
    from wcirs_core.reports.differences import compare_reads

    with Library(library_directory) as library, library.open_snapshot():
        (read,) = library.list_reads(library.exam(exam_id), reader)
        comparison = compare_reads(library, read)
    if as_json:
        differences = [difference._asdict() for difference in comparison.differences]
        print_json(comparison._asdict() | {"differences": differences})
    elif comparison.differences:
        print_line(f"Pre-read by {comparison.pre_reader}; final read by {comparison.reader}.")
        print_table(("Subject", "Field", "Pre-read", "Final"), comparison.differences)
    else:
        print_line(f"{comparison.reader} changed nothing in the read by {comparison.pre_reader}.")
