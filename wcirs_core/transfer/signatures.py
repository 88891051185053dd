"""Track which signed reports still describe their reads, before and after a merge."""

from typing import NamedTuple

from wcirs_core.library import Exam, Library
from wcirs_core.reports.amendments import is_report_current
from wcirs_core.reports.content import Signature
from wcirs_core.reports.inputs import load_report_inputs
from wcirs_core.reports.signing import load_signed_report


class SignatureStates(NamedTuple):
    """The signatures of one exam in one library."""

    current: list[Signature]
    outdated: list[Signature]
    """Those of versions that were amended, or whose read or exam has changed since."""

    def list_lost(self, merged: "SignatureStates", other: "SignatureStates") -> list[Signature]:
        """Return the signatures that only the merge with `other` has made outdated."""
        return [
            signature
            for signature in self.current
            if signature not in merged.current and signature not in other.outdated
        ]


def load_signature_states(library: Library, exam: Exam) -> SignatureStates:
    states = SignatureStates([], [])
    for read in library.list_all_reads(exam):
        inputs = load_report_inputs(library, exam, read)
        version_count = len(read.list_signed_reports())
        for version in range(1, version_count + 1):
            report = load_signed_report(read, version)
            is_current = version == version_count and is_report_current(report, inputs)
            if report.signature:
                (states.current if is_current else states.outdated).append(report.signature)
    return states
