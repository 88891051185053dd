"""Find duplicate images, including resized or recompressed copies."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wcirs_core.pixels import RgbArray

Fingerprint = NDArray[np.float32]

_MIN_COSINE_SIMILARITY = 0.97  # between the fingerprints of duplicates
_THUMBNAIL_SIZE, _FREQUENCY_COUNT = 32, 12
_HASH_ROUND_COUNT, _HASH_BIT_COUNT = 32, 32
# Every capsule image is bright in the centre, so higher frequencies get larger weights.
_FREQUENCY_WEIGHTS = np.hypot(*np.mgrid[:_FREQUENCY_COUNT, :_FREQUENCY_COUNT]).astype(np.float32)


def compute_fingerprint(image: RgbArray) -> Fingerprint:
    """Return a unit vector of the low DCT frequencies of the image's text-free centre."""
    top, left = (size // 5 for size in image.shape[:2])
    centre_crop = image[top : len(image) - top, left : image.shape[1] - left]
    grey = cv2.cvtColor(centre_crop, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(
        grey, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA
    ).astype(np.float32)
    coefficients = cv2.dct(thumbnail)[:_FREQUENCY_COUNT, :_FREQUENCY_COUNT] * _FREQUENCY_WEIGHTS
    coefficients[0, 0] = 1  # gives all blank images the same fingerprint
    return np.asarray(coefficients.ravel() / np.linalg.norm(coefficients), np.float32)


def find_duplicates(fingerprints: NDArray[np.float32]) -> list[int]:
    """Return a cluster id for each fingerprint; duplicates have the same id.

    Comparing all pairs would take quadratic time. Instead, each round sorts the fingerprints by a
    random-hyperplane hash, which makes duplicates adjacent, and compares only adjacent pairs.
    """
    rng, pairs = np.random.default_rng(0), []
    for _ in range(_HASH_ROUND_COUNT):
        hyperplanes = rng.standard_normal((fingerprints.shape[1], _HASH_BIT_COUNT), np.float32)
        order = np.argsort(
            (fingerprints @ hyperplanes > 0) @ (1 << np.arange(_HASH_BIT_COUNT)), kind="stable"
        )
        sorted_fingerprints = fingerprints[order]
        is_duplicate = (
            np.einsum("ij,ij->i", sorted_fingerprints[1:], sorted_fingerprints[:-1])
            >= _MIN_COSINE_SIMILARITY
        )
        pairs.append([order[1:][is_duplicate], order[:-1][is_duplicate]])
    edges = np.concatenate(pairs, axis=1)
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(fingerprints),) * 2)
    cluster_ids: list[int] = connected_components(graph, directed=False)[1].tolist()
    return cluster_ids
