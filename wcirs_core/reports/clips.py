"""Save one image, or a range of images as a video, without lettering or metadata."""

from pathlib import Path

import cv2
import numpy as np

from wcirs_core.errors import InvalidInputError
from wcirs_core.files import stage_output
from wcirs_core.library import Exam, Library
from wcirs_core.library.cameras import load_cameras
from wcirs_core.library.redaction import read_redacted_jpegs
from wcirs_core.pixels import RgbArray, decode_image, write_image

MAX_CLIP_LENGTH = 3000
CLIP_RATE_RANGE = (1, 60)
DEFAULT_CLIP_RATE = 6
# Players guess the colour matrix of an untagged video, and a wrong guess shifts red.
_ENCODER_OPTIONS = {"crf": "14", "preset": "veryfast", "colorspace": "bt709", "color_range": "tv"}


def save_image(
    library: Library, exam: Exam, image_index: int, path: Path, replace: bool = False
) -> None:
    """Write the image at the zero-based `image_index` to `path`, which ends in .png or .jpg."""
    require_clip_range(exam, image_index, image_index)
    with library.images(exam) as store:
        (jpeg,) = read_redacted_jpegs(exam, store, [image_index])
    write_image(path, decode_image(jpeg), replace)


def require_clip_range(exam: Exam, first: int, last: int) -> None:
    """Raise InvalidInputError unless the indices `first` to `last`, inclusive, can be a clip."""
    if not 0 <= first <= last < exam.image_count:
        raise InvalidInputError(
            f"The range must run forward within images 1 to {exam.image_count:,}; "
            f"got {first + 1:,} to {last + 1:,}."
        )
    if last - first >= MAX_CLIP_LENGTH:
        raise InvalidInputError(
            f"A clip has at most {MAX_CLIP_LENGTH:,} images; got {last - first + 1:,}."
        )


def save_clip(
    library: Library,
    exam: Exam,
    first: int,
    last: int,
    path: Path,
    *,
    rate: int = DEFAULT_CLIP_RATE,
    camera: int = 0,
    replace: bool = False,
) -> None:
    """Write the images of `camera` from index `first` to `last`, inclusive, as H.264 in MP4.

    `rate` is in images per second. Faces are not detected, so the caller must choose a range
    from inside the body.
    """
    import av  # deferred: the window imports this module at start-up
    from av.video.reformatter import ColorRange, Colorspace

    require_clip_range(exam, first, last)
    if path.suffix.lower() != ".mp4":
        raise InvalidInputError(f"{path.name} must end in .mp4.")
    min_rate, max_rate = CLIP_RATE_RANGE
    if not min_rate <= rate <= max_rate:
        raise InvalidInputError(f"rate must be from {min_rate} to {max_rate}; got {rate}.")
    with library.images(exam) as store, stage_output(path, replace) as staging_path:
        is_selected = load_cameras(exam, store).indices[first : last + 1] == camera
        image_indices = (first + np.flatnonzero(is_selected)).tolist()
        if not image_indices:
            raise InvalidInputError(
                f"Camera {camera + 1} has no image from {first + 1:,} to {last + 1:,}."
            )
        # 4:2:0 chroma, which every player supports, needs an even width and height.
        height, width = (size + size % 2 for size in store.pixels(image_indices[0]).shape[:2])
        with av.open(staging_path, "w", "mp4", options={"movflags": "faststart"}) as container:
            stream = container.add_stream("libx264", rate, _ENCODER_OPTIONS)
            stream.codec_context.width, stream.codec_context.height = width, height
            for jpeg in read_redacted_jpegs(exam, store, image_indices):
                frame = av.VideoFrame.from_ndarray(
                    _fit_to_frame(decode_image(jpeg), width, height), "rgb24"
                ).reformat(
                    format="yuv420p",
                    dst_colorspace=Colorspace.ITU709,
                    dst_color_range=ColorRange.MPEG,
                )
                container.mux(stream.encode(frame))
            container.mux(stream.encode())


def _fit_to_frame(pixels: RgbArray, width: int, height: int) -> RgbArray:
    """Pad `pixels` with black to `width` x `height`, first reducing it if it is larger."""
    scale = min(width / pixels.shape[1], height / pixels.shape[0])
    if scale < 1:
        pixels = np.asarray(cv2.resize(pixels, None, None, scale, scale, cv2.INTER_AREA), np.uint8)
    return np.pad(pixels, ((0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0)))
