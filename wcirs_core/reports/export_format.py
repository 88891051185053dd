"""The export formats, in a separate module so that the CLI lists them without any writer."""

from enum import StrEnum


class ExportFormat(StrEnum):
    CSV = "csv"
    IMAGES = "images"
    YOLO = "yolo"
    COCO = "coco"
    REDCAP = "redcap"
