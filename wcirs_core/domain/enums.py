"""Enumerations that several packages share. Their values are stored."""

from enum import StrEnum


class Verdict(StrEnum):
    CONFIRMED = "confirmed"
    REJECTED = "rejected"
    UNSURE = "unsure"
    CLEARED = "cleared"


class Arm(StrEnum):
    UNAIDED = "unaided"
    """The reader sees nothing that came from the model."""
    AIDED = "aided"


class Urgency(StrEnum):
    ROUTINE = "routine"
    URGENT = "urgent"


class SecondStageState(StrEnum):
    """The state of a scan whose model has a second stage."""

    PENDING = "pending"
    LEFT_OUT = "left out"
    FINISHED = "finished"


class Split(StrEnum):
    """A partition of a labelled data set."""

    TRAIN = "train"
    VAL = "val"
    TEST = "test"


class Origin(StrEnum):
    """The creator of a finding or a box."""

    MODEL = "model"
    READER = "reader"
