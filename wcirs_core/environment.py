"""Environment variables that disable dependencies' telemetry and limit their resource use."""

import os
from pathlib import Path

from platformdirs import user_cache_path

MAX_IMAGE_SIZE = 4096
"""The maximum width or height of an image, in pixels."""


def get_cache_directory() -> Path:
    """Return the directory for files that can be regenerated and contain no patient data."""
    return user_cache_path("wcirs", appauthor=False)


def configure_environment() -> None:
    """Set the variables. Dependencies read them on import, so call this before importing any."""
    # These enforce privacy and the image size limit, so they override the user's values.
    os.environ.update(
        HF_HUB_DISABLE_TELEMETRY="1",
        OPENCV_IO_MAX_IMAGE_PIXELS=str(4 * MAX_IMAGE_SIZE**2),
        OPENVINO_TELEMETRY_OPTOUT="1",
        YOLO_AUTOINSTALL="false",
        YOLO_OFFLINE="true",
    )
    # Each core processes whole images, so OpenCV's thread pool would only busy-wait between calls.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("YOLO_CONFIG_DIR", str(get_cache_directory()))
    os.environ.setdefault("YOLO_VERBOSE", "false")
