"""Split a data set 70/15/15 by exam, stratified by class, as in section 4.6 of the paper."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np
from natsort import natsorted
from numpy.typing import NDArray

from wcirs_core.datasets.entries import DatasetEntry
from wcirs_core.datasets.kvasir import KVASIR_CAPSULE
from wcirs_core.domain.enums import Split
from wcirs_core.formatting import format_count

SPLIT_SEED = 42
"""The paper's seed. It is independent of the training seed, so all runs hold out the same exams."""
SPLIT_FRACTIONS = {Split.TRAIN: 0.70, Split.VAL: 0.15, Split.TEST: 0.15}
_TRIAL_COUNT = 32

_KVASIR_NAME = re.compile(r"([0-9a-f]{16})_\d+")
_EXAM_AND_FRAME = re.compile(r"(\D*\d.*)[-_ ][A-Za-z]*\d+")
_MAX_BLOCK_LENGTH = 500
_TARGET_BLOCK_COUNT = 20
_MIN_EXAM_COUNT = 3


def split_groups(
    frames: Sequence[tuple[str, Collection[str]]],
    splits: Sequence[Split] = tuple(Split),
    seed: int = SPLIT_SEED,
) -> dict[str, Split]:
    """Return the split of each group, given the group and the class labels of each frame.

    The result is the best balanced of several randomised greedy assignments. With fewer groups than
    `splits`, the first splits get one group each.
    """
    groups = sorted({group for group, _ in frames})
    counts = Counter((group, stratum) for group, labels in frames for stratum in ("any", *labels))
    strata = sorted({stratum for _, stratum in counts})
    weights = np.array(
        [[counts[group, stratum] for stratum in strata] for group in groups], np.float64
    )
    weights /= weights.sum(axis=0)
    targets = np.array([[SPLIT_FRACTIONS[split]] for split in splits[: len(groups)]])
    targets /= targets.sum()
    rng = np.random.default_rng(seed)

    def compute_imbalance(assignment: NDArray[np.intp]) -> float:
        totals = (assignment == np.arange(len(targets))[:, None]) @ weights
        return round(float(_compute_cost_increase(totals, 0 * totals, targets).sum()), 9)

    candidates = (_assign_greedily(weights, targets, rng) for _ in range(_TRIAL_COUNT))
    assignment = min(candidates, key=compute_imbalance)
    return {group: splits[split] for group, split in zip(groups, assignment.tolist(), strict=True)}


def _assign_greedily(
    weights: NDArray[np.float64], targets: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.intp]:
    """Return a split index for each group, assigning the heaviest groups approximately first.

    `weights` is groups × strata, and `targets` is each split's fraction. No split is left empty.
    """
    totals = np.zeros((len(targets), weights.shape[1]))
    assignment = np.zeros(len(weights), np.intp)
    for group_index in np.argsort(-weights.max(axis=1) * rng.uniform(0.1, 1, len(weights))):
        assignment[group_index] = _compute_cost_increase(
            weights[group_index], totals, targets
        ).argmin()
        totals[assignment[group_index]] += weights[group_index]
    for split_index in range(len(targets)):
        if split_index not in assignment:
            movable_groups = np.flatnonzero(np.bincount(assignment)[assignment] > 1)
            assignment[
                movable_groups[
                    _compute_cost_increase(
                        weights[movable_groups], totals[split_index], targets[split_index]
                    ).argmin()
                ]
            ] = split_index
    return assignment


