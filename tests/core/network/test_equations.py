"""Compare each component with an element-wise transcription of its equations."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from torch import nn

from wcirs_core.network.csfm import CSFM
from wcirs_core.network.iia import IIAFusion
from wcirs_core.network.rfa import ReceptiveFieldMix
from wcirs_core.network.sd_loss import compute_scale_dynamic_weights
from wcirs_core.network.wconv import WConv


def randomise_weights(module):
    """Randomise every weight, because neutral initial values would hide a wiring error."""
    torch.manual_seed(0)
    for value in module.double().state_dict().values():
        if value.is_floating_point():
            value.copy_(torch.rand_like(value) - 0.5)
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.running_var += 1
    return module.eval().requires_grad_(False)


def create_features(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def run_module(module, *inputs):
    return module(*(torch.from_numpy(x)[None] for x in inputs))[0].numpy()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=0)


def convolve(conv, x, alpha=None):
    """Compute Eq. 2, or Eq. 3 if `alpha` is given."""
    weight, (size, _), (stride, _) = conv.weight.numpy(), conv.kernel_size, conv.stride
    outputs, inputs = weight.shape[:2]
    y = np.zeros((outputs, *(math.ceil(length / stride) for length in x.shape[1:])))
    for output_channel, i, j in np.ndindex(y.shape):
        for channel, k, m in product(range(inputs), range(size), range(size)):
            row, column = i * stride + k - size // 2, j * stride + m - size // 2
            if 0 <= row < x.shape[1] and 0 <= column < x.shape[2]:
                source = x[output_channel if conv.groups > 1 else channel, row, column]
                importance = 1 if alpha is None else alpha[k * size + m, i, j]
                y[output_channel, i, j] += (
                    importance * weight[output_channel, channel, k, m] * source
                )
    return y if conv.bias is None else y + conv.bias.numpy()[:, None, None]


def convolve_normalise_silu(block, x):
    norm = block.bn
    mean, variance, gain, bias = (
        v.numpy()[:, None, None]
        for v in (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    )
    y = (convolve(block.conv, x) - mean) / np.sqrt(variance + norm.eps) * gain + bias
    return y * sigmoid(y)


def average_pool(x):
    return x.mean(axis=(1, 2), keepdims=True)


@pytest.mark.parametrize(("outputs", "groups"), [(5, 1), (4, 4)], ids=["dense", "depthwise"])
@pytest.mark.parametrize("stride", [1, 2])
def test_wconv_matches_eq_3_and_4(outputs, groups, stride):
    wconv, x = (
        randomise_weights(WConv(nn.Conv2d(4, outputs, 3, stride, 1, groups=groups))),
        create_features(4, 5, 6),
    )
    alpha = 2 * sigmoid(convolve(wconv.gate, x))
    np.testing.assert_allclose(run_module(wconv, x), convolve(wconv.conv, x, alpha), atol=1e-12)


@pytest.mark.parametrize("groups", [1, 4])
def test_wconv_initially_equals_wrapped_convolution(groups):
    conv, x = nn.Conv2d(4, 4, 3, 2, 1, groups=groups), torch.randn(2, 4, 8, 8)
    torch.testing.assert_close(WConv(conv)(x), conv(x))


def test_csfm_matches_eq_6_to_9():
    csfm, lateral, deep = (
        randomise_weights(CSFM(3, 4, 5)),
        create_features(3, 4, 6),
        create_features(4, 4, 6),
    )
    concatenated = np.concatenate([lateral, deep])
    beta_channel = sigmoid(convolve(csfm.channel_gate, average_pool(concatenated)))
    refined = convolve_normalise_silu(csfm.project, beta_channel * concatenated)
    beta_spatial = sigmoid(convolve(csfm.lateral_gate, lateral) + convolve(csfm.deep_gate, deep))
    np.testing.assert_allclose(run_module(csfm, lateral, deep), beta_spatial * refined, atol=1e-12)


def test_iia_fusion_matches_eq_10_to_13():
    iia, inputs = randomise_weights(IIAFusion(4)), create_features(3, 4, 5, 4)
    joined = np.concatenate(inputs)
    squeezed = np.maximum(convolve(iia.squeeze, average_pool(joined)), 0)
    a_c = 2 * sigmoid(convolve(iia.excite, squeezed))
    a_s = 2 * sigmoid(convolve(iia.spatial, np.stack([joined.mean(axis=0), joined.max(axis=0)])))
    a_x = 3 * softmax(convolve(iia.interaction, joined))
    weighted = np.concatenate(
        [inputs[i] * (a_c[4 * i : 4 * i + 4] * a_s * a_x[i]) for i in range(3)]
    )
    fused = convolve(iia.expand, convolve_normalise_silu(iia.compress, weighted)) + weighted
    np.testing.assert_allclose(run_module(iia, *inputs), fused, atol=1e-12)


def test_receptive_field_mix_matches_eq_15_and_16():
    mix, x = randomise_weights(ReceptiveFieldMix(3)), create_features(3, 8, 5)
    beta = softmax(convolve(mix.select, x))
    assert [branch.kernel_size[0] for branch in mix.branches] == [3, 5, 7]
    expected = sum(beta[r] * convolve(branch, x) for r, branch in enumerate(mix.branches))
    np.testing.assert_allclose(run_module(mix, x), expected, atol=1e-12)


def test_scale_dynamic_weights_match_eq_18():
    boxes, weights = [[0, 0, 10, 10], [5, 5, 45, 45], [3, 3, 3, 9]], [0.5, 1.0, 0.25]
    lambdas = [1 / math.sqrt(max((x2 - x1) * (y2 - y1), 16)) for x1, y1, x2, y2 in boxes]
    mean = sum(lambda_ * weight for lambda_, weight in zip(lambdas, weights, strict=True)) / sum(
        weights
    )
    expected = [lambda_ / mean * weight for lambda_, weight in zip(lambdas, weights, strict=True)]
    assert compute_scale_dynamic_weights(
        torch.tensor(boxes), torch.tensor(weights)
    ).tolist() == pytest.approx(expected)
