"""The description from which a network is built. It imports no torch, so a card can hold it."""

from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, Field

YOLO_BACKBONE = "yolov12"
STRIDES = (8, 16, 32)
CELLS_PER_LESION = 4
"""A lesion is scored by the mean of this many cells, in training and in a scan."""

BASELINE_VARIANT = "YOLOv12"


class NetworkComponent(StrEnum):
    """The paper's five additions to YOLOv12."""

    WCONV = "wconv"
    CSFM = "csfm"
    IIA = "iia"
    RFA = "rfa"
    SD = "sd"


class Scale(StrEnum):
    """YOLOv12's sizes, and a tiny one whose deepest level is half as wide as n's."""

    T = "t"
    N = "n"
    S = "s"
    M = "m"

    @property
    def widths(self) -> tuple[int, int, int, int, int]:
        """Channels at strides 2, 4, 8, 16 and 32."""
        return {
            Scale.T: (16, 32, 64, 128, 128),
            Scale.N: (16, 32, 64, 128, 256),
            Scale.S: (32, 64, 128, 256, 512),
            Scale.M: (64, 128, 256, 512, 512),
        }[self]


# A bare name only: timm would follow "hf-hub:" or "local-dir:" in a card to other files.
BackboneName = Annotated[str, Field(pattern=r"^[a-z0-9_.]+$")]


class Architecture(BaseModel, frozen=True):
    """The backbone, scale and WCIRS components of a network."""

    backbone: BackboneName = YOLO_BACKBONE
    scale: Scale = Scale.N
    parts: tuple[NetworkComponent, ...] = tuple(NetworkComponent)
    box_bins: Annotated[int, Field(ge=2, le=32)] = 16


class SecondStageArchitecture(BaseModel, frozen=True):
    """A truncated vision transformer that reads only some patches of an image."""

    backbone: BackboneName = "vit_small_patch14_dinov2.lvd142m"
    block_count: Annotated[int, Field(ge=1)] = 10
    patch_count: Annotated[int, Field(ge=16)] = 80
    """How many patches it reads: those that the first stage scores highest."""


def compute_box_bins(input_size: int) -> int:
    """Return the fewest bins, up to YOLOv12's 16, with which the coarsest level spans the input."""
    return max(2, min(16, input_size // STRIDES[-1] + 1))


_COMPONENT_SUBSETS = [
    *((component,) for component in NetworkComponent),
    *(
        tuple(component for component in NetworkComponent if component != omitted)
        for omitted in NetworkComponent
    ),
    tuple(NetworkComponent),
]
VARIANTS: dict[str, tuple[NetworkComponent, ...]] = {BASELINE_VARIANT: ()} | {
    "".join(component[0] for component in subset).upper(): subset for subset in _COMPONENT_SUBSETS
}
"""The paper's ablation variants, named by the initials of their components."""
