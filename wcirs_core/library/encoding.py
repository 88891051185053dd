"""Encode decoded images for the image store, and compute their records."""

from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

import cv2

from wcirs_core.control import Control
from wcirs_core.library.image_store import EncodedImage, ImageRecord
from wcirs_core.media.images import DecodedImage, ImageReader, ReaderProgress
from wcirs_core.media.similarity import StillComparer, create_thumbnail, crop_centre
from wcirs_core.pixels import RgbArray, encode_jpeg
from wcirs_core.threads import create_executor, iter_image_chunks, prefetch_items

_FIRST_BATCH_IMAGE_COUNT = 64  # small, so that the exam opens and its scan starts early
_MAX_BATCH_IMAGE_COUNT = 128
_MAX_BATCH_BYTES = 128 << 20  # of decoded pixels
_MAX_CONSECUTIVE_SECONDS = 2  # stills this close in time are never separated by a cut


class EncodedBatch(NamedTuple):
    images: list[EncodedImage]
    progress: ReaderProgress
    """The reader's counters after the last of `images`. The reader itself may be further ahead."""


class _EncodedField(NamedTuple):
    image: DecodedImage
    jpeg: bytes
    thumbnail: RgbArray
    colour: int
    burned_in_seconds: int | None

    @property
    def seconds(self) -> float | None:
        return (
            self.image.dicom_seconds if self.burned_in_seconds is None else self.burned_in_seconds
        )


def iter_encoded_batches(reader: ImageReader, control: Control) -> Generator[EncodedBatch]:
    """Yield the reader's images in batches. With spare cores, the next is encoded meanwhile."""
    builder = _RecordBuilder(reader)
    with (
        create_executor("encode") as executor,
        closing(prefetch_items(_submit_batches(executor, reader, control))) as batches,
    ):
        for fields, progress in batches:
            yield EncodedBatch(list(map(builder.build_image, fields)), progress)


def _submit_batches(
    executor: Executor, reader: ImageReader, control: Control
) -> Iterator[tuple[Iterator[_EncodedField], ReaderProgress]]:
    """Decode each batch, and yield an iterator that waits for `executor` to encode it."""
    images, max_image_count = iter(reader), min(_FIRST_BATCH_IMAGE_COUNT, _MAX_BATCH_IMAGE_COUNT)
    for first_image in images:
        batch = _take_batch(chain([first_image], images), max_image_count, control)
        chunks = iter_image_chunks(batch, lambda image: image.pixels.shape[:2])
        fields = chain.from_iterable(executor.map(_encode_fields, chunks))  # it consumes `chunks`
        yield fields, reader.get_progress()
        max_image_count = _MAX_BATCH_IMAGE_COUNT


def _take_batch(
    images: Iterator[DecodedImage], max_image_count: int, control: Control
) -> Iterator[DecodedImage]:
    for image_count, image in enumerate(islice(images, max_image_count), 1):
        control.check_interrupt()
        yield image
        if image_count * image.pixels.nbytes > _MAX_BATCH_BYTES:
            return


def _encode_fields(images: list[DecodedImage]) -> list[_EncodedField]:
    """Do the work that depends on no other image, and can therefore run on any thread."""
    encoded = []
    for image in images:
        field = image.crop_field()
        thumbnail = create_thumbnail(field)
        colour, seconds = _compute_mean_colour(thumbnail), image.read_burned_in_seconds()
        encoded.append(_EncodedField(image, encode_jpeg(field), thumbnail, colour, seconds))
    return encoded


class _RecordBuilder:
    """Computes the record fields that depend on preceding images. It takes images in order."""

    def __init__(self, reader: ImageReader) -> None:
        self._reader = reader
        self._previous: _EncodedField | None = None
        self._thumbnails: dict[int, RgbArray] = {}
        """The latest thumbnail by camera."""
        self._comparer = StillComparer()

    def build_image(self, encoded: _EncodedField) -> EncodedImage:
        image, jpeg, thumbnail, colour, burned_in_seconds = encoded
        camera = 0 if image.is_consecutive else image.view_index
        previous_thumbnail = self._thumbnails.get(camera)
        record = ImageRecord(
            number=image.image_index,
            clip=image.clip_index,
            frame=image.frame_index,
            cut=self._is_cut(encoded, previous_thumbnail),
            x=image.field.x,
            y=image.field.y,
            colour=colour,
            change=255
            if previous_thumbnail is None
            else int(cv2.norm(thumbnail, previous_thumbnail, cv2.NORM_INF)),
            burned_in_seconds=burned_in_seconds,
            dicom_seconds=image.dicom_seconds,
            view=image.view_index,
            view_count=image.view_count,
            is_consecutive=image.is_consecutive,
        )
        previous = self._previous and self._previous.image
        is_new_border = (
            not previous
            or previous.clip_index != image.clip_index
            or previous.is_card > image.is_card
        )
        self._previous, self._thumbnails[camera] = encoded, thumbnail
        return EncodedImage(record, jpeg, _encode_border(image) if is_new_border else None)

    def _is_cut(self, encoded: _EncodedField, previous_thumbnail: RgbArray | None) -> bool:
        if self._previous is None:
            return True
        previous, image = self._previous.image, encoded.image
        if previous.view_count != image.view_count:
            return True
        if not all(self._reader.clips[image.clip_index].is_still for image in (previous, image)):
            return previous.clip_index != image.clip_index
        if self._reader.import_version == 1 or image.view_index or previous_thumbnail is None:
            return False
        is_same_scene = self._comparer.is_same_scene(previous_thumbnail, encoded.thumbnail)
        start, end = self._previous.seconds, encoded.seconds
        if start is None or end is None:
            return not is_same_scene
        return not (is_same_scene or abs(end - start) <= _MAX_CONSECUTIVE_SECONDS)


def _compute_mean_colour(thumbnail: RgbArray) -> int:
    red, green, blue, _ = map(round, cv2.mean(crop_centre(thumbnail)))
    return red << 16 | green << 8 | blue


def _encode_border(image: DecodedImage) -> bytes | None:
    border = image.field.extract_border(image.pixels)
    return None if border is None else encode_jpeg(border, quality=80)
