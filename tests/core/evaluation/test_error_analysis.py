import numpy as np
import pytest

from wcirs_core.evaluation.error_analysis import measure_traits
from wcirs_core.pixels import Box


@pytest.mark.parametrize(
    ("box", "colour", "label", "traits"),
    [
        ((40, 40, 60, 60), (200, 0, 0), "erosion", ["none of these"]),
        ((40, 40, 49, 49), (200, 0, 0), "vein", ["small", "rare class"]),
        ((40, 40, 60, 60), (172, 110, 70), "erosion", ["low contrast"]),
        ((10, 40, 30, 60), (172, 110, 70), "erosion", ["low contrast"]),  # beside the black border
        ((40, 40, 60, 60), (250, 250, 240), "erosion", ["glare"]),
        ((-30, -30, -10, -10), (0, 0, 0), "erosion", ["none of these"]),
    ],
)
def test_measure_traits_detects_each_trait(box, colour, label, traits):
    field = np.full((100, 100, 3), (170, 110, 70), np.uint8)
    field[:, :10] = 0
    field[box[1] : box[3], box[0] : box[2]] = colour
    assert list(measure_traits(field, Box(*box), label, common_classes={"erosion"})) == traits
