"""Fold batch normalisation into the preceding convolution, for inference."""

import copy
from typing import TypeVar

import torch
from timm.layers import ConvNormAct
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval
from ultralytics.nn.modules import Conv

ModuleType = TypeVar("ModuleType", bound=nn.Module)


def fold_batch_norm(network: ModuleType) -> ModuleType:
    """Return a folded copy. WConv and wide depthwise convolutions retain their normalisation."""
    network = copy.deepcopy(network).eval()
    for block in list(network.modules()):
        if not isinstance(block, Conv | ConvNormAct):
            continue
        if type(block.conv) is nn.Conv2d and isinstance(block.bn, nn.BatchNorm2d):
            block.conv = fuse_conv_bn_eval(block.conv, block.bn)
            block.bn = getattr(block.bn, "act", nn.Identity())  # timm's includes the activation
    return network.to(memory_format=torch.channels_last)
