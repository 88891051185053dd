"""Split an elongated view into overlapping square tiles, and merge the tiles' detections."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from wcirs_core.detection.boxes import compute_overlap_mask
from wcirs_core.domain.lesion import Detection
from wcirs_core.pixels import RgbArray
from wcirs_core.threads import iter_chunks

DetectTiles = Callable[[Sequence[RgbArray]], list[list[Detection]]]

_MAX_TILE_COUNT = 31  # square tiles up to an aspect ratio of 16; longer tiles beyond it
_MIN_CHUNK_SIZE = 8


class Tile(NamedTuple):
    x: int
    y: int
    pixels: RgbArray


def split_into_tiles(view: RgbArray, max_aspect_ratio: float) -> list[Tile]:
    """Return `view` itself up to `max_aspect_ratio`, and else tiles that overlap by about half."""
    height, width = view.shape[:2]
    short_side, long_side = sorted((height, width))
    if long_side <= max_aspect_ratio * short_side:
        return [Tile(0, 0, view)]
    tile_length = max(short_side, math.ceil(2 * long_side / (_MAX_TILE_COUNT + 1)))
    tile_count = max(2, round(2 * long_side / tile_length) - 1)
    offsets = np.linspace(0, long_side - tile_length, tile_count).round().astype(int).tolist()
    if width > height:
        return [Tile(x, 0, view[:, x : x + tile_length]) for x in offsets]
    return [Tile(0, y, view[y : y + tile_length]) for y in offsets]


def detect_in_tiles(
    views: Sequence[RgbArray], detect: DetectTiles, max_aspect_ratio: float
) -> list[list[Detection]]:
    """Return each view's detections, by descending score and in view coordinates."""
    tiles_by_view = [split_into_tiles(view, max_aspect_ratio) for view in views]
    pixels = (tile.pixels for tile in chain.from_iterable(tiles_by_view))
    # The caller has sized `views` for the engine's memory, so tiles go in batches of that size.
    chunks = iter_chunks(pixels, max(len(views), _MIN_CHUNK_SIZE))
    results = chain.from_iterable(map(detect, chunks))
    return [_merge_detections(tiles, [next(results) for _ in tiles]) for tiles in tiles_by_view]


def _merge_detections(tiles: list[Tile], detections: list[list[Detection]]) -> list[Detection]:
    """Keep the highest-scoring detection of a lesion that several tiles contain."""
    if len(tiles) == 1:
        return detections[0]
    candidates = [
        detection._replace(box=detection.box.shift_by(tile.x, tile.y))
        for tile, tile_detections in zip(tiles, detections, strict=True)
        for detection in tile_detections
    ]
    merged: list[Detection] = []
    for candidate in sorted(candidates, key=lambda detection: -detection.score):
        boxes = np.array([detection.box for detection in merged], np.float32).reshape(-1, 4)
        if not compute_overlap_mask(np.array(candidate.box, np.float32), boxes).any():
            merged.append(candidate)
    return merged
