"""The paper sizes of a report."""

from enum import StrEnum


class PaperSize(StrEnum):
    A4 = "a4"
    LETTER = "letter"
