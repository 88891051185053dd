"""The viewer's zoom, pan, box visibility and enhancement."""

from psygnal import Signal

from wcirs_app.state.enhancement import BRIGHTNESS_RANGE, MAX_SHARPNESS, NO_ENHANCEMENT, Enhancement

MAX_ZOOM = 8.0


class ViewState:
    changed = Signal()

    def __init__(self) -> None:
        self.zoom = 1.0
        self.centre = (0.5, 0.5)
        """The image point at the centre of the view, in fractions of width and height."""
        self.boxes_hidden = False
        self.enhancement = NO_ENHANCEMENT

    def zoom_by(self, factor: float, anchor: tuple[float, float] | None = None) -> None:
        """Multiply the zoom by `factor`, keeping `anchor` (same units as `centre`) stationary."""
        zoom = max(1.0, min(self.zoom * factor, MAX_ZOOM))
        x, y = anchor or self.centre
        anchor_weight = 1 - self.zoom / zoom
        self.zoom = zoom
        self.pan_by((x - self.centre[0]) * anchor_weight, (y - self.centre[1]) * anchor_weight)

    def pan_by(self, dx: float, dy: float) -> None:
        """Move `centre` by fractions of the image size, keeping the view inside the image."""
        margin = 0.5 / self.zoom
        x, y = (
            max(margin, min(coordinate, 1 - margin))
            for coordinate in (self.centre[0] + dx, self.centre[1] + dy)
        )
        self.centre = (x, y)
        self.changed.emit()

    def set_centre(self, x: float, y: float) -> None:
        self.pan_by(x - self.centre[0], y - self.centre[1])

    def pan_by_steps(self, x_steps: int, y_steps: int) -> None:
        """Pan in steps of a tenth of the visible width and height."""
        self.pan_by(x_steps * 0.1 / self.zoom, y_steps * 0.1 / self.zoom)

    def set_boxes_hidden(self, is_hidden: bool) -> None:
        self.boxes_hidden = is_hidden
        self.changed.emit()

    def set_enhancement(self, enhancement: Enhancement) -> None:
        self.enhancement = enhancement
        self.changed.emit()

    def step_brightness(self, step_count: int) -> None:
        """Change the brightness by `step_count`, stopping at either end of its range."""
        minimum, maximum = BRIGHTNESS_RANGE
        brightness = max(minimum, min(self.enhancement.brightness + step_count, maximum))
        self.set_enhancement(self.enhancement._replace(brightness=brightness))

    def toggle_brightness(self) -> None:
        """Switch between the original brightness and half of the maximum."""
        self.step_brightness(-self.enhancement.brightness or BRIGHTNESS_RANGE[1] // 2)

    def cycle_sharpness(self) -> None:
        sharpness = (self.enhancement.sharpness + 1) % (MAX_SHARPNESS + 1)
        self.set_enhancement(self.enhancement._replace(sharpness=sharpness))

    def toggle_vessel_contrast(self) -> None:
        is_enabled = not self.enhancement.has_vessel_contrast
        self.set_enhancement(self.enhancement._replace(has_vessel_contrast=is_enabled))
