"""Count a study's cases and reads at each stage from the protocol to the analysis."""

from wcirs_core.study.analysis import Analysis


def list_flow_rows(analysis: Analysis) -> list[tuple[str, int]]:
    """Return the name and the count of each stage."""
    protocol, expert = analysis.study.protocol, analysis.adjudication.expert
    case_count, analysed_count = len(protocol.cases), len(analysis.references)
    positive_count = sum(map(bool, analysis.references.values()))
    reader_count = sum(
        not (expert and expert.is_by_reader(reader)) for reader in protocol.plan.readers
    )
    complete_count = int((analysis.is_paired.sum(axis=0) == reader_count).sum())
    rows = [
        ("Cases in the protocol", case_count),
        ("Cases with images left out", sum(bool(case.left_out) for case in protocol.cases)),
        ("Cases excluded for having no merged read", case_count - analysed_count),
        ("Cases analysed", analysed_count),
        ("Cases analysed, with a lesion", positive_count),
        ("Cases analysed, with no lesion", analysed_count - positive_count),
        ("Cases read by every reader in every arm", complete_count),
    ]
    for arm, is_read in zip(analysis.arms, analysis.is_read, strict=True):
        read_count = int(is_read.sum())
        rows += [
            (f"{arm.capitalize()} reads analysed", read_count),
            (f"{arm.capitalize()} reads missing", reader_count * case_count - read_count),
        ]
    return rows
