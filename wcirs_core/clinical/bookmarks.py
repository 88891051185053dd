"""Bookmarks: captioned images that show no lesion, such as the papilla or normal mucosa."""

from dataclasses import dataclass
from typing import NamedTuple

from wcirs_core.errors import InvalidInputError, require_text

MAX_BOOKMARK_COUNT = 500
MAX_CAPTION_LENGTH = 300


class Bookmark(NamedTuple):
    """Stored as a JSON array, so the order of the fields is fixed."""

    image_index: int
    caption: str
    is_in_report: bool = True

    def __str__(self) -> str:
        suffix = "" if self.is_in_report else " (not in the report)"
        return f"Image {self.image_index + 1:,}: {self.caption}{suffix}"


@dataclass(frozen=True)
class Bookmarks:
    """The bookmarks of one read, in image order. They are not findings, so no data set has them."""

    items: tuple[Bookmark, ...] = ()

    @property
    def reported(self) -> list[Bookmark]:
        return [bookmark for bookmark in self.items if bookmark.is_in_report]

    def find_bookmark(self, image_index: int) -> Bookmark | None:
        return next((item for item in self.items if item.image_index == image_index), None)

    def remove_bookmark(self, image_index: int) -> "Bookmarks":
        """Return a copy without a bookmark on `image_index`."""
        return Bookmarks(tuple(item for item in self.items if item.image_index != image_index))

    def add_bookmark(self, bookmark: Bookmark) -> "Bookmarks":
        """Return a copy with `bookmark`, which replaces any other on the same image."""
        caption = " ".join(require_text(bookmark.caption).split())
        if not 0 < len(caption) <= MAX_CAPTION_LENGTH:
            raise InvalidInputError(
                f"A caption needs 1 to {MAX_CAPTION_LENGTH} characters; got {len(caption):,}."
            )
        other_items = self.remove_bookmark(bookmark.image_index).items
        if len(other_items) >= MAX_BOOKMARK_COUNT:
            raise InvalidInputError(f"A read can have at most {MAX_BOOKMARK_COUNT} bookmarks.")
        return Bookmarks(tuple(sorted([*other_items, bookmark._replace(caption=caption)])))
