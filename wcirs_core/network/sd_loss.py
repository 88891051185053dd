"""SD Loss (Eq. 17-18): small lesions weigh more in the box loss.

The paper gives the scale s no unit, and the unit changes lambda several hundredfold. Here s is
the box's area in input pixels, and lambda is normalised so that the loss keeps its overall size.
"""

from torch import Tensor

MIN_BOX_AREA = 16.0
"""A floor in place of Eq. 18's epsilon, so that one degenerate box cannot take all the weight."""


def compute_scale_dynamic_weights(boxes: Tensor, weights: Tensor) -> Tensor:
    """Return `weights` times lambda for each box (x1, y1, x2, y2), rescaled to the same sum."""
    area = (boxes[:, 2:] - boxes[:, :2]).float().prod(1).clamp(min=MIN_BOX_AREA)
    scaled = weights * area.rsqrt()  # Eq. 18
    return scaled * weights.sum() / scaled.sum().clamp(min=1e-12)
