"""The teacher: DINOv2 (Oquab et al., 2023) with a one-level detection head.

DINOv2 was pretrained without labels on 142 million images, so it generalises from few patients.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wcirs_core.network.backbone import create_timm_model
from wcirs_core.network.detector import IMAGENET_DEVIATION, IMAGENET_MEAN
from wcirs_core.network.tensor_ops import convert_to_planes, create_grid, decode_boxes, gather_cells

_HEAD_WIDTH = 512
_PRIOR_LOGIT, _PRIOR_LOG_DISTANCE = -4.0, -1.5
_UNREAD_OUTPUT = -12.0  # no lesion and an empty box


class TeacherPredictions(NamedTuple):
    """The outputs for each cell. `InferenceNetwork` reads them as it reads a `Network`'s."""

    features: Tensor  # batch x patches that were read x width
    logits: Tensor  # batch x cells x (classes + 1); the last is for any lesion
    distances: Tensor  # batch x cells x 4: to the left, top, right and bottom of the box
    image_size: int

    @property
    def class_logits(self) -> Tensor:
        return self.logits[..., :-1]

    @property
    def lesion_logits(self) -> Tensor:
        return self.logits[..., -1]

    @property
    def centres(self) -> Tensor:
        return create_grid(math.isqrt(self.logits.shape[1]), self.logits.device).flatten(0, 1)

    def decode_boxes(self) -> Tensor:
        """Return batch x cells x (x1, y1, x2, y2), in the pixels of the input images."""
        return (decode_boxes(self.distances, self.centres) + 1) * self.image_size / 2


class Teacher(nn.Module):
    """Takes batch x height x width x RGB values from 0 to 255, at any square size."""

    def __init__(
        self,
        backbone: str,
        input_size: int,
        class_count: int,
        pretrained: bool = False,
        block_count: int | None = None,
    ) -> None:
        """Images are resized to `input_size`. `block_count` keeps only the first blocks."""
        super().__init__()
        self.input_size, self.uses_bf16 = input_size, False
        self.body = create_timm_model(
            backbone, pretrained, img_size=input_size, dynamic_img_size=False, num_classes=0
        )
        self.body.blocks = self.body.blocks[:block_count]
        output_layer = nn.Linear(_HEAD_WIDTH, class_count + 1 + 4)
        nn.init.constant_(output_layer.bias[:-4], _PRIOR_LOGIT)
        nn.init.constant_(output_layer.bias[-4:], _PRIOR_LOG_DISTANCE)
        self.head = nn.Sequential(
            nn.Linear(self.body.embed_dim, _HEAD_WIDTH), nn.GELU(), output_layer
        )
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.deviation = nn.Buffer(torch.tensor(IMAGENET_DEVIATION).view(3, 1, 1))

    @property
    def grid_size(self) -> int:
        """The number of patches, and so of cells, along a side."""
        return int(self.body.patch_embed.grid_size[0])

    def compile_blocks(self) -> None:
        for block in self.body.blocks:
            block.compile(dynamic=False)

    def forward(self, images: Tensor, patch_indices: Tensor | None = None) -> TeacherPredictions:
        """Read all patches, or only each image's `patch_indices`; the others predict no lesion."""
        planes, image_size = convert_to_planes(images), int(images.shape[1])
        if image_size != self.input_size:
            planes = functional.interpolate(
                planes, self.input_size, mode="bicubic", antialias=image_size > self.input_size
            )
        with torch.autocast(images.device.type, torch.bfloat16, self.uses_bf16):
            features = self._encode_patches((planes - self.mean) / self.deviation, patch_indices)
        outputs = self.head(features).float()
        if patch_indices is not None:
            unread = torch.full_like(outputs[:, :1], _UNREAD_OUTPUT).repeat(1, self.grid_size**2, 1)
            outputs = unread.scatter(1, patch_indices[..., None].expand_as(outputs), outputs)
        distances = outputs[..., -4:].clamp(max=1).exp()
        return TeacherPredictions(features, outputs[..., :-4], distances, image_size)

    def _encode_patches(self, planes: Tensor, patch_indices: Tensor | None) -> Tensor:
        body = self.body
        patches = body.patch_embed(planes) + body.pos_embed[:, 1:]
        if patch_indices is not None:
            patches = gather_cells(patches, patch_indices)
        class_tokens = (body.cls_token + body.pos_embed[:, :1]).expand_as(patches[:, :1])
        tokens: Tensor = body.norm(body.blocks(torch.cat([class_tokens, patches], 1)))
        return tokens[:, 1:].float()
