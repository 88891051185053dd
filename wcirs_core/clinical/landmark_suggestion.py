"""Decode an exam's region probabilities as stomach, small bowel and colon, in that order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MIN_PROBABILITY = 0.1  # bounds the evidence of one image
_LOG_PRIORS = (0.0, 0.5, 0.0)  # an ambiguous image counts as small bowel
_MIN_EVIDENCE = 3.0
_MIN_EVIDENCE_PER_IMAGE = 0.002  # a few images at either end of a whole exam are not a region
_MIN_MEAN_PROBABILITY = 0.7  # nor is a long run of ambiguous images, such as a dirty ileum


class SuggestedLandmarks(NamedTuple):
    """Image indices that a model proposes. None if the exam does not show that transition."""

    first_duodenal: int | None = None
    first_caecal: int | None = None


def suggest_landmarks(region_probabilities: ArrayLike) -> SuggestedLandmarks:
    """Return the most probable transitions, in time linear in the number of images.

    `region_probabilities` is images x (stomach, small bowel, colon), in capture order. Any region
    may be absent. A transition needs evidence, a sum of log-likelihood ratios, on both sides.
    """
    probabilities = np.asarray(region_probabilities, np.float64).reshape(-1, 3)
    log_likelihoods = np.log(probabilities.clip(_MIN_PROBABILITY)) + _LOG_PRIORS
    stomach, small_bowel, colon = np.pad(log_likelihoods, ((1, 0), (0, 0))).cumsum(0).T
    # At each index: the gain over small bowel if the stomach ends there, or the colon starts there.
    stomach_gains = stomach - small_bowel
    colon_gains = (colon[-1] - colon) - (small_bowel[-1] - small_bowel)
    caecal = int(np.argmax(np.maximum.accumulate(stomach_gains) + colon_gains))
    duodenal = int(np.argmax(stomach_gains[: caecal + 1]))
    duodenal_evidence = stomach_gains[duodenal] - max(0, stomach_gains[caecal])
    caecal_evidence = colon_gains[caecal] - max(0, colon_gains[duodenal])
    min_evidence = max(_MIN_EVIDENCE, _MIN_EVIDENCE_PER_IMAGE * len(probabilities))

    def is_supported(evidence: float, region: NDArray[np.float64]) -> bool:
        return evidence >= min_evidence and bool(region.mean() >= _MIN_MEAN_PROBABILITY)

    return SuggestedLandmarks(
        duodenal if is_supported(duodenal_evidence, probabilities[:duodenal, 0]) else None,
        caecal if is_supported(caecal_evidence, probabilities[caecal:, 2]) else None,
    )
