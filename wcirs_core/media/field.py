"""The field of view of a labelled frame, for training and evaluation."""

import numpy as np

from wcirs_core.media.outline import FieldOfView, compute_hull
from wcirs_core.media.views import find_views
from wcirs_core.pixels import RgbArray

__all__ = ["FieldOfView", "find_field"]


def find_field(image: RgbArray) -> FieldOfView:
    """Return one outline around all views of `image`, since its labels may refer to any."""
    first, *others = find_views(image)
    if not others:
        return first
    return FieldOfView.create_from_outline(
        compute_hull(np.concatenate([view.outline for view in (first, *others)]))
    )
