"""Lesion labels and their synonyms. Labels are stored by name, never by index."""

from enum import StrEnum

MODEL_LABELS = (
    "angiodysplasia",
    "erosion",
    "stenosis",
    "lymphangiectasia",
    "lymph follicle",
    "SMT",
    "polyp-like",
    "bleeding",
    "diverticulum",
    "erythema",
    "foreign body",
    "vein",
)
"""SEE-AI's twelve classes, in its order."""

READER_LABELS = (
    *("bleeding", "mass or tumour", "ulcer", "stenosis", "varices", "angiodysplasia", "SMT"),
    *("polyp-like", "erosion", "aphtha", "villous atrophy", "diverticulum", "foreign body"),
    *("erythema", "oedema", "lymphangiectasia", "lymph follicle", "vein", "other"),
)
"""The built-in labels, in descending order of urgency. A unit can add others to its vocabulary."""

DATASET_LABELS = (*MODEL_LABELS, "ulcer", "oedema", "other")
"""The classes of an exported data set. Their order is fixed, so indices match between sites."""

MAX_SIZE_MM = 200


class Morphology(StrEnum):
    """The form of a lesion. Sessile and pedunculated are kinds of protruding lesion."""

    FLAT = "flat"
    PROTRUDING = "protruding"
    SESSILE = "sessile"
    PEDUNCULATED = "pedunculated"
    EXCAVATED = "excavated"


class Saurin(StrEnum):
    """The Saurin grade of a lesion's bleeding potential."""

    P0 = "P0"
    P1 = "P1"
    P2 = "P2"

    @property
    def description(self) -> str:
        return {"P0": "no", "P1": "uncertain", "P2": "high"}[self] + " bleeding potential"


_SYNONYMS = {
    "aphtha": ("aphthae", "aphthous ulcer"),
    "angiodysplasia": ("angiectasia", "angioectasia", "vascular lesion", "AVM"),
    "bleeding": (
        *("bleed", "active bleeding", "blood", "fresh blood", "blood fresh"),
        *("hematin", "blood hematin"),
    ),
    "diverticulum": ("diverticula",),
    "erythema": ("erythematous", "redness", "red spot"),
    "foreign body": ("foreign bodies",),
    "lymph follicle": ("lymphoid follicle",),
    "mass or tumour": ("mass", "tumour", "tumor", "mass or tumor"),
    "oedema": ("edema",),
    "other": ("lesion", "abnormal", "abnormality", "anomaly"),
    "polyp-like": ("polyp", "polypoid", "polyp-like lesion"),
    "SMT": ("submucosal tumor", "submucosal tumour"),
    "stenosis": ("stricture",),
    "ulcer": ("ulceration",),
    "varices": ("varix",),
}
_NORMAL_CLASSES = ("none", "normal", "normal mucosa", "normal clean mucosa", "background")
_NON_DIAGNOSTIC_CLASSES = (
    *("pylorus", "ileocecal valve", "ileocaecal valve", "ampulla of Vater"),
    *("reduced mucosal view", "bubble"),
)


def normalise_name(name: str) -> str:
    """Return `name` in case-folded form, without spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def _compute_lookup_key(name: str) -> str:
    return normalise_name(name).removesuffix("s")


_LABELS_BY_KEY = {
    _compute_lookup_key(name): label
    for label in READER_LABELS
    for name in (label, *_SYNONYMS.get(label, ()))
}
_NORMAL_KEYS = set(map(_compute_lookup_key, _NORMAL_CLASSES))
_NON_DIAGNOSTIC_KEYS = set(map(_compute_lookup_key, _NON_DIAGNOSTIC_CLASSES))


def find_reader_label(name: str) -> str | None:
    """Return the reader label for a data set's or external model's class `name`, or None."""
    return _LABELS_BY_KEY.get(_compute_lookup_key(name))


def is_normal_class(name: str) -> bool:
    """Return whether the class `name` denotes normal mucosa."""
    return _compute_lookup_key(name) in _NORMAL_KEYS


def is_non_diagnostic_class(name: str) -> bool:
    """Return whether the class `name` denotes neither a lesion nor normal mucosa."""
    return _compute_lookup_key(name) in _NON_DIAGNOSTIC_KEYS


def get_dataset_label(label: str) -> str:
    """Return the member of `DATASET_LABELS` that covers `label`, which may be free text."""
    if label == "aphtha":
        return "erosion"
    return label if label in DATASET_LABELS else "other"


def parse_dataset_label(name: str) -> str:
    """Return the model label for the class `name`, or "oedema" or "other", which have none.

    Raises ValueError if `name` is not a known lesion.
    """
    if (label := find_reader_label(name)) is None:
        raise ValueError(f"'{name.strip()}' is not a known kind of lesion")
    return "erosion" if label == "ulcer" else get_dataset_label(label)  # SEE-AI has no ulcer class


def parse_model_label(name: str) -> str:
    """Return the member of `MODEL_LABELS` for the class `name`, or raise ValueError."""
    if (label := parse_dataset_label(name)) not in MODEL_LABELS:
        raise ValueError(f"'{name.strip()}' is not a class that a model can learn")
    return label


def get_urgency_rank(label: str) -> int:
    """Return the index of `label` in triage order: 0 is most urgent, unknown labels are last."""
    return READER_LABELS.index(label) if label in READER_LABELS else len(READER_LABELS)
