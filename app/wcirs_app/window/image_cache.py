"""Load an exam's images as `QImage`s, and map them to screen coordinates."""

from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import lru_cache, partial

import simplejpeg
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QImage, QPainter

from wcirs_app.state.enhancement import NO_ENHANCEMENT, Enhancement, enhance_image
from wcirs_app.window import theme
from wcirs_core.errors import EXPECTED_ERRORS, format_error
from wcirs_core.library.image_store import ImageStore
from wcirs_core.pixels import Box, RgbArray
from wcirs_core.threads import WORKER_COUNT

_MAX_CACHE_BYTES = 64 << 20
_MIN_CACHE_SIZE = 4
_MIN_THUMBNAIL_CACHE_SIZE = 72


def convert_to_qimage(pixels: RgbArray) -> QImage:
    """Return a copy of `pixels` in the format that Qt paints fastest."""
    height, width = pixels.shape[:2]
    view = QImage(pixels.data, width, height, pixels.strides[0], QImage.Format.Format_RGB888)
    return view.convertToFormat(QImage.Format.Format_RGB32)


class ImageCache:
    """An LRU cache of images. `get_image` uses the detector's decoder, so both get equal pixels."""

    def __init__(self, store: ImageStore) -> None:
        self._thread_pool = ThreadPoolExecutor(WORKER_COUNT, "thumbnail")
        cache_size = _MAX_CACHE_BYTES // load_qimage(store, 0).sizeInBytes() + _MIN_CACHE_SIZE
        self._load_image = lru_cache(cache_size)(partial(load_qimage, store))
        # A separate cache, so that the many panes of a mosaic evict no full-size image.
        self._request_thumbnail = lru_cache(max(cache_size, _MIN_THUMBNAIL_CACHE_SIZE))(
            partial(_submit_thumbnail, self._thread_pool, store)
        )

    def close(self) -> None:
        self._thread_pool.shutdown()

    def get_image(self, image_index: int, enhancement: Enhancement = NO_ENHANCEMENT) -> QImage:
        return self._load_image(image_index, enhancement)

    def get_thumbnails(
        self, image_indices: Sequence[int], enhancement: Enhancement, min_size: int
    ) -> list[QImage]:
        """Return the images, decoded in parallel at the smallest scale that has `min_size` pixels.

        The `deviceIndependentSize` of each is its stored size, in which boxes are measured.
        """
        try:
            futures = [
                self._request_thumbnail(index, enhancement, min_size) for index in image_indices
            ]
            return [future.result() for future in futures]
        except (*EXPECTED_ERRORS, ValueError):  # `get_image` shows the error in the damaged pane
            return [self.get_image(index, enhancement) for index in image_indices]


def _submit_thumbnail(
    executor: Executor, store: ImageStore, image_index: int, enhancement: Enhancement, min_size: int
) -> Future[QImage]:
    def decode_thumbnail(jpeg: bytes) -> QImage:
        # The decoder's scaling averages pixels. Qt's skips some, which could hide a small lesion.
        pixels = simplejpeg.decode_jpeg(jpeg, min_height=min_size, min_width=min_size)
        qimage = convert_to_qimage(enhance_image(pixels, enhancement))
        _, stored_width, _, _ = simplejpeg.decode_jpeg_header(jpeg)
        qimage.setDevicePixelRatio(qimage.width() / stored_width)
        return qimage

    return executor.submit(decode_thumbnail, store.read_jpeg(image_index))


def load_qimage(
    store: ImageStore, image_index: int, enhancement: Enhancement = NO_ENHANCEMENT
) -> QImage:
    """Return the image at `image_index`, or an image of the error message if it cannot be read.

    This is called while painting, where a dialog would trigger another paint event.
    """
    try:
        return convert_to_qimage(enhance_image(store.pixels(image_index), enhancement))
    except EXPECTED_ERRORS as error:
        placeholder = QImage(336, 336, QImage.Format.Format_RGB32)
        placeholder.fill(theme.PANEL)
        with QPainter(placeholder) as painter:
            painter.setPen(theme.WARNING)
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(placeholder.rect(), flags, format_error(error))
        return placeholder


def fit_image_rect(qimage: QImage, bounds: QRectF) -> QRectF:
    """Return the largest rectangle with the aspect ratio of `qimage`, centred in `bounds`."""
    scale = min(bounds.width() / qimage.width(), bounds.height() / qimage.height())
    target_rect = QRectF(0, 0, qimage.width() * scale, qimage.height() * scale)
    target_rect.moveCenter(bounds.center())
    return target_rect


def map_box_to_screen(box: Box, qimage: QImage, target_rect: QRectF) -> QRectF:
    """Map `box` from pixels of `qimage` to the `target_rect` in which that image is drawn."""
    scale = target_rect.width() / qimage.deviceIndependentSize().width()
    x1, y1, x2, y2 = box.scale_by(scale, scale).shift_by(target_rect.x(), target_rect.y())
    return QRectF(x1, y1, x2 - x1, y2 - y1)
