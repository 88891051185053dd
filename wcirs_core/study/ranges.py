"""Ranges of images as a coordinator types them, such as "1-120; 49,000-end"."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from wcirs_core.errors import InvalidInputError

ImageRanges: TypeAlias = tuple[tuple[int, int], ...]
"""Pairs of zero-based first and last image indices, both inclusive."""

_PLAIN_NUMBER = r"[0-9]{1,9}"
_GROUPED_NUMBER = r"[1-9][0-9]{0,2}(?:[,.' ][0-9]{3}){1,2}|" + _PLAIN_NUMBER
_EMPTY_VALUES = ("", "-", "none", "n/a", "na")


def parse_ranges(text: str, image_count: int) -> ImageRanges:
    """Parse one-based ranges in an exam of `image_count` images.

    A comma can separate ranges or group thousands. If both interpretations are valid and differ,
    `text` is rejected.
    """
    normalised_text = " ".join(
        re.sub(r"\u2013|\u2014|\u2212|\.\.|\bto\b", "-", text.casefold()).split()
    )
    if normalised_text in _EMPTY_VALUES:
        return ()
    normalised_text = normalised_text.replace("end", str(image_count))
    interpretations = {
        _parse_with_patterns(normalised_text, _PLAIN_NUMBER, "[;,]|and"),
        _parse_with_patterns(normalised_text, _GROUPED_NUMBER, "[;]|, |and"),
    } - {()}
    if not interpretations:
        raise InvalidInputError(f"'{text}' is not a list of image ranges, such as 1-120; 4900-end.")
    valid_ranges = {
        merge_ranges(ranges)
        for ranges in interpretations
        if all(0 <= first <= last < image_count for first, last in ranges)
    }
    if not valid_ranges:
        raise InvalidInputError(
            f"'{text}' does not run forward within images 1 to {image_count:,}."
        )
    if len(valid_ranges) > 1:
        raise InvalidInputError(
            f"'{text}' has two meanings; separate ranges with ; and write 1,200 as 1200."
        )
    return valid_ranges.pop()


def format_ranges(ranges: ImageRanges) -> str:
    """Format one-based ranges with "to", because a spreadsheet converts 1-12 to a date."""
    return "; ".join(
        f"{first + 1} to {last + 1}" if first < last else str(first + 1) for first, last in ranges
    )


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> ImageRanges:
    """Return `ranges` sorted, with overlapping and adjacent ranges merged."""
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return tuple(merged)


def _parse_with_patterns(
    normalised_text: str, number_pattern: str, separator_pattern: str
) -> ImageRanges:
    """Return the ranges in `normalised_text`, or an empty tuple if the patterns do not match."""
    ranges = []
    for part in filter(str.strip, re.split(separator_pattern, normalised_text)):
        match = re.fullmatch(f"({number_pattern})(?: ?- ?({number_pattern}))?", part.strip())
        if not match:
            return ()
        first, last = (int(re.sub(r"\D", "", end or match[1])) - 1 for end in match.groups())
        ranges.append((first, last))
    return tuple(ranges)
