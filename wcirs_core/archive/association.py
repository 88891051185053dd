"""Open DICOM associations, and describe their failures and statuses."""

import logging
import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from pydicom import Dataset, uid
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import A_ASSOCIATE

from wcirs_core.archive.destinations import Destination, Service, TlsSettings
from wcirs_core.errors import InvalidInputError, WcirsError

CONNECTION_TIMEOUT_SECONDS = 10
RESPONSE_TIMEOUT_SECONDS = 30

VERIFICATION_CLASS = uid.UID("1.2.840.10008.1.1")
WORKLIST_CLASS = uid.UID("1.2.840.10008.5.1.4.31")
SERVICE_CLASSES = {
    Service.STORAGE: (uid.EncapsulatedPDFStorage, uid.SecondaryCaptureImageStorage),
    Service.WORKLIST: (WORKLIST_CLASS,),
}

_TRANSFER_SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
_ACCEPTED_RESULT = 0
_SOCKET_ERROR_PREFIX = "TCP Initialisation Error: "

# pynetdicom would log the patients of a query, if the calling program has enabled logging.
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False


class ArchiveError(WcirsError):
    """A DICOM server is unreachable, or has refused or failed a request."""


class _SocketErrorHandler(logging.Handler):
    """Collects the cause of each thread's failed connection, which pynetdicom only logs."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.causes_by_thread: dict[int | None, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()).startswith(_SOCKET_ERROR_PREFIX):
            self.causes_by_thread[record.thread] = message.removeprefix(_SOCKET_ERROR_PREFIX)


@contextmanager
def open_association(
    destination: Destination, sop_classes: Sequence[uid.UID]
) -> Iterator[Association]:
    """Yield an association in which `destination` has accepted at least one of `sop_classes`."""
    entity = AE(destination.calling_aet)
    entity.connection_timeout = CONNECTION_TIMEOUT_SECONDS
    entity.acse_timeout = entity.dimse_timeout = RESPONSE_TIMEOUT_SECONDS
    for sop_class in sop_classes:
        entity.add_requested_context(sop_class, _TRANSFER_SYNTAXES)
    association = _request_association(entity, destination)
    try:
        yield association
    except BaseException:
        association.abort()
        raise
    association.release()


def check_connection(destination: Destination) -> list[Service]:
    """Send a C-ECHO to `destination`, and return the services that it offers to this program."""
    sop_classes = [sop_class for classes in SERVICE_CLASSES.values() for sop_class in classes]
    with open_association(destination, [VERIFICATION_CLASS, *sop_classes]) as association:
        require_sop_class(association, destination, VERIFICATION_CLASS)
        status = association.send_c_echo()
        if status.get("Status") != 0:
            raise ArchiveError(f"{destination} failed the test: {format_status(status, {})}.")
        return [
            service
            for service, classes in SERVICE_CLASSES.items()
            if all(is_sop_class_accepted(association, sop_class) for sop_class in classes)
        ]


def require_service(destination: Destination) -> None:
    """Test the connection, and raise ArchiveError unless it offers `destination.service`."""
    if destination.service not in check_connection(destination):
        names = " and ".join(sop_class.name for sop_class in SERVICE_CLASSES[destination.service])
        raise ArchiveError(f"{destination} responded, but it must also accept {names}.")


def is_sop_class_accepted(association: Association, sop_class: uid.UID) -> bool:
    return any(context.abstract_syntax == sop_class for context in association.accepted_contexts)


def require_sop_class(
    association: Association, destination: Destination, sop_class: uid.UID
) -> None:
    if not is_sop_class_accepted(association, sop_class):
        raise ArchiveError(f"{destination} does not accept {sop_class.name}.")


def format_status(status: Dataset, meanings: Mapping[int, tuple[str, str]]) -> str:
    """Describe a DIMSE response. `meanings` is pynetdicom's status table of the service class."""
    if "Status" not in status:
        return "the connection was lost or timed out"
    _, meaning = meanings.get(status.Status, ("", ""))
    details = "; ".join(filter(None, (meaning, str(status.get("ErrorComment") or ""))))
    return f"status 0x{status.Status:04X}" + (f" ({details})" if details else "")


def _request_association(entity: AE, destination: Destination) -> Association:
    tls = destination.tls
    tls_arguments = (_create_tls_context(tls), destination.host) if tls else None
    logger, handler = logging.getLogger("pynetdicom.transport"), _SocketErrorHandler()
    logger.addHandler(handler)
    try:
        association = entity.associate(
            destination.host,
            destination.port,
            ae_title=destination.called_aet,
            tls_args=tls_arguments,
            evt_handlers=[(evt.EVT_CONN_OPEN, _configure_socket)],
        )
    except OSError as error:
        raise ArchiveError(f"{destination} cannot be reached: {error.strerror}.") from None
    finally:
        logger.removeHandler(handler)
    if association.is_established:
        return association
    if cause := handler.causes_by_thread.get(association.dul.ident):
        raise ArchiveError(f"The connection to {destination} failed: {cause}.")
    # pynetdicom leaves a rejection in its queue if that arrives before it checks the connection.
    response = association.acceptor.primitive or association.dul.receive_pdu()
    if isinstance(response, A_ASSOCIATE) and response.result != _ACCEPTED_RESULT:
        raise ArchiveError(f"{destination} rejected the association: {response.reason_str}.")
    if contexts := association.rejected_contexts:
        names = " or ".join(uid.UID(context.abstract_syntax or "").name for context in contexts)
        raise ArchiveError(f"{destination} does not accept {names}.")
    raise ArchiveError(
        f"{destination} closed the connection or did not respond; check the port and TLS settings."
    )


def _configure_socket(event: evt.Event) -> None:
    """Set a timeout, without which a server that stops reading would block a send forever."""
    if (transport := event.assoc.dul.socket) and transport.socket:
        transport.socket.settimeout(RESPONSE_TIMEOUT_SECONDS)
        transport.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)


def _create_tls_context(settings: TlsSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise InvalidInputError(
            f"The CA file {settings.ca_file} cannot be used: {error.strerror}."
        ) from None
    try:
        if settings.certificate_file:
            # Without a password, OpenSSL would prompt on the terminal for an encrypted key.
            context.load_cert_chain(settings.certificate_file, settings.key_file, password="")
    except OSError as error:
        raise InvalidInputError(
            f"The certificate {settings.certificate_file} and its unencrypted key cannot be used: "
            f"{error.strerror}."
        ) from None
    return context
