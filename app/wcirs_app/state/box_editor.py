"""Draw, move and resize boxes. Coordinates are pixels of an image's field of view."""

from dataclasses import dataclass

from wcirs_app.state.decision_editor import DecisionEditor
from wcirs_app.state.exam_state import ExamState
from wcirs_core.library import Finding
from wcirs_core.pixels import Box

MIN_BOX_SIZE = 4
_KEYBOARD_STEPS_PER_IMAGE = 50

Point = tuple[float, float]
EdgeMask = tuple[bool, bool, bool, bool]
"""Which of x1, y1, x2 and y2 are moved."""
ALL_EDGES: EdgeMask = (True, True, True, True)
BOTTOM_RIGHT_EDGES: EdgeMask = (False, False, True, True)


def move_edges(box: Box, edges: EdgeMask, dx: float, dy: float, image_size: Point) -> Box:
    """Return `box` with `edges` moved by (`dx`, `dy`), normalised and clamped to the image."""
    width, height = image_size
    if edges == ALL_EDGES:
        return box.shift_by(
            max(-box.x1, min(dx, width - box.x2)), max(-box.y1, min(dy, height - box.y2))
        )
    x1, y1, x2, y2 = (
        max(0, min(coordinate + offset * is_moved, limit))
        for coordinate, offset, is_moved, limit in zip(
            box, (dx, dy) * 2, edges, image_size * 2, strict=True
        )
    )
    return Box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))


def find_edges_at(box: Box, point: Point, tolerance: float) -> EdgeMask | None:
    """Return the edges within `tolerance` pixels of `point`.

    A point in the interior of `box` gives `ALL_EDGES`, and a point outside it gives None.
    """
    x, y = point
    if not (
        box.x1 - tolerance <= x <= box.x2 + tolerance
        and box.y1 - tolerance <= y <= box.y2 + tolerance
    ):
        return None
    margin_x, margin_y = (
        min(tolerance, (box.x2 - box.x1) / 4),
        min(tolerance, (box.y2 - box.y1) / 4),
    )
    edges = (
        x < box.x1 + margin_x,
        y < box.y1 + margin_y,
        x > box.x2 - margin_x,
        y > box.y2 - margin_y,
    )
    return edges if any(edges) else ALL_EDGES


def has_minimum_size(box: Box) -> bool:
    return min(box.x2 - box.x1, box.y2 - box.y1) >= MIN_BOX_SIZE


@dataclass
class BoxDrag:
    """A drag in progress. `box` is None until the pointer has moved."""

    image_index: int
    image_size: Point
    start: Point
    original: Box
    edges: EdgeMask
    finding: Finding | None
    """None while a new box is drawn."""
    box: Box | None = None

    def move_to(self, point: Point) -> None:
        self.box = move_edges(
            self.original,
            self.edges,
            point[0] - self.start[0],
            point[1] - self.start[1],
            self.image_size,
        )


class BoxEditor:
    def __init__(self, exam_state: ExamState, decision_editor: DecisionEditor) -> None:
        self._exam_state, self._decision_editor = exam_state, decision_editor

    def begin_drag(
        self, image_index: int, point: Point, tolerance: float, force_new_box: bool = False
    ) -> BoxDrag:
        """Start dragging the smallest box within `tolerance` pixels of `point`, or a new box."""
        image_size = self._get_image_size(image_index)
        candidate_drags = [
            BoxDrag(image_index, image_size, point, box, edges, finding)
            for finding in (
                []
                if force_new_box
                else self._exam_state.navigator.get_visible_findings(image_index)
            )
            for box in finding.lesion.get_boxes(image_index)
            if (edges := find_edges_at(box, point, tolerance))
        ]
        if not candidate_drags:
            corner = (max(0, min(point[0], image_size[0])), max(0, min(point[1], image_size[1])))
            return BoxDrag(
                image_index, image_size, corner, Box(*corner, *corner), BOTTOM_RIGHT_EDGES, None
            )
        return min(candidate_drags, key=lambda drag: drag.original.area)

    def finish_drag(self, drag: BoxDrag) -> None:
        """Store the dragged box, unless it is unchanged or smaller than `MIN_BOX_SIZE`."""
        if drag.finding:
            self._exam_state.finding_list.select_findings([drag.finding.id])
        if drag.box is None or drag.box == drag.original or not has_minimum_size(drag.box):
            return
        if drag.finding is None:
            self._decision_editor.add_box(drag.image_index, drag.box)
        else:
            boxes = [
                drag.box if box == drag.original else box
                for box in drag.finding.lesion.get_boxes(drag.image_index)
            ]
            self._decision_editor.set_boxes(drag.finding, drag.image_index, boxes)

    def add_centred_box(self) -> None:
        """Add a box at the centre of the current image, to be positioned with the keyboard."""
        image_index = self._exam_state.cursor.image_index
        self._exam_state.cursor.set_playback(0)
        self._decision_editor.add_box(
            image_index, Box(0.4, 0.4, 0.6, 0.6).scale_by(*self._get_image_size(image_index))
        )

    def shift_box_edges(self, edges: EdgeMask, x_steps: int, y_steps: int) -> None:
        """Move `edges` of the current finding's first box on the current image."""
        image_index = self._exam_state.cursor.image_index
        finding = self._exam_state.finding_list.current_finding
        if finding and (boxes := finding.lesion.get_boxes(image_index)):
            width, height = self._get_image_size(image_index)
            dx = x_steps * width / _KEYBOARD_STEPS_PER_IMAGE
            dy = y_steps * height / _KEYBOARD_STEPS_PER_IMAGE
            box = move_edges(boxes[0], edges, dx, dy, (width, height))
            if has_minimum_size(box):
                self._decision_editor.set_boxes(finding, image_index, [box, *boxes[1:]])

    def remove_boxes(self) -> None:
        """Remove the current finding's boxes from the current image."""
        image_index = self._exam_state.cursor.image_index
        finding = self._exam_state.finding_list.current_finding
        if finding and finding.lesion.get_boxes(image_index):
            self._decision_editor.set_boxes(finding, image_index, [])

    def _get_image_size(self, image_index: int) -> Point:
        height, width = self._exam_state.store.pixels(image_index).shape[:2]
        return width, height
