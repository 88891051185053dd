"""The image record that all annotation formats share."""

from dataclasses import dataclass

from wcirs_core.reports.annotations.selection import ImageConsensus


@dataclass
class ExportedImage:
    """An image with its agreed annotations. `patient` and `exam` are pseudonyms."""

    exam_id: int
    patient: str
    exam: str
    image_index: int
    consensus: ImageConsensus
    camera: int
    """The camera index, from 0."""
    file: str = ""
    """The path relative to the export directory, or "" if the image file is not exported."""
    size: tuple[int, int] = (0, 0)
    """Width and height in pixels."""

    @property
    def name(self) -> str:
        return f"{self.patient}_{self.exam}_{self.image_index + 1:06}"
