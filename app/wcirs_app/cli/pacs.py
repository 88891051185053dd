"""Commands that contact a hospital's archive or modality worklist."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from wcirs_app.cli.console import open_progress_bar, print_json, print_line, print_table
from wcirs_app.cli.options import (
    ActorOption,
    ExamIdArgument,
    JsonOption,
    LibraryOption,
    ReaderOption,
)
from wcirs_app.paper import PaperSize
from wcirs_core.errors import InvalidInputError, InvalidStateError

if TYPE_CHECKING:
    from wcirs_core.archive.destinations import Destination, Service
    from wcirs_core.archive.orders import Order
    from wcirs_core.archive.sending import SendResult
    from wcirs_core.library import Library

pacs_commands = Typer(help="Send reports to an archive, and look up orders in a modality worklist.")
commands = Typer()
commands.add_typer(pacs_commands, name="pacs")

_ServerOption = partial(Option, rich_help_panel="Server")
NameArgument = Annotated[str, Argument(metavar="NAME", help="The saved destination's name.")]
DestinationOption = Annotated[
    str | None,
    _ServerOption("--destination", help="A saved destination.", show_default="the only one"),
]
HostOption = Annotated[str | None, _ServerOption("--host", help="The host name or IP address.")]
PortOption = Annotated[int | None, _ServerOption("--port", min=1, max=65535, help="The TCP port.")]
CalledAetOption = Annotated[
    str | None, _ServerOption("--called-aet", help="The server's AE title.")
]
CallingAetOption = Annotated[
    str | None,
    _ServerOption("--calling-aet", help="This program's AE title.", show_default="WCIRS"),
]
TlsOption = Annotated[bool, _ServerOption("--tls", help="Use TLS. Each PEM file implies this.")]
CaFileOption = Annotated[
    Path | None,
    _ServerOption("--ca-file", help="The trusted authorities (PEM).", show_default="the system's"),
]
CertificateFileOption = Annotated[
    Path | None, _ServerOption("--cert-file", help="The client certificate (PEM).")
]
KeyFileOption = Annotated[
    Path | None, _ServerOption("--key-file", help="The client's unencrypted private key (PEM).")
]


@pacs_commands.command("send")
def send_signed_report(
    exam_id: ExamIdArgument,
    reader: ReaderOption = None,
    name: DestinationOption = None,
    host: HostOption = None,
    port: PortOption = None,
    called_aet: CalledAetOption = None,
    calling_aet: CallingAetOption = None,
    use_tls: TlsOption = False,
    ca_file: CaFileOption = None,
    certificate_file: CertificateFileOption = None,
    key_file: KeyFileOption = None,
    paper: Annotated[
        PaperSize, Option("--paper", case_sensitive=False, help="The paper size of the PDF.")
    ] = PaperSize.A4,
    as_json: JsonOption = False,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Store a signed report and its key images in an archive. Repeating it adds no duplicates."""
    from wcirs_app.pages import render_pdf
    from wcirs_core.archive.destinations import Service
    from wcirs_core.archive.sending import IncompleteSendError, send_report
    from wcirs_core.library import Library
    from wcirs_core.reports.signing import select_report_read

    address = _parse_address(
        host, port, called_aet, calling_aet, use_tls, ca_file, certificate_file, key_file
    )
    with Library(library_directory, actor) as library:
        destination = _resolve_destination(library, name, address, Service.STORAGE)
        read = select_report_read(library, library.exam(exam_id), reader)
        if read is None:
            raise InvalidStateError(f"Exam {exam_id} has no signed report; a draft is not sent.")
        try:
            with open_progress_bar() as show_progress:
                result = send_report(
                    library,
                    read,
                    destination,
                    partial(render_pdf, paper=paper),
                    lambda completed, total: show_progress(completed, total, "Sending"),
                )
        except IncompleteSendError as error:
            if as_json:
                print_json(_serialise_result(error.result))
            raise
    if as_json:
        print_json(_serialise_result(result))
    else:
        print_line(f"Sent to {destination}, study {result.study_uid}. {result}")


