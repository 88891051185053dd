"""Commands for a study's coordinator."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, BadParameter, Option, Typer

from wcirs_app.cli.console import open_progress_bar, print_json, print_line, print_table
from wcirs_app.cli.options import (
    ActorOption,
    JsonOption,
    LibraryOption,
    OverwriteOption,
    SkipConfirmationOption,
)
from wcirs_core.domain.model_card import SensitivityLevel
from wcirs_core.errors import InvalidInputError
from wcirs_core.formatting import format_count, format_image_range
from wcirs_core.reports.export_format import ExportFormat
from wcirs_core.study.plan import Assumptions, Plan, StudyDesign

if TYPE_CHECKING:
    from wcirs_core.study.studies import Study

study_commands = Typer(help="Coordinate a reader study.", no_args_is_help=True)
commands = Typer()
commands.add_typer(study_commands, name="study")
StudyIdArgument = Annotated[
    int, Argument(metavar="STUDY", help="The study's ID, from `wcirs study list`.")
]
MarginOption = Annotated[
    float | None,
    Option("--margin", help="The non-inferiority margin of sensitivity, in percentage points."),
]


@contextmanager
def _open_study(
    library_directory: Path | None, study_id: int, actor: str | None = None
) -> Iterator["Study"]:
    from wcirs_core.library import Library
    from wcirs_core.study.studies import Study

    with Library(library_directory, actor) as library:
        yield Study(library, study_id)


@study_commands.command("create")
def create_reader_study(
    name: str,
    readers: Annotated[list[str], Option("--reader", help="A reader's name. Repeatable.")],
    exam_ids: Annotated[
        list[int] | None,
        Argument(metavar="[EXAM...]", help="The IDs of the exams to use as cases."),
    ] = None,
    case_list_path: Annotated[
        Path | None, Option("--cases", help="A CSV of the cases, with any images to exclude.")
    ] = None,
    design: Annotated[
        StudyDesign, Option("--design", case_sensitive=False, help="See docs/studies.md.")
    ] = Plan.design,
    washout_days: Annotated[
        int, Option("--washout", help="Days between a reader's arms.")
    ] = Plan.washout_days,
    seed: Annotated[
        int, Option("--seed", help="The random seed for the order of cases and arms.")
    ] = Plan.seed,
    sensitivity_level: Annotated[
        SensitivityLevel,
        Option("--amount", case_sensitive=False, help="How many findings the model proposes."),
    ] = Plan.amount,
    tolerance: Annotated[
        int,
        Option("--tolerance", help="The maximum gap, in images, between findings of one lesion."),
    ] = Plan.tolerance,
    margin: MarginOption = None,
    actor: ActorOption = None,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """Create a study with a fixed protocol, from exams that one model has scanned."""
    from wcirs_app.cli.study_documents import print_study
    from wcirs_core.library import Library
    from wcirs_core.study.case_list import Choice, read_case_list
    from wcirs_core.study.creating import create_study

    if bool(exam_ids) == bool(case_list_path):
        raise BadParameter("specify exactly one of EXAM... and --cases", param_hint="--cases")
    plan = Plan(
        name, tuple(readers), design, washout_days, seed, sensitivity_level, tolerance, margin
    )
    with Library(library_directory, actor) as library:
        exam_choices = [Choice(library.exam(exam_id)) for exam_id in exam_ids or ()]
        choices = read_case_list(library, case_list_path) if case_list_path else exam_choices
        print_study(create_study(library, plan, choices), as_json)


@study_commands.command("list")
def list_studies(as_json: JsonOption = False, library_directory: LibraryOption = None) -> None:
    """List the studies."""
    from wcirs_app.cli.study_documents import print_studies
    from wcirs_core.library import Library
    from wcirs_core.study.studies import load_studies

    with Library(library_directory) as library:
        print_studies(load_studies(library), as_json)


@study_commands.command("show")
def show_study(
    study_id: StudyIdArgument, as_json: JsonOption = False, library_directory: LibraryOption = None
) -> None:
    """Print a study's protocol and each reader's progress."""
    from wcirs_app.cli.study_documents import print_study

    with _open_study(library_directory, study_id) as study:
        print_study(study, as_json)


@study_commands.command("pack")
def pack_study(
    study_id: StudyIdArgument,
    output_directory: Annotated[
        Path, Option("--out", help="A directory. Existing packages in it are kept.")
    ],
    reader: Annotated[
        str | None, Option("--reader", help="Write only this reader's package.")
    ] = None,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Write each reader's next package. Round 2 requires that round 1 is merged."""
    from wcirs_core.study.packing import write_packages

    with (
        _open_study(library_directory, study_id, actor) as study,
        open_progress_bar() as show_progress,
    ):
        paths = write_packages(
            study,
            output_directory,
            reader,
            lambda completed, total: show_progress(completed, total, "Writing"),
        )
    for path in paths:
        print_line(str(path))


