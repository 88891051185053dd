"""Backbones, which map normalised images to features at strides 8, 16 and 32."""

import logging
from typing import Any

import timm
from torch import Tensor, nn
from ultralytics.nn.modules import A2C2f, C3k2, Conv

from wcirs_core.domain.architecture import YOLO_BACKBONE, Architecture, NetworkComponent, Scale
from wcirs_core.errors import ModelFileError
from wcirs_core.network.depthwise import replace_wide_depthwise
from wcirs_core.network.wconv import wrap_downsampling_convolutions

# timm warns that it has dropped the ImageNet classifier, which is intended.
logging.getLogger("timm").setLevel(logging.ERROR)


class YoloBackbone(nn.Module):
    """Layers 0 to 8 of YOLOv12."""

    def __init__(self, scale: Scale) -> None:
        super().__init__()
        p1, p2, p3, p4, p5 = scale.widths
        use_c3k = scale is Scale.M
        self.widths = [p4, p4, p5]
        self.layers = nn.Sequential(
            Conv(3, p1, 3, 2),
            Conv(p1, p2, 3, 2),
            C3k2(p2, p3, 1, use_c3k, 0.25),
            Conv(p3, p3, 3, 2),
            C3k2(p3, p4, 1, use_c3k, 0.25),
            Conv(p4, p4, 3, 2),
            A2C2f(p4, p4, 2, True, 4),
            Conv(p4, p5, 3, 2),
            A2C2f(p5, p5, 2, True, 1),
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        p3 = self.layers[:5](x)
        p4 = self.layers[5:7](p3)
        return [p3, p4, self.layers[7:](p4)]


class TimmBackbone(nn.Module):
    """A convolutional network from timm. Its last level, often very wide, is narrowed to fit."""

    def __init__(self, name: str, scale: Scale, pretrained: bool) -> None:
        super().__init__()
        body = create_timm_model(name, pretrained, features_only=True, out_indices=(-3, -2, -1))
        replace_wide_depthwise(body)
        p3, p4, p5 = body.feature_info.channels()
        self.widths = [p3, p4, scale.widths[-1]]
        self.body = body
        self.narrow = Conv(p5, scale.widths[-1])

    def forward(self, x: Tensor) -> list[Tensor]:
        p3, p4, p5 = self.body(x)
        return [p3, p4, self.narrow(p5)]


def create_timm_model(name: str, pretrained: bool, **settings: object) -> Any:
    """Call `timm.create_model`, and convert its errors to `ModelFileError`."""
    try:
        return timm.create_model(name, pretrained, **settings)
    except (OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ModelFileError(f"The backbone {name} cannot be loaded: {cause}.") from None


def build_backbone(architecture: Architecture, pretrained: bool) -> YoloBackbone | TimmBackbone:
    """Build the backbone. `pretrained` downloads the ImageNet weights of a timm backbone."""
    name = architecture.backbone
    backbone: YoloBackbone | TimmBackbone
    if name == YOLO_BACKBONE:
        backbone = YoloBackbone(architecture.scale)
    elif timm.is_model(name):
        backbone = TimmBackbone(name, architecture.scale, pretrained)
    else:
        raise ModelFileError(
            f"The backbone {name} is neither {YOLO_BACKBONE} nor a model of timm's."
        )
    if NetworkComponent.WCONV in architecture.parts:
        try:
            wrap_downsampling_convolutions(backbone)
        except ValueError as error:
            raise ModelFileError(f"The backbone {name} cannot be used: {error}.") from None
    return backbone