@pacs_commands.command("worklist")
def search_worklist(
    patient_name: Annotated[str, Option("--name", help="The start of the patient's name.")] = "",
    patient_id: Annotated[str, Option("--id", help="The patient ID.")] = "",
    accession_number: Annotated[str, Option("--accession", help="The accession number.")] = "",
    modality: Annotated[str, Option("--modality", help="The modality, such as ES.")] = "",
    scheduled_date: Annotated[str, Option("--date", help="The scheduled date.")] = "",
    exam_id: Annotated[
        int | None, Option("--exam", help="Copy the only matching order to this exam.")
    ] = None,
    replace_patient: Annotated[
        bool, Option("--replace-patient", help="Copy it even if the exam is of another patient.")
    ] = False,
    name: DestinationOption = None,
    host: HostOption = None,
    port: PortOption = None,
    called_aet: CalledAetOption = None,
    calling_aet: CallingAetOption = None,
    use_tls: TlsOption = False,
    ca_file: CaFileOption = None,
    certificate_file: CertificateFileOption = None,
    key_file: KeyFileOption = None,
    as_json: JsonOption = False,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """List the orders in a modality worklist, or fill in an exam's patient from one."""
    from wcirs_core.archive.destinations import Service
    from wcirs_core.archive.orders import OrderQuery, apply_order, find_orders
    from wcirs_core.clinical.times import parse_date
    from wcirs_core.library import Library

    if exam_id is not None and not (patient_name + patient_id + accession_number).strip():
        raise BadParameter("it requires --accession, --id or --name", param_hint="--exam")
    query = OrderQuery(
        patient_name, patient_id, accession_number, modality, parse_date(scheduled_date)
    )
    address = _parse_address(
        host, port, called_aet, calling_aet, use_tls, ca_file, certificate_file, key_file
    )
    with Library(library_directory, actor) as library:
        exam = None if exam_id is None else library.exam(exam_id)
        orders = find_orders(_resolve_destination(library, name, address, Service.WORKLIST), query)
        _print_orders(orders, as_json)
        if exam is None:
            return
        if len(orders) != 1:
            raise InvalidInputError(
                f"Exam {exam.id} is unchanged: exactly 1 order must match; got {len(orders):,}."
            )
        apply_order(library, exam, orders[0], replace_patient)
    if not as_json:
        print_line(f"Copied the order to exam {exam.id}.")


@pacs_commands.command("echo")
def check_server(
    name: DestinationOption = None,
    host: HostOption = None,
    port: PortOption = None,
    called_aet: CalledAetOption = None,
    calling_aet: CallingAetOption = None,
    use_tls: TlsOption = False,
    ca_file: CaFileOption = None,
    certificate_file: CertificateFileOption = None,
    key_file: KeyFileOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Test the connection to a server. No patient data is sent."""
    from wcirs_core.archive.association import check_connection, require_service
    from wcirs_core.library import Library

    address = _parse_address(
        host, port, called_aet, calling_aet, use_tls, ca_file, certificate_file, key_file
    )
    with Library(library_directory) as library:
        destination = _resolve_destination(library, name, address, None)
    if address:
        services = check_connection(destination)
    else:
        require_service(destination)
        services = [destination.service]
    print_line(f"{destination} responded. Services: {', '.join(services) or 'none'}.")


@pacs_commands.command("add")
def add_destination(
    name: NameArgument,
    host: HostOption,
    port: PortOption,
    called_aet: CalledAetOption,
    calling_aet: CallingAetOption = None,
    use_tls: TlsOption = False,
    ca_file: CaFileOption = None,
    certificate_file: CertificateFileOption = None,
    key_file: KeyFileOption = None,
    is_worklist: Annotated[
        bool, Option("--worklist", help="The server is a modality worklist, not an archive.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace NAME if it exists.")] = False,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Save a destination. The server is not contacted."""
    from dataclasses import replace

    from wcirs_core.archive.destinations import Service, save_destination
    from wcirs_core.library import Library

    address = _parse_address(
        host, port, called_aet, calling_aet, use_tls, ca_file, certificate_file, key_file
    )
    assert address  # the three options are required
    destination = replace(address, service=Service.WORKLIST if is_worklist else Service.STORAGE)
    with Library(library_directory, actor) as library:
        save_destination(library, name, destination, overwrite)
    print_line(f"Saved {name}: {destination}.")


@pacs_commands.command("list")
def list_destinations(as_json: JsonOption = False, library_directory: LibraryOption = None) -> None:
    """List the saved destinations."""
    from pydantic_core import to_jsonable_python

    from wcirs_core.archive.destinations import load_destinations
    from wcirs_core.library import Library

    with Library(library_directory) as library:
        destinations = load_destinations(library).items()
    if as_json:
        print_json([{"name": name, **to_jsonable_python(server)} for name, server in destinations])
    else:
        print_table(
            ("Name", "Service", "Server", "Calling AE title"),
            ((name, server.service, server, server.calling_aet) for name, server in destinations),
        )


@pacs_commands.command("remove")
def remove_saved_destination(
    name: NameArgument, actor: ActorOption = None, library_directory: LibraryOption = None
) -> None:
    """Remove a saved destination."""
    from wcirs_core.archive.destinations import remove_destination
    from wcirs_core.library import Library

    with Library(library_directory, actor) as library:
        remove_destination(library, name)
    print_line(f"Removed {name}.")


def _parse_address(
    host: str | None,
    port: int | None,
    called_aet: str | None,
    calling_aet: str | None,
    use_tls: bool,
    *pem_files: Path | None,
) -> "Destination | None":
    """Return the destination that the server options describe, or None if none was given."""
    from wcirs_core.archive.destinations import DEFAULT_CALLING_AET, Destination, TlsSettings

    use_tls = use_tls or any(pem_files)
    if not use_tls and all(value is None for value in (host, port, called_aet, calling_aet)):
        return None
    if host is None or port is None or called_aet is None:
        raise BadParameter("A server requires all of --host, --port and --called-aet.")
    tls = TlsSettings(*(path and path.absolute() for path in pem_files)) if use_tls else None
    return Destination(host, port, called_aet, calling_aet or DEFAULT_CALLING_AET, tls)


def _resolve_destination(
    library: "Library", name: str | None, address: "Destination | None", service: "Service | None"
) -> "Destination":
    from wcirs_core.archive.destinations import select_destination

    if address and name is not None:
        raise BadParameter("it cannot be combined with --host", param_hint="--destination")
    return address or select_destination(library, name, service)


def _serialise_result(result: "SendResult") -> dict[str, object]:
    return {
        "complete": result.is_complete,
        "study_uid": result.study_uid,
        "objects": result.object_count,
        "stored": result.stored_uids,
        "warnings": result.warnings,
        "errors": result.errors,
    }


def _print_orders(orders: list["Order"], as_json: bool) -> None:
    from wcirs_core.archive.orders import ORDER_COLUMNS

    if as_json:
        print_json([dict(zip(ORDER_COLUMNS, order.list_values(), strict=True)) for order in orders])
    else:
        print_table(list(ORDER_COLUMNS.values()), (order.list_values() for order in orders))
