"""The lists of a unit's vocabulary. The command line imports this module without pydantic."""

from enum import StrEnum


class TermKind(StrEnum):
    """All but `LABEL` are named after the report field that they fill."""

    LABEL = "label"
    INDICATION = "indication"
    DEVICE = "device"
    CONCLUSION = "conclusion"
    RECOMMENDATION = "recommendation"
