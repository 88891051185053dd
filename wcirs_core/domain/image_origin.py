"""The camera and capsule time that an image comes from."""

import math
from typing import NamedTuple


class ImageOrigin(NamedTuple):
    """The camera and the capsule time of an image."""

    camera: int = 0
    camera_count: int = 1
    """The difference in image index between consecutive images of `camera`."""
    seconds: float = math.nan
