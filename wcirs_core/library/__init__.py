"""The library: one SQLite database, and one more SQLite file of images for each exam."""

from wcirs_core.domain.enums import Verdict
from wcirs_core.library.exams import Exam
from wcirs_core.library.findings import Decision, Finding
from wcirs_core.library.library import Library
from wcirs_core.library.reads import Read

__all__ = ["Decision", "Exam", "Finding", "Library", "Read", "Verdict"]