@study_commands.command("key")
def export_key(
    study_id: StudyIdArgument,
    output_path: Annotated[Path, Option("--out", help="A CSV file.")],
    overwrite: OverwriteOption = False,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Write the table that maps case codes to patients."""
    from wcirs_core.study.packing import write_key

    with _open_study(library_directory, study_id, actor) as study:
        write_key(study, output_path, overwrite)
    print_line(f"Wrote {output_path}. It names the patients, so keep it from the readers.")


@study_commands.command("merge")
def merge_study_results(
    study_id: StudyIdArgument,
    result_paths: Annotated[
        list[Path], Argument(metavar="RESULTS...", help="The readers' results files.")
    ],
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Merge readers' results files in one transaction."""
    from wcirs_core.study.merging import merge_results

    with _open_study(library_directory, study_id, actor) as study:
        for merge_summary in merge_results(study, result_paths):
            print_line(str(merge_summary))


@study_commands.command("reference")
def set_reference(
    study_id: StudyIdArgument,
    table_path: Annotated[
        Path | None, Option("--table", help="An expert's CSV of exams, ranges and labels.")
    ] = None,
    expert: Annotated[
        str | None, Option("--expert", help="Use this study reader's reads, or signed reads.")
    ] = None,
    use_consensus: Annotated[
        bool, Option("--consensus", help="Return to the consensus of the reads.")
    ] = False,
    is_aided: Annotated[
        bool, Option("--aided", help="The table's author saw the model's findings.")
    ] = False,
    unlisted_are_normal: Annotated[
        bool, Option("--unlisted-normal", help="A case with no row in the table is normal.")
    ] = False,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Set the reference standard, or print it if no source is given."""
    from wcirs_core.study import reference
    from wcirs_core.study.reference_import import import_expert_reads, import_truth_table

    if (table_path is not None) + (expert is not None) + use_consensus > 1:
        raise BadParameter("specify at most one of --table, --expert and --consensus")
    if (is_aided or unlisted_are_normal) and not table_path:
        raise BadParameter("--aided and --unlisted-normal require --table")
    with _open_study(library_directory, study_id, actor) as study:
        if table_path:
            import_truth_table(study, table_path, is_aided, unlisted_are_normal)
        elif expert is not None:
            import_expert_reads(study, expert)
        elif use_consensus:
            reference.save_expert_reference(study, None)
        description = reference.format_reference(reference.load_expert_reference(study))
    print_line(f"The reference standard is {description}.")


@study_commands.command("disputes")
def list_disputes(
    study_id: StudyIdArgument,
    include_resolved: Annotated[bool, Option("--all", help="Include resolved candidates.")] = False,
    as_json: JsonOption = False,
    library_directory: LibraryOption = None,
) -> None:
    """List the candidates on which the reads disagree, without reader names or arms."""
    from wcirs_app.cli.study_documents import serialise_candidate
    from wcirs_core.study.adjudication import Adjudication

    with _open_study(library_directory, study_id) as study:
        adjudication = Adjudication(study)
    candidates = (
        adjudication.candidates.values() if include_resolved else adjudication.list_unresolved()
    )
    if as_json:
        print_json(
            [
                serialise_candidate(candidate, adjudication.get_consensus(candidate))
                for candidate in candidates
            ]
        )
    elif candidates:
        rows = (
            (
                candidate.id,
                candidate.case.exam,
                format_image_range(candidate.first, candidate.last),
                candidate.vote_summary,
                adjudication.get_consensus(candidate),
            )
            for candidate in candidates
        )
        print_table(("Candidate", "Exam", "Seen on", "Reads", "Consensus"), rows)
    else:
        print_line(f"Nothing to settle in {format_count(len(adjudication.reads), 'merged read')}.")


@study_commands.command("rule")
def record_ruling(
    study_id: StudyIdArgument,
    candidate_id: Annotated[
        str, Argument(metavar="CANDIDATE", help="Its ID, from `wcirs study disputes`.")
    ],
    ruling: Annotated[
        str, Argument(help="A lesion's label, 'none', or the candidate that is the same lesion.")
    ],
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Record a ruling that resolves a dispute or overrides an agreement."""
    from wcirs_core.study.adjudication import Adjudication

    with _open_study(library_directory, study_id, actor) as study:
        adjudication = Adjudication(study)
        candidate = adjudication.get_candidate(candidate_id)
        adjudication.record_ruling(candidate, adjudication.parse_ruling(ruling))
    remaining = format_count(len(adjudication.list_unresolved()), "dispute")
    print_line(f"{candidate.id}: {adjudication.get_consensus(candidate)}. {remaining} to settle.")


@study_commands.command("add")
def add_lesion(
    study_id: StudyIdArgument,
    case_code: Annotated[str, Argument(metavar="CASE", help="Its code, such as C03.")],
    image_range: Annotated[
        str, Argument(metavar="IMAGES", help="The exam's image numbers, from 1: 1204-1210.")
    ],
    label: Annotated[str, Argument(help="The lesion's label.")],
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Add a lesion that every read missed to the reference standard."""
    from wcirs_core.clinical.lesions import find_reader_label
    from wcirs_core.domain.lesion import Lesion
    from wcirs_core.study.adjudication import Adjudication
    from wcirs_core.study.ranges import parse_ranges

    with _open_study(library_directory, study_id, actor) as study:
        case = study.protocol.get_case(case_code)
        if len(ranges := parse_ranges(image_range, case.exam_images)) != 1:
            raise InvalidInputError(f"'{image_range}' is not one range of images.")
        first, last = ranges[0]
        lesion = Lesion(find_reader_label(label) or label, first, last, first)
        candidate = Adjudication(study).add_lesion(case, lesion)
    print_line(f"{candidate.id}: {lesion.label}, {format_image_range(first, last)}.")


@study_commands.command("analyse")
def analyse_study(
    study_id: StudyIdArgument,
    output_directory: Annotated[Path, Option("--out", help="A new or empty directory.")],
    library_directory: LibraryOption = None,
) -> None:
    """Write the analysis as one HTML page and as CSV tables."""
    from wcirs_core.files import require_writable
    from wcirs_core.study.analysis import Analysis
    from wcirs_core.study.analysis_export import ANALYSIS_PAGE_FILE, write_analysis
    from wcirs_core.study.analysis_page import format_reference_source

    require_writable(output_directory, replace=False)
    with _open_study(library_directory, study_id) as study:
        analysis = Analysis(study)
        write_analysis(analysis, output_directory)
    print_line(format_reference_source(analysis))
    print_line(f"Wrote {output_directory / ANALYSIS_PAGE_FILE}, and the tables beside it.")


@study_commands.command("release")
def release_study_lesions(
    study_id: StudyIdArgument,
    output_directory: Annotated[Path, Option("--out", help="A new or empty directory.")],
    export_format: Annotated[
        ExportFormat, Option("--format", case_sensitive=False, metavar="yolo|coco")
    ] = ExportFormat.YOLO,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Export the lesions of the reference standard as a data set for training."""
    from wcirs_core.study.release import release_lesions

    with _open_study(library_directory, study_id, actor) as study:
        export = release_lesions(study, output_directory, export_format)
    for line in (f"Wrote {export} to {output_directory}.", *export.warnings):
        print_line(line)


@study_commands.command("size")
def estimate_sample_size(
    reader_count: Annotated[int, Option("--readers", help="The number of readers.")],
    sensitivity: Annotated[
        float, Option("--sensitivity", help="The expected unaided sensitivity, in percent.")
    ] = Assumptions.sensitivity,
    difference: Annotated[
        float, Option("--difference", help="Aided minus unaided, in percentage points.")
    ] = Assumptions.difference,
    margin: MarginOption = None,
    reader_deviation: Annotated[
        float, Option("--reader-sd", help="The difference's SD between readers, in points.")
    ] = Assumptions.reader_deviation,
    arm_correlation: Annotated[
        float, Option("--arm-correlation", help="Between a reader's two results on a lesion.")
    ] = Assumptions.arm_correlation,
    reader_correlation: Annotated[
        float, Option("--reader-correlation", help="Between two readers' differences on a lesion.")
    ] = Assumptions.reader_correlation,
) -> None:
    """Estimate how many exams with a lesion a two-arm study needs."""
    from wcirs_core.study.sample_size import format_sample_size

    assumptions = Assumptions(
        sensitivity, difference, margin, reader_deviation, arm_correlation, reader_correlation
    )
    print_line(format_sample_size(assumptions, reader_count))


@study_commands.command("delete")
def delete_study(
    study_id: StudyIdArgument,
    skip_confirmation: SkipConfirmationOption = False,
    actor: ActorOption = None,
    library_directory: LibraryOption = None,
) -> None:
    """Delete a study with its key, merged reads and rulings. Its exams are kept."""
    with _open_study(library_directory, study_id, actor) as study:
        prompt = f"Delete study {study.id}, {study.protocol.plan.name!r}, with its results?"
        if not (skip_confirmation or typer.confirm(prompt, err=True)):
            raise InvalidInputError(
                f"Study {study.id} was not deleted: deletion was not confirmed."
            )
        study.delete_from_library()
    print_line(f"Study {study_id} is deleted.")
