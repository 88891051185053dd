"""The three landmarks of an exam, and the transit times and positions computed from them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations, pairwise
from typing import NamedTuple, TypeAlias

from wcirs_core.clinical.times import format_time
from wcirs_core.errors import InvalidInputError

TimeLookup: TypeAlias = Callable[[int], float | None]
"""Maps an image index to its capsule time in seconds, or to None if that is unknown."""

_TERTILE_ORDINALS = ("first", "second", "third")


class Landmark(StrEnum):
    GASTRIC = "gastric"
    DUODENAL = "duodenal"
    CAECAL = "caecal"


@dataclass(frozen=True)
class Landmarks:
    """The index of the first image in each organ, or None if it is not marked."""

    gastric: int | None = None
    duodenal: int | None = None
    caecal: int | None = None

    def __post_init__(self) -> None:
        marked_images = self.get_marked_images()
        for proximal, distal in pairwise(marked_images):
            if marked_images[proximal] >= marked_images[distal]:
                raise InvalidInputError(
                    f"The first {proximal} image must come before the first {distal} one."
                )

    def get_marked_images(self) -> dict[Landmark, int]:
        """Return the image index of each marked landmark, in anatomical order."""
        return {
            landmark: image_index
            for landmark in Landmark
            if (image_index := getattr(self, landmark)) is not None
        }


class Transit(NamedTuple):
    """The time that the capsule spent in an organ."""

    seconds: float
    is_lower_bound: bool = False
    """The recording ended before the capsule left the organ."""

    def __str__(self) -> str:
        return ("at least " if self.is_lower_bound else "") + format_time(self.seconds)


class AnatomicalLocation(NamedTuple):
    """The position of an image in the digestive tract. Unknown fields are None."""

    segment: str | None
    tertile: int | None = None
    """1 to 3, by small-bowel transit time."""
    time_index: float | None = None
    """The elapsed fraction of small-bowel transit time. None without a caecal landmark."""

    @property
    def is_tertile_to_last_image(self) -> bool:
        """Whether the tertile divides the time to the last image, not to the caecum."""
        return self.tertile is not None and self.time_index is None

    def __str__(self) -> str:
        if self.tertile is None:
            return self.segment or ""
        basis = " (to the last image)" if self.is_tertile_to_last_image else ""
        return f"{self.segment}, {_TERTILE_ORDINALS[self.tertile - 1]} tertile{basis}"

    def format_short(self) -> str:
        """Return a form that fits a status line, such as "tertile 2 (to last image)"."""
        if self.tertile is None:
            return self.segment or ""
        return self.abbreviate() + (" (to last image)" if self.is_tertile_to_last_image else "")

    def abbreviate(self) -> str:
        """Return a form that fits a gallery tile, such as "tertile 2"."""
        if self.tertile is None:
            return (self.segment or "").replace("before the ", "pre-")
        return f"tertile {self.tertile}"


def list_time_conflicts(landmarks: Landmarks, time_of: TimeLookup) -> list[str]:
    """Describe each pair of landmarks between which capsule time runs backwards."""
    timed_landmarks = [
        (f"first {landmark} image (image {image_index + 1:,} at {format_time(seconds)})", seconds)
        for landmark, image_index in landmarks.get_marked_images().items()
        if (seconds := time_of(image_index)) is not None
    ]
    return [
        f"The {distal} has an earlier capsule time than the {proximal}."
        for (proximal, start), (distal, end) in combinations(timed_landmarks, 2)
        if end < start
    ]


def compute_gastric_transit(landmarks: Landmarks, time_of: TimeLookup) -> Transit | None:
    """Return the time from the gastric to the duodenal landmark, or None if it is unknown."""
    seconds = _compute_elapsed_seconds(landmarks.gastric, landmarks.duodenal, time_of)
    return None if seconds is None else Transit(seconds)


def compute_small_bowel_transit(
    landmarks: Landmarks, time_of: TimeLookup, last_image_index: int
) -> Transit | None:
    """Return the time from the duodenal to the caecal landmark, or None if it is unknown.

    Without a caecal landmark, the result is a lower bound that ends at `last_image_index`.
    """
    has_reached_caecum = landmarks.caecal is not None
    seconds = _compute_elapsed_seconds(
        landmarks.duodenal, landmarks.caecal if has_reached_caecum else last_image_index, time_of
    )
    return None if seconds is None else Transit(seconds, is_lower_bound=not has_reached_caecum)


def compute_tertile_times(
    landmarks: Landmarks, time_of: TimeLookup, last_image_index: int
) -> tuple[float, ...]:
    """Return the start times of the second and third tertiles in seconds, or () if unknown.

    Without a caecal landmark, the tertiles divide the time up to `last_image_index`.
    """
    start = None if landmarks.duodenal is None else time_of(landmarks.duodenal)
    transit = compute_small_bowel_transit(landmarks, time_of, last_image_index)
    if start is None or transit is None or not transit.seconds:
        return ()
    return start + transit.seconds / 3, start + 2 * transit.seconds / 3


def locate_image(
    image_index: int, landmarks: Landmarks, time_of: TimeLookup, last_image_index: int
) -> AnatomicalLocation:
    """Return the anatomical location of `image_index`.

    Without a caecal landmark, the tertiles divide the time up to `last_image_index`.
    """
    if landmarks.caecal is not None and image_index >= landmarks.caecal:
        return AnatomicalLocation("colon")
    if landmarks.gastric is not None and image_index < landmarks.gastric:
        return AnatomicalLocation("before the stomach")
    if landmarks.duodenal is None:
        return AnatomicalLocation(None)
    if image_index < landmarks.duodenal:
        return AnatomicalLocation("before the duodenum" if landmarks.gastric is None else "stomach")
    elapsed_seconds = _compute_elapsed_seconds(landmarks.duodenal, image_index, time_of)
    transit = compute_small_bowel_transit(landmarks, time_of, last_image_index)
    if (
        elapsed_seconds is None
        or transit is None
        or not transit.seconds
        or elapsed_seconds > transit.seconds
    ):
        return AnatomicalLocation("small bowel")
    tertile = min(int(3 * elapsed_seconds / transit.seconds), 2) + 1
    time_index = None if transit.is_lower_bound else elapsed_seconds / transit.seconds
    return AnatomicalLocation("small bowel", tertile, time_index)


def _compute_elapsed_seconds(
    first_index: int | None, last_index: int | None, time_of: TimeLookup
) -> float | None:
    start, end = (
        None if image_index is None else time_of(image_index)
        for image_index in (first_index, last_index)
    )
    return None if start is None or end is None or end < start else end - start
