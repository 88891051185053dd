import pytest
from hypothesis import given
from hypothesis import strategies as st

from wcirs_core.clinical.term_kind import TermKind
from wcirs_core.clinical.vocabulary import Vocabulary, append_phrase
from wcirs_core.errors import InvalidInputError


@pytest.mark.parametrize("name", ["Tumor", "ULCERS", " ", "x" * 41])
def test_vocabulary_rejects_builtin_blank_or_long_label(name):
    with pytest.raises(InvalidInputError):
        Vocabulary().add_term(TermKind.LABEL, name)


def test_vocabulary_ignores_duplicate_in_other_letter_case():
    vocabulary = Vocabulary().add_term(TermKind.LABEL, "Suture line")
    assert vocabulary.add_term(TermKind.LABEL, "suture  LINE") == vocabulary


def test_vocabulary_keeps_emptied_default_list_empty():
    vocabulary = Vocabulary()
    for device in vocabulary.get_terms(TermKind.DEVICE):
        vocabulary = vocabulary.remove_term(TermKind.DEVICE, device)
    stored = Vocabulary.model_validate_json(vocabulary.model_dump_json())
    assert stored.get_terms(TermKind.DEVICE) == ()


@given(st.text("ab; \n"), st.text("ab; \n"), st.sampled_from(TermKind))
def test_append_phrase_keeps_text_and_is_idempotent(text, phrase, kind):
    result = append_phrase(text, phrase, kind)
    assert result.startswith(text.rstrip())
    assert phrase.strip() in result
    assert append_phrase(result, phrase, kind) == result
