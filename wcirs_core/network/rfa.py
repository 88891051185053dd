"""The receptive-field branches of RFAHeadDetect (Eq. 15-16).

The paper cites RFAConv, but its equations describe selective kernels. We follow the equations.
"""

from torch import Tensor, nn

from wcirs_core.network.depthwise import WideDepthwise

KERNELS = (3, 5, 7)


class ReceptiveFieldMix(nn.Module):
    """Depthwise branches of three sizes, mixed by a softmax at each position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(WideDepthwise(width, size) for size in KERNELS)
        self.select = nn.Conv2d(width, len(KERNELS), 1)
        for branch in self.branches.parameters():
            # Near the identity, so that the towers start from unblurred features.
            noise = branch.detach() * 0.1
            nn.init.dirac_(branch, groups=width).data.add_(noise)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.select(x).softmax(1).to(x.dtype).chunk(len(KERNELS), 1)  # Eq. 16
        small, medium, large = (
            weight * branch(x) for weight, branch in zip(weights, self.branches, strict=True)
        )
        mixed: Tensor = small + medium + large  # Eq. 15
        return mixed
