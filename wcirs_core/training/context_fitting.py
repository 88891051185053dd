"""Fit a context head by weighted logistic regression on a trained network's frozen features."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wcirs_core.datasets.context_labels import (
    FrameCategory,
    categorise_frames,
    list_missing_labels,
)
from wcirs_core.datasets.frames import LabelledFrame
from wcirs_core.network.context_head import ContextHead
from wcirs_core.network.detector import Network
from wcirs_core.network.folding import fold_batch_norm
from wcirs_core.pixels import resize_square
from wcirs_core.threads import iter_chunks

Targets = Mapping[FrameCategory, tuple[int, float]]
"""The target class and the total weight of the frames of each category."""

_QUALITY_TARGETS: Targets = {
    FrameCategory.CLEAN_VIEW: (1, 1.0),
    FrameCategory.REDUCED_VIEW: (0, 1.3),
    # Mostly faecal content, and from many more patients than the reduced views.
    FrameCategory.COLON: (0, 0.3),
    # With no weight, another capsule's villi score as debris; with 0.3, its debris scores as clean.
    FrameCategory.OTHER_SOURCE: (1, 0.04),
}
_REGION_TARGETS: Targets = {
    FrameCategory.STOMACH: (0, 1.0),
    FrameCategory.CLEAN_VIEW: (1, 0.6),
    FrameCategory.LESION: (1, 0.4),
    FrameCategory.REDUCED_VIEW: (1, 0.3),
    FrameCategory.OTHER_SOURCE: (1, 0.2),
    FrameCategory.COLON: (2, 1.0),
}
_QUALITY_L2_PENALTY, _REGION_L2_PENALTY = 0.05, 0.003
_ITERATION_COUNT = 60
_MIN_DEVIATION = 0.01  # so that a nearly constant feature does not amplify rounding errors
_MAX_STRATUM_SIZE = 80
_BATCH_SIZE = 16


def fit_context_head(network: Network, frames: Sequence[LabelledFrame], input_size: int) -> None:
    """Fit a context head on the training `frames`, and attach it to `network`.

    No other weight changes. If a context label is missing from `frames`, `network` is unchanged.
    """
    if list_missing_labels(frames):
        return
    sample = [frames[index] for index in sample_strata(frames)]
    features = extract_pooled_features(network, sample, input_size)
    fit_head_weights(network.attach_context_head(), features, sample)
    network.to(network.mean.device)


def sample_strata(frames: Sequence[LabelledFrame]) -> list[int]:
    """Return the indices of up to `_MAX_STRATUM_SIZE` evenly spaced frames of each stratum."""
    strata: dict[tuple[FrameCategory, str], list[int]] = {}
    for index, stratum in enumerate(_list_strata(frames)):
        strata.setdefault(stratum, []).append(index)
    return [
        indices[position]
        for indices in strata.values()
        for position in np.unique(
            np.linspace(0, len(indices) - 1, _MAX_STRATUM_SIZE).round().astype(int)
        )
    ]


def extract_pooled_features(
    network: Network, frames: Sequence[LabelledFrame], input_size: int
) -> Tensor:
    """Return the context head's input for each of `frames`, on the CPU."""
    network = fold_batch_norm(network)
    images = (resize_square(frame.read_field_pixels(), input_size) for frame in frames)
    batches = []
    with torch.no_grad():
        for batch in iter_chunks(images, _BATCH_SIZE):
            levels = network.extract_features(
                torch.from_numpy(np.stack(batch)).to(network.mean.device)
            )
            batches.append(network.pool_context_features(levels, network.neck(levels)).cpu())
    return torch.cat(batches)


def fit_head_weights(head: ContextHead, features: Tensor, frames: Sequence[LabelledFrame]) -> None:
    """Fit `head` in place to `features`, which has one row for each of `frames`."""
    strata = _list_strata(frames)
    head.mean.copy_(features.mean(0))
    head.deviation.copy_(features.std(0) + _MIN_DEVIATION)
    features = head.standardise_features(features)
    _fit_layer(head.quality, features, strata, _QUALITY_TARGETS, _QUALITY_L2_PENALTY)
    _fit_layer(head.region, features, strata, _REGION_TARGETS, _REGION_L2_PENALTY)


def _list_strata(frames: Sequence[LabelledFrame]) -> list[tuple[FrameCategory, str]]:
    return list(zip(categorise_frames(frames), (frame.group for frame in frames), strict=True))


def _fit_layer(
    layer: nn.Linear,
    features: Tensor,
    strata: Sequence[tuple[FrameCategory, str]],
    targets: Targets,
    l2_penalty: float,
) -> None:
    """Minimise the cross-entropy, in which the groups of a category have equal weight."""
    stratum_sizes = Counter(strata)
    group_counts = Counter(category for category, _ in stratum_sizes)
    classes, weights = torch.zeros(len(strata), dtype=torch.long), torch.zeros(len(strata))
    for index, (category, group) in enumerate(strata):
        classes[index], weight = targets.get(category, (0, 0.0))
        weights[index] = weight / (group_counts[category] * stratum_sizes[category, group])
    is_used = weights > 0
    inputs = features[is_used, : layer.in_features]
    classes, weights = classes[is_used], weights[is_used] / weights.sum()
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    optimizer = torch.optim.LBFGS(
        layer.parameters(), max_iter=_ITERATION_COUNT, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        logits = layer(inputs)
        if layer.out_features == 1:  # a sigmoid is a softmax whose first logit is 0
            logits = functional.pad(logits, (1, 0))
        losses = functional.cross_entropy(logits, classes, reduction="none")
        loss = losses @ weights + l2_penalty * layer.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
