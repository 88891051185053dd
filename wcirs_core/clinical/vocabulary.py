"""A unit's vocabulary: its own labels, its lists and saved phrases, and its report templates."""

from collections.abc import Iterable

from pydantic import BaseModel

from wcirs_core.clinical.lesions import READER_LABELS, find_reader_label
from wcirs_core.clinical.term_kind import TermKind
from wcirs_core.errors import InvalidInputError, NotFoundError, require_text

MAX_TERM_COUNT = 200
_MAX_NAME_LENGTH = 40
_MAX_PHRASE_LENGTH = 2000


_DEFAULT_TERMS = {
    TermKind.INDICATION: (
        "Iron-deficiency anaemia",
        "Suspected small-bowel bleeding, overt",
        "Suspected small-bowel bleeding, occult",
        "Suspected Crohn's disease",
        "Assessment of known Crohn's disease",
        "Coeliac disease with persisting symptoms",
        "Suspected small-bowel tumour",
        "Surveillance of a polyposis syndrome",
    ),
    TermKind.DEVICE: (
        *("PillCam SB3", "PillCam Crohn's", "EndoCapsule", "MiroCam"),
        *("CapsoCam Plus", "NaviCam SB", "OMOM HD"),
    ),
    TermKind.RECOMMENDATION: (
        "Device-assisted enteroscopy by the oral route.",
        "Device-assisted enteroscopy by the anal route.",
        "Cross-sectional imaging of the small bowel.",
        "Abdominal radiograph if the capsule is not seen to pass.",
        "Repeat capsule endoscopy after bowel preparation.",
    ),
}


class Template(BaseModel, frozen=True):
    """The initial text of three report fields."""

    indication: str = ""
    conclusion: str = ""
    recommendation: str = ""

    def merge_fields(self, fields: dict[str, str]) -> dict[str, str]:
        """Return the changes that apply the template to `fields` without losing their text."""
        return {
            name: append_phrase(fields[name], text, TermKind(name))
            for name, text in self.model_dump().items()
            if text
        }


class Vocabulary(BaseModel, frozen=True):
    """Methods return a changed copy. `terms` has only the lists that the unit has edited."""

    terms: dict[TermKind, tuple[str, ...]] = {}
    templates: dict[str, Template] = {}

    @property
    def labels(self) -> tuple[str, ...]:
        """The built-in labels, followed by the unit's own."""
        return READER_LABELS + self.get_terms(TermKind.LABEL)

    def get_terms(self, kind: TermKind) -> tuple[str, ...]:
        return self.terms.get(kind, _DEFAULT_TERMS.get(kind, ()))

    def parse_label(self, name: str) -> str:
        """Return the built-in or unit's label that `name` spells, or raise NotFoundError."""
        if label := find_reader_label(name) or _find_spelling(name, self.labels):
            return label
        raise NotFoundError(f"'{name}' is not a label; expected one of {', '.join(self.labels)}.")

    def add_term(self, kind: TermKind, text: str) -> "Vocabulary":
        """Append `text` to a list, unless the list has it in any letter case."""
        if kind is TermKind.LABEL:
            text = _validate_text(" ".join(text.split()), "label", _MAX_NAME_LENGTH)
            if label := find_reader_label(text):
                raise InvalidInputError(f"'{text}' is the built-in label '{label}'; use that.")
        else:
            text = _validate_text(text.strip(), kind, _MAX_PHRASE_LENGTH)
        terms = self.get_terms(kind)
        if _find_spelling(text, terms):
            return self
        if len(terms) >= MAX_TERM_COUNT:
            raise InvalidInputError(f"The {kind} list can have at most {MAX_TERM_COUNT} entries.")
        return self._replace_terms(kind, (*terms, text))

    def remove_term(self, kind: TermKind, text: str) -> "Vocabulary":
        """Remove `text` from a list. Findings and reports that use it are unchanged."""
        terms = self.get_terms(kind)
        if (spelling := _find_spelling(text, terms)) is None:
            raise NotFoundError(f"The {kind} list has no entry '{text}'.")
        return self._replace_terms(kind, tuple(term for term in terms if term != spelling))

    def get_template(self, name: str) -> Template:
        return self.templates[self._resolve_template_name(name)]

    def add_template(self, name: str, template: Template) -> "Vocabulary":
        """Add `template`, which replaces any other called `name`."""
        name = _validate_text(" ".join(name.split()), "template's name", _MAX_NAME_LENGTH)
        if not require_text("".join(template.model_dump().values())).strip():
            raise InvalidInputError("A template needs an indication, conclusion or recommendation.")
        name = _find_spelling(name, self.templates) or name
        return self.model_copy(update={"templates": self.templates | {name: template}})

    def remove_template(self, name: str) -> "Vocabulary":
        templates = dict(self.templates)
        del templates[self._resolve_template_name(name)]
        return self.model_copy(update={"templates": templates})

    def _resolve_template_name(self, name: str) -> str:
        if (spelling := _find_spelling(name, self.templates)) is None:
            raise NotFoundError(
                f"There is no template '{name}'; the templates are {list(self.templates)}."
            )
        return spelling

    def _replace_terms(self, kind: TermKind, terms: tuple[str, ...]) -> "Vocabulary":
        return self.model_copy(update={"terms": self.terms | {kind: terms}})


def append_phrase(text: str, phrase: str, kind: TermKind) -> str:
    """Return `text`, the value of the field `kind`, followed by `phrase` unless it has it."""
    separator = "; " if kind is TermKind.INDICATION else "\n"
    phrase = phrase.strip()
    if not phrase or f"{separator}{phrase}{separator}" in f"{separator}{text.strip()}{separator}":
        return text
    return separator.join(filter(None, (text.rstrip(), phrase)))


def _find_spelling(text: str, terms: Iterable[str]) -> str | None:
    """Return the member of `terms` that equals `text`, ignoring letter case and white space."""
    words = text.casefold().split()
    return next((term for term in terms if term.casefold().split() == words), None)


def _validate_text(text: str, noun: str, max_length: int) -> str:
    if not 0 < len(require_text(text)) <= max_length:
        raise InvalidInputError(
            f"The {noun} must have 1 to {max_length:,} characters; got {len(text):,}."
        )
    return text
