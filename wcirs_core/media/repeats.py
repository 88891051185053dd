"""Drop the frames in which an export repeats a capsule image.

A threshold alone is insufficient: compression changes a repeat more than a faint spot changes a new
image. So frames are dropped only where there is a cadence. Even there, one frame per period is
retained, and so is any frame that differs locally from the last retained frame.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

import cv2
import numpy as np

from wcirs_core.media.cadence import (
    MAX_HISTORY_FRAMES,
    MAX_REENCODING_DIFFERENCE,
    MIN_JUMP_COUNT,
    Cadence,
    CadenceEstimator,
    FrameDifference,
    find_jumps,
)
from wcirs_core.media.clip import Frame
from wcirs_core.pixels import RgbArray
from wcirs_core.threads import prefetch_items

_MIN_LOOKAHEAD_FRAMES = 120  # MAX_HISTORY_FRAMES applies until there are enough jumps
_MAX_LOOKAHEAD_BYTES = 200 << 20
_TYPICAL_CONTENT_FRACTION = 0.4  # of pixels that differ from their neighbour
_MIN_CONTENT_FRACTION = 0.02
_SMALL_DIFFERENCE = 5
_LARGE_DIFFERENCE = 32

Block = tuple[list[Frame], list[FrameDifference]]


class RepeatUncertainty(Enum):
    """How likely an expected repeat is to be new, which sets the difference that retains it."""

    HIGH = auto()
    """The next image may be due, so a small difference is enough."""
    MEDIUM = auto()
    """A small difference must exceed the compression noise, which affects many patches."""
    LOW = auto()
    """The capsule is moving, so a new image would be a jump. Only a large difference counts."""


def drop_repeats(
    frames: Iterable[Frame], scale_to_content: bool = True
) -> Iterator[tuple[int, Frame]]:
    """Yield the frame index and the first frame of each image. It is suspect if any repeat is.

    `scale_to_content` normalises differences by the textured area, for frames that are mostly
    border.
    """
    retained: Frame | None = None
    retained_index, is_moving = 0, False
    cadenced_frames = _iter_with_cadence(_iter_blocks(frames, scale_to_content))
    for frame_index, (frame, is_jump, (period, phase)) in enumerate(cadenced_frames):
        age = frame_index - retained_index
        if retained and not is_jump and age < period and frame_index % period != phase:
            if phase is None and age >= period - 1:
                uncertainty = RepeatUncertainty.HIGH
            else:
                uncertainty = RepeatUncertainty.LOW if is_moving else RepeatUncertainty.MEDIUM
            if not _has_local_difference(retained.pixels, frame.pixels, uncertainty):
                retained = retained._replace(is_suspect=retained.is_suspect or frame.is_suspect)
                continue
        if retained:
            yield retained_index, retained
        retained_index, retained, is_moving = frame_index, frame, is_jump
    if retained:
        yield retained_index, retained


def _has_local_difference(
    first: RgbArray, second: RgbArray, uncertainty: RepeatUncertainty
) -> bool:
    """Return whether a 6-pixel patch differs in luma, or a 3-pixel patch in red chroma."""
    if first.shape != second.shape:
        return True
    if (
        uncertainty is RepeatUncertainty.LOW
        and cv2.norm(first, second, cv2.NORM_INF) < _LARGE_DIFFERENCE
    ):
        return False
    before, after = (cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb) for image in (first, second))
    for channel, patch_size in ((0, 6), (1, 3)):
        old, new = (cv2.extractChannel(image, channel) for image in (before, after))
        signed_difference = cv2.subtract(old, new, dtype=cv2.CV_16S)
        difference = cv2.convertScaleAbs(cv2.blur(signed_difference, (patch_size, patch_size)))
        max_difference = difference.max()
        if max_difference >= _LARGE_DIFFERENCE or (
            max_difference >= _SMALL_DIFFERENCE and uncertainty is RepeatUncertainty.HIGH
        ):
            return True
        if (
            max_difference >= _SMALL_DIFFERENCE
            and uncertainty is RepeatUncertainty.MEDIUM
            and max_difference >= 3 * (np.percentile(difference[::2, ::2], 99) + 1)
        ):
            return True
    return False


def _iter_with_cadence(blocks: Iterator[Block]) -> Iterator[tuple[Frame, bool, Cadence]]:
    """Yield each frame, whether it is a jump, and the cadence of its block."""
    estimator, start = CadenceEstimator(), 0
    for block, differences in prefetch_items(blocks):
        cadence, jump_indices = (
            estimator.update_cadence(differences),
            set(find_jumps(differences).tolist()),
        )
        yield from (
            (frame, frame_index in jump_indices, cadence)
            for frame_index, frame in enumerate(block, start)
        )
        start += len(block)


def _iter_blocks(frames: Iterable[Frame], scale_to_content: bool) -> Iterator[Block]:
    block: list[Frame] = []
    differences: list[FrameDifference] = []
    previous, jump_count, content_fraction = None, 0, 0.0
    for frame_index, frame in enumerate(frames):
        sample = np.ascontiguousarray(frame.pixels[::4, ::4, 1])
        if content_fraction < _TYPICAL_CONTENT_FRACTION:
            textured_count = np.count_nonzero(sample[1:] != sample[:-1])
            content_fraction = max(
                content_fraction, _MIN_CONTENT_FRACTION, textured_count / sample.size
            )
        if previous is not None and previous.shape == sample.shape:
            magnitude = cv2.norm(previous, sample, cv2.NORM_L1) / sample.size
            if scale_to_content:
                magnitude *= max(1, _TYPICAL_CONTENT_FRACTION / content_fraction)
            differences.append(FrameDifference(frame_index, magnitude, frame.coding_type))
            jump_count += magnitude > MAX_REENCODING_DIFFERENCE
        previous = sample
        block.append(frame)
        block_length = _MIN_LOOKAHEAD_FRAMES if jump_count >= MIN_JUMP_COUNT else MAX_HISTORY_FRAMES
        if len(block) >= block_length or len(block) * frame.pixels.nbytes > _MAX_LOOKAHEAD_BYTES:
            yield block, differences
            block, differences = [], []
    yield block, differences
