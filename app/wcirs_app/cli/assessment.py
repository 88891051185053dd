"""Commands that enter a report's fields, describe findings and add bookmarks."""

from dataclasses import asdict, replace
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, BadParameter, Option, Typer

from wcirs_app.cli.console import print_json, print_line
from wcirs_app.cli.options import ExamIdArgument, JsonOption, LibraryOption
from wcirs_core.clinical.assessment import Cleanliness
from wcirs_core.clinical.lesions import Morphology, Saurin
from wcirs_core.clinical.scores import Cecdai, Lewis, parse_cecdai, parse_lewis
from wcirs_core.errors import require_text

commands = Typer()

RequiredReaderOption = Annotated[str, Option("--reader", help="The reader whose read is changed.")]


@commands.command("assess")
def assess_exam(
    exam_id: ExamIdArgument,
    reader: RequiredReaderOption,
    indication: Annotated[str | None, Option("--indication", help="Shared by all readers.")] = None,
    referrer: Annotated[str | None, Option("--referrer", help="Shared by all readers.")] = None,
    device: Annotated[
        str | None, Option("--device", help="The capsule's model. Shared by all readers.")
    ] = None,
    cleanliness: Annotated[
        str | None, Option("--cleanliness", metavar="|".join(Cleanliness))
    ] = None,
    adequate: Annotated[
        bool | None,
        Option("--adequate/--not-adequate", help="Whether the preparation was adequate."),
    ] = None,
    complications: Annotated[str | None, Option("--complications")] = None,
    conclusion: Annotated[str | None, Option("--conclusion")] = None,
    recommendation: Annotated[str | None, Option("--recommendation")] = None,
    lewis: Annotated[
        str | None,
        Option(
            "--lewis",
            help="Points of the villi and ulcers of each tertile, then of the stenosis, "
            "such as '0,3x5x9,0,0,1x8x14,0,0'.",
        ),
    ] = None,
    cecdai: Annotated[
        str | None,
        Option("--cecdai", help="AxB+C for the proximal and distal half, such as '3x2+0,4x3+1'."),
    ] = None,
    template_name: Annotated[
        str | None, Option("--template", help="Append the texts of this template.")
    ] = None,
    has_summary: Annotated[
        bool, Option("--summary", help="Append the confirmed findings to the conclusion.")
    ] = False,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Set the given fields of a reader's report, and print all. An empty value clears a field."""
    from wcirs_core.clinical.landmarks import Landmarks
    from wcirs_core.clinical.term_kind import TermKind
    from wcirs_core.clinical.vocabulary import append_phrase
    from wcirs_core.library import Library
    from wcirs_core.library.report_fields import load_report_fields, update_report_fields
    from wcirs_core.library.vocabulary import load_vocabulary
    from wcirs_core.reports.findings_summary import summarise_findings

    options = {
        "indication": indication,
        "referrer": referrer,
        "device": device,
        "adequate": adequate,
        "complications": complications,
        "conclusion": conclusion,
        "recommendation": recommendation,
    }
    changes: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if cleanliness is not None:
        changes["cleanliness"] = _parse_choice(Cleanliness, cleanliness, "--cleanliness")
    if lewis is not None:
        changes["lewis"] = parse_lewis(lewis) if lewis else None
    if cecdai is not None:
        changes["cecdai"] = parse_cecdai(cecdai) if cecdai else None
    with Library(library_directory, reader) as library, library.open_transaction():
        exam = library.exam(exam_id)
        read = library.read(exam, reader)
        if template_name is not None:
            template = load_vocabulary(library).get_template(template_name)
            changes |= template.merge_fields(load_report_fields(read) | changes)
        if has_summary:
            landmarks = read.get_entry(Landmarks)
            summary = summarise_findings(read.findings(), landmarks, library.clock(exam))
            text = (load_report_fields(read) | changes)["conclusion"]
            changes["conclusion"] = append_phrase(text, summary, TermKind.CONCLUSION)
        update_report_fields(library, read, **changes)
        fields = load_report_fields(read)
    _print_fields(fields, as_json)


@commands.command("describe")
def describe_finding(
    exam_id: ExamIdArgument,
    finding_id: Annotated[int, Argument(metavar="FINDING", help="An ID from `wcirs show`.")],
    reader: RequiredReaderOption,
    label: Annotated[str | None, Option("--label", help="A built-in or unit's label.")] = None,
    size_mm: Annotated[
        int | None, Option("--size", metavar="MM", help="The estimated size; 0 clears it.")
    ] = None,
    morphology: Annotated[str | None, Option("--morphology", metavar="|".join(Morphology))] = None,
    saurin: Annotated[str | None, Option("--saurin", metavar="|".join(Saurin))] = None,
    comment: Annotated[str | None, Option("--comment")] = None,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Describe a finding without changing its verdict. An empty value clears a field."""
    from wcirs_core.library import Library
    from wcirs_core.library.vocabulary import load_vocabulary

    changes: dict[str, Any] = {}
    if size_mm is not None:
        changes["size_mm"] = size_mm or None
    if morphology is not None:
        changes["morphology"] = _parse_choice(Morphology, morphology, "--morphology")
    if saurin is not None:
        changes["saurin"] = _parse_choice(Saurin, saurin, "--saurin")
    if comment is not None:
        changes["comment"] = require_text(comment).strip()
    with Library(library_directory, reader) as library, library.open_transaction():
        read = library.read(library.exam(exam_id), reader)
        finding = read.get_finding(finding_id)
        if label is not None:
            label = load_vocabulary(library).parse_label(label)
            changes["lesion"] = replace(finding.lesion, label=label)
        revised = finding.revise_decision(**changes)
        if revised != finding:
            read.save_findings([revised])
    fields = {"label": revised.lesion.label, **vars(revised.decision), "verdict": revised.verdict}
    del fields["lesion"]
    _print_fields(fields, as_json)


@commands.command("bookmark")
def edit_bookmark(
    exam_id: ExamIdArgument,
    reader: RequiredReaderOption,
    image_number: Annotated[
        int | None, Argument(metavar="[IMAGE]", help="The image's number, from 1.")
    ] = None,
    caption: Annotated[
        str | None, Argument(metavar="[CAPTION]", help="An empty one removes the bookmark.")
    ] = None,
    is_in_report: Annotated[bool, Option("--in-report/--not-in-report")] = True,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Bookmark an image that shows no lesion, and list the reader's bookmarks."""
    from wcirs_core.clinical.bookmarks import Bookmark, Bookmarks
    from wcirs_core.library import Library

    if image_number is not None and caption is None:
        raise BadParameter("an image needs a caption", param_hint="CAPTION")
    with Library(library_directory, reader) as library, library.open_transaction():
        read = library.read(library.exam(exam_id), reader)
        bookmarks = read.get_entry(Bookmarks)
        if image_number is not None:
            bookmarks = (
                bookmarks.add_bookmark(Bookmark(image_number - 1, caption, is_in_report))
                if caption
                else bookmarks.remove_bookmark(image_number - 1)
            )
            read.save_entry(bookmarks)
    if as_json:
        keys = "image", "caption", "in_report"
        print_json([dict(zip(keys, bookmark, strict=True)) for bookmark in bookmarks.items])
    else:
        for bookmark in bookmarks.items:
            print_line(str(bookmark))


def _parse_choice(choices: type[StrEnum], text: str, option: str) -> StrEnum | None:
    """Return the member that `text` names in any letter case, or None if `text` is empty."""
    members = {"": None} | {choice.casefold(): choice for choice in choices}
    if (key := text.strip().casefold()) not in members:
        raise BadParameter(f"'{text}' is not one of {', '.join(choices)}", param_hint=option)
    return members[key]


def _print_fields(fields: dict[str, Any], as_json: bool) -> None:
    scores = {name: value for name, value in fields.items() if isinstance(value, Lewis | Cecdai)}
    if as_json:
        print_json(
            fields
            | {name: asdict(score) | {"score": score.score} for name, score in scores.items()}
        )
        return
    texts = fields | {name: score.format_calculation()[-1] for name, score in scores.items()}
    for name, text in texts.items():
        print_line(f"{name}: {'' if text is None else text}")
