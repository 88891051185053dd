"""Write videos and DICOM files like those that capsule software exports."""

from fractions import Fraction

import av
import numpy as np
from pydicom import Dataset, encaps, uid
from pydicom.dataset import FileMetaDataset

from tests.support.images import create_numbered_image
from wcirs_core.media.images import ImageReader
from wcirs_core.media.ordering import sort_clips
from wcirs_core.media.recordings import find_recording
from wcirs_core.pixels import encode_jpeg

_MPEG_OPTIONS = {"qmin": "2", "qmax": "3", "bf": "2", "g": "15"}
CODECS = {
    "libx264": {"crf": "19", "preset": "veryfast", "g": "30"},
    "mpeg1video": _MPEG_OPTIONS,
    "mpeg2video": _MPEG_OPTIONS,
    "mpeg4": _MPEG_OPTIONS,
    "wmv2": {"qmin": "2", "qmax": "3"},
    "mjpeg": {"qmin": "2", "qmax": "3"},
}
_DEFAULT_CODECS = {".mpg": "mpeg2video", ".avi": "mpeg4", ".wmv": "wmv2"}


def write_video(path, images, codec=None, timestamps_ms=None, configure_stream=None, options=None):
    """Encode `images` at 25 frames a second, or at the times in `timestamps_ms`.

    `configure_stream` may modify the stream before encoding; `options` go to the container.
    """
    codec = codec or _DEFAULT_CODECS.get(path.suffix, "libx264")
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 25, CODECS[codec])
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.thread_count = 1
        if timestamps_ms:
            stream.codec_context.time_base = Fraction(1, 1000)
        if configure_stream:
            configure_stream(stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts = timestamps_ms[index] if timestamps_ms else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_numbered_video(path, numbers, size=96, **settings):
    return write_video(
        path, [create_numbered_image(number, size) for number in numbers], **settings
    )


def write_dicom(path, images, syntax=uid.ExplicitVRLittleEndian, stream=None, **tags):
    """Write `images`, or the encoded video `stream`, with each of `tags` as an attribute."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.SOPClassUID, dataset.SOPInstanceUID = (
        uid.VideoEndoscopicImageStorage,
        uid.generate_uid(),
    )
    dataset.set_pixel_data(np.stack(images) if len(images) > 1 else images[0], "RGB", 8)
    dataset.file_meta.TransferSyntaxUID = syntax
    if stream:
        dataset.PixelData = encaps.encapsulate([stream], fragments_per_frame=3, has_bot=False)
    elif syntax == uid.JPEGBaseline8Bit:
        dataset.PixelData = encaps.encapsulate([encode_jpeg(image) for image in images])
        dataset.PhotometricInterpretation = "YBR_FULL"
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    dataset.save_as(path, enforce_file_format=True)
    return path


def read_images(*paths):
    """Return the decoded images of the recording at `paths`, and its `ImageReader`."""
    clips = find_recording(paths).clips
    reader = ImageReader([clips[index] for index in sort_clips(clips, lambda: None)])
    return list(reader), reader