def _compute_cost_increase(
    added_weights: NDArray[np.float64], totals: NDArray[np.float64], target: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return how much `added_weights` increases the chi-squared distance from `target`."""
    return np.asarray(
        (((totals + added_weights - target) ** 2 - (totals - target) ** 2) / target).sum(-1)
    )


def merge_groups(groups: Sequence[str], cluster_ids: Sequence[int]) -> dict[str, str]:
    """Return a representative for each group, merging groups that contain duplicate images.

    `groups` and `cluster_ids` have one element per frame. A merge is skipped if the result would
    exceed the size of the `val` split.
    """
    from scipy.cluster.hierarchy import DisjointSet  # deferred: slow to import

    sizes, merged = Counter(groups), DisjointSet(groups)
    first_groups: dict[int, str] = {}
    for group, cluster_id in sorted(zip(groups, cluster_ids, strict=True)):
        first_root, second_root = merged[first_groups.setdefault(cluster_id, group)], merged[group]
        merged_size = sizes[first_root] + sizes[second_root]
        if merged_size <= SPLIT_FRACTIONS[Split.VAL] * len(groups) and merged.merge(
            first_root, second_root
        ):
            sizes[merged[first_root]] = merged_size
    return {group: merged[group] for group in merged}


def fill_sources(entries: Sequence[DatasetEntry], default_source: str) -> None:
    """Set the source of each entry that has none. Kvasir-Capsule is identified by file name."""
    for entry in entries:
        if not entry.source:
            is_kvasir = _KVASIR_NAME.fullmatch(entry.path.stem)
            entry.source = KVASIR_CAPSULE if is_kvasir else default_source


def assign_groups(entries: Sequence[DatasetEntry]) -> bool:
    """Set the group of each entry; return whether any is only a block of consecutive images."""
    for entry in entries:
        if match := _KVASIR_NAME.fullmatch(entry.path.stem):
            entry.group = entry.group or match[1]
    ungrouped_entries = [entry for entry in entries if not entry.group]
    entry_exams = [
        (entry, match[1])
        for entry in ungrouped_entries
        if (match := _EXAM_AND_FRAME.fullmatch(entry.path.stem))
    ]
    if len({exam for _, exam in entry_exams}) >= _MIN_EXAM_COUNT:
        for entry, exam in entry_exams:
            entry.group = exam
    runs = defaultdict(list)
    for entry in natsorted(
        ungrouped_entries, key=lambda entry: (entry.path.name, entry.path.as_posix())
    ):
        if not entry.group:
            runs[entry.source, entry.split].append(entry)
    for (_, split), run in runs.items():
        block_length = min(_MAX_BLOCK_LENGTH, max(1, len(run) // _TARGET_BLOCK_COUNT))
        for index, entry in enumerate(run):
            first_name = run[index - index % block_length].path.name
            entry.group = f"{split or ''} block from {first_name}".strip()
    return bool(runs)


def assign_splits(
    entries: Sequence[DatasetEntry], cluster_ids: Sequence[int], has_block_groups: bool
) -> list[str]:
    """Split the entries that have no split, or else take a missing `val` from `train`.

    `cluster_ids` identifies duplicate images. Return warnings that describe the split.
    """
    stated_splits = {entry.split for entry in entries}
    if Split.VAL in stated_splits and None not in stated_splits:
        return []
    source_split = None if None in stated_splits else Split.TRAIN
    output_splits = [split for split in Split if split == Split.TRAIN or split not in stated_splits]
    pool = [
        (entry, cluster_id)
        for entry, cluster_id in zip(entries, cluster_ids, strict=True)
        if entry.split == source_split
    ]
    if not pool:
        return []
    merged = merge_groups(
        [entry.group for entry, _ in pool], [cluster_id for _, cluster_id in pool]
    )
    strata = [
        (
            merged[entry.group],
            [f"{entry.source} {stratum}" for stratum in entry.lesions or ["normal"]],
        )
        for entry, _ in pool
    ]
    splits = split_groups(strata, output_splits)
    for entry, _ in pool:
        entry.group = merged[entry.group]
        entry.split = splits[entry.group]
    unit = "block" if has_block_groups else "exam"
    sizes = ", ".join(
        f"{list(splits.values()).count(split):,} to {split}" for split in output_splits
    )
    proxy_note = (
        " Blocks of consecutive images are only a proxy for exams." if has_block_groups else ""
    )
    return [f"The data has no val split, so it was split by {unit}: {sizes}.{proxy_note}"]


def drop_leaked_entries(
    entries: Sequence[DatasetEntry], cluster_ids: Sequence[int]
) -> tuple[list[DatasetEntry], list[str]]:
    """Return `entries` without the `train` duplicates of held-out images, and warnings.

    No entry is removed from `val` or `test`.
    """
    first_entries: dict[int, dict[Split | None, DatasetEntry]] = defaultdict(dict)
    for entry, cluster_id in zip(entries, cluster_ids, strict=True):
        first_entries[cluster_id].setdefault(entry.split, entry)
    retained_entries, leaks, val_duplicate_count = [], [], 0
    for entry, cluster_id in zip(entries, cluster_ids, strict=True):
        held_out_entry = first_entries[cluster_id].get(Split.TEST) or first_entries[cluster_id].get(
            Split.VAL
        )
        if entry.split == Split.TRAIN and held_out_entry:
            leaks.append(f"{entry.path} repeats {held_out_entry.path}")
        else:
            retained_entries.append(entry)
            val_duplicate_count += (
                entry.split == Split.TEST and Split.VAL in first_entries[cluster_id]
            )
    warnings = []
    if leaks:
        warnings.append(
            f"Left out of train: {format_count(len(leaks), 'duplicate')} "
            "of images in val or test "
            f"({leaks[0]}). A model trained elsewhere on the whole split will have inflated scores."
        )
    if val_duplicate_count:
        warnings.append(
            f"Test holds {format_count(val_duplicate_count, 'duplicate')} of images in val."
        )
    return retained_entries, warnings + _list_divided_exam_warnings(retained_entries)


def _list_divided_exam_warnings(entries: Sequence[DatasetEntry]) -> list[str]:
    splits = defaultdict(set)
    for entry in entries:
        splits[entry.group].add(entry.split)
    divided_groups = [group for group, group_splits in splits.items() if len(group_splits) > 1]
    if not divided_groups:
        return []
    return [
        f"The data's stated split divides {format_count(len(divided_groups), 'exam')}, "
        f"such as {divided_groups[0]}, so results on it will be inflated."
    ]
