"""The fields that a reader enters for a report: the exam's referral and the read's assessment."""

from typing import Any

from wcirs_core.clinical.assessment import Assessment
from wcirs_core.errors import require_text
from wcirs_core.library.library import Library
from wcirs_core.library.reads import Read
from wcirs_core.library.referrals import Referral, load_read_referral


def load_report_fields(read: Read) -> dict[str, Any]:
    """Return the value of each field of `Referral` and `Assessment`, by name."""
    return vars(read.get_entry(Assessment)) | vars(load_read_referral(read))


def update_report_fields(library: Library, read: Read, **changes: Any) -> None:
    """Change only the named fields, in one transaction."""
    for value in changes.values():
        if isinstance(value, str):
            require_text(value)
    referral_changes = {name: changes.pop(name) for name in vars(Referral()) if name in changes}
    with library.open_transaction():
        if changes:
            read.update_entry(Assessment, **changes)
        if referral_changes:
            library.update_referral(read.load_exam(), **referral_changes)
