"""Commands that edit the unit's labels, lists, saved phrases and templates."""

from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from wcirs_app.cli.console import print_json, print_line
from wcirs_app.cli.options import JsonOption, LibraryOption
from wcirs_core.clinical.term_kind import TermKind

commands = Typer()


@commands.command("terms")
def edit_terms(
    kind: Annotated[TermKind, Argument(metavar="|".join(TermKind), case_sensitive=False)],
    added_terms: Annotated[list[str] | None, Option("--add", help="Repeatable.")] = None,
    removed_terms: Annotated[list[str] | None, Option("--remove", help="Repeatable.")] = None,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Edit and print the unit's own labels, or the saved phrases of a report field."""
    from wcirs_core.clinical.vocabulary import Vocabulary
    from wcirs_core.library import Library
    from wcirs_core.library.vocabulary import update_vocabulary

    def apply_options(vocabulary: Vocabulary) -> Vocabulary:
        for term in removed_terms or ():
            vocabulary = vocabulary.remove_term(kind, term)
        for term in added_terms or ():
            vocabulary = vocabulary.add_term(kind, term)
        return vocabulary

    with Library(library_directory) as library:
        terms = update_vocabulary(library, apply_options).get_terms(kind)
    if as_json:
        print_json(terms)
    else:
        for term in terms:
            print_line(term)


@commands.command("template")
def edit_template(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None,
    indication: Annotated[str, Option("--indication")] = "",
    conclusion: Annotated[str, Option("--conclusion")] = "",
    recommendation: Annotated[str, Option("--recommendation")] = "",
    is_removal: Annotated[bool, Option("--remove", help="Remove the template.")] = False,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Save or remove the report template NAME, and print all templates."""
    from wcirs_core.clinical.vocabulary import Template, Vocabulary
    from wcirs_core.library import Library
    from wcirs_core.library.vocabulary import update_vocabulary

    template = Template(indication=indication, conclusion=conclusion, recommendation=recommendation)
    if name is None and (is_removal or template != Template()):
        raise BadParameter("these options need a template's name", param_hint="NAME")

    def apply_options(vocabulary: Vocabulary) -> Vocabulary:
        if name is None:
            return vocabulary
        if is_removal:
            return vocabulary.remove_template(name)
        return vocabulary.add_template(name, template)

    with Library(library_directory) as library:
        templates = update_vocabulary(library, apply_options).model_dump()["templates"]
    if as_json:
        print_json(templates)
        return
    for template_name, fields in templates.items():
        print_line(template_name)
        for field, text in fields.items():
            print_line(f"  {field}: {text}")
