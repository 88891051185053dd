"""Menus that apply, save and remove the unit's phrases and templates."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from wcirs_app.window import dialogs
from wcirs_app.window.list_menu import show_list_menu
from wcirs_core.clinical.term_kind import TermKind
from wcirs_core.clinical.vocabulary import Template
from wcirs_core.library import Library
from wcirs_core.library.vocabulary import load_vocabulary, update_vocabulary


def show_phrase_menu(
    anchor: QWidget,
    library: Library,
    kind: TermKind,
    typed_text: str,
    on_select: Callable[[str], object],
) -> None:
    """Show the list `kind` below `anchor`, with an action that adds `typed_text` to it."""

    def save_phrase() -> None:
        update_vocabulary(library, lambda stored: stored.add_term(kind, typed_text))

    def remove_phrase(phrase: str) -> None:
        update_vocabulary(library, lambda stored: stored.remove_term(kind, phrase))

    save_text = "&Save the selected or whole text to this list"
    phrases = load_vocabulary(library).get_terms(kind)
    show_list_menu(anchor, phrases, on_select, (save_text, save_phrase), (phrases, remove_phrase))


def show_template_menu(
    anchor: QWidget,
    library: Library,
    typed_template: Template,
    on_select: Callable[[Template], object],
) -> None:
    """Show the templates below `anchor`, with an action that saves `typed_template`."""

    def save_template(name: str) -> None:
        update_vocabulary(library, lambda stored: stored.add_template(name, typed_template))

    def remove_template(name: str) -> None:
        update_vocabulary(library, lambda stored: stored.remove_template(name))

    prompt = (
        "The template's name. It replaces any template of that name. Every reader can use it, "
        "so the indication, conclusion and recommendation must not identify a patient."
    )
    ask_name = partial(dialogs.ask_text, anchor.window(), "Save a template", prompt, save_template)
    templates = load_vocabulary(library).templates
    show_list_menu(
        anchor,
        templates,
        lambda name: on_select(templates[name]),
        ("&Save these texts as a template…", ask_name),
        (templates, remove_template),
    )
