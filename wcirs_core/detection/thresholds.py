"""Give a model another threshold. The threshold is part of the card, and so of the model's hash."""

from dataclasses import replace

from wcirs_core.detection.model import Model
from wcirs_core.domain.model_card import ORIGINAL_HASH_KEY, ModelCard, Thresholds
from wcirs_core.errors import InvalidInputError

MIN_THRESHOLD = 0.01
_ORIGINAL_KEEP_KEY = "original_keep_threshold"


def override_threshold(model: Model, threshold: float) -> Model:
    """Return `model` with `threshold` as the minimum score of a finding.

    The card records the original model, and omits the results that depend on its threshold.
    """
    if not MIN_THRESHOLD <= threshold <= 1:
        raise InvalidInputError(
            f"The threshold must be from {MIN_THRESHOLD} to 1; got {threshold}."
        )
    card = model.card
    omitted_metrics = dict.fromkeys(("sensitivity", "specificity", "top_label_right"))
    # An earlier override may have lowered `keep`, which makes a scan store more detections.
    original_keep = float(card.training.get(_ORIGINAL_KEEP_KEY, card.thresholds.keep))
    provenance = {
        ORIGINAL_HASH_KEY: get_network_hash(card, model.sha256),
        _ORIGINAL_KEEP_KEY: original_keep,
    }
    updates = {
        "thresholds": Thresholds(flag=threshold, keep=min(threshold, original_keep)),
        "training": {**card.training, **provenance},
        "results": tuple(metrics.model_copy(update=omitted_metrics) for metrics in card.results),
    }
    return replace(model, card=card.model_copy(update=updates))


def get_network_hash(card: ModelCard, sha256: str) -> str:
    """Return the hash of the model with `card` and `sha256` before any change of threshold."""
    return str(card.training.get(ORIGINAL_HASH_KEY, sha256))
