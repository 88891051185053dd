"""The range of images that is visible on the timeline."""

from psygnal import Signal

_MIN_VISIBLE_IMAGES = 40


class TimelineRange:
    changed = Signal()

    def __init__(self, image_count: int) -> None:
        self.image_count = image_count
        self.start = 0.0
        self.length = float(image_count)

    def map_to_fraction(self, image_position: float) -> float:
        """Return where `image_position` lies in the range: 0 at its start and 1 at its end."""
        return (image_position - self.start) / self.length

    def map_to_image_index(self, fraction: float) -> int:
        return max(0, min(int(self.start + fraction * self.length), self.image_count - 1))

    def set_image_count(self, image_count: int) -> None:
        """Set the exam's length. A range that covered the whole exam continues to do so."""
        was_fully_visible, self.image_count = self.length >= self.image_count, image_count
        self._set_range(self.start, image_count if was_fully_visible else self.length)

    def zoom_by(self, factor: float, anchor_index: float) -> None:
        """Divide the range's length by `factor`, keeping `anchor_index` stationary."""
        length = min(max(self.length / factor, _MIN_VISIBLE_IMAGES), self.image_count)
        self._set_range(anchor_index - self.map_to_fraction(anchor_index) * length, length)

    def pan_by(self, fraction: float) -> None:
        """Move the range by `fraction` of its length."""
        self._set_range(self.start + fraction * self.length, self.length)

    def ensure_visible(self, image_index: int) -> None:
        """Centre the range on `image_index` if that image is outside it."""
        if not self.start <= image_index < self.start + self.length:
            self._set_range(image_index - self.length / 2, self.length)

    def _set_range(self, start: float, length: float) -> None:
        self.length = min(length, self.image_count)
        self.start = max(0.0, min(start, self.image_count - self.length))
        self.changed.emit()
