"""Source files that are deleted, truncated or unreadable during an import."""

import builtins
import errno
import io
import os
from pathlib import Path

import pytest
from pydicom import uid

from tests.support.exams import EXPECTED_FINDINGS, create_scripted_scanner, summarise_findings
from tests.support.images import create_numbered_image, decode_image_number
from tests.support.videos import write_dicom, write_numbered_video
from wcirs_core.errors import EXPECTED_ERRORS
from wcirs_core.library import encoding
from wcirs_core.library.image_store import ImageStore
from wcirs_core.media import repeats
from wcirs_core.pixels import encode_jpeg


def write_stills(directory):
    for index in range(60):
        (directory / f"{index}.jpg").write_bytes(encode_jpeg(create_numbered_image(index, 96)))


def write_dicom_stills(directory):
    for index in range(60):
        write_dicom(directory / f"{index}.dcm", [create_numbered_image(index, 96)])


def write_clips(directory):
    return [
        write_numbered_video(directory / f"{index}.mpg", range(index, index + 30))
        for index in (0, 30)
    ]


def write_dicom_clips(directory):
    for clip in write_clips(directory):
        images = [create_numbered_image(0, 96)] * 2
        stream = clip.read_bytes()
        write_dicom(clip.with_suffix(".dcm"), images, uid.MPEG2MPML, stream, NumberOfFrames=30)
        clip.unlink()


SOURCE_WRITERS = {
    "long video": lambda directory: write_numbered_video(directory / "a.mpg", range(240)),
    "clips": write_clips,
    "stills": write_stills,
    "DICOM": lambda directory: write_dicom(
        directory / "a.dcm", [create_numbered_image(index, 96) for index in range(60)]
    ),
    "DICOM stills": write_dicom_stills,
    "DICOM clips": write_dicom_clips,
}


class FailingFile(io.FileIO):
    """A file whose reads fail with EIO while `is_failing`, as on a disconnected network mount."""

    is_failing = False

    def readinto(self, buffer):
        if self.is_failing:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return super().readinto(buffer)

    def readall(self):
        self.readinto(bytearray())
        return super().readall()


@pytest.mark.parametrize("failure", ["deleted", "truncated", "unreadable"])
@pytest.mark.parametrize("source_type", SOURCE_WRITERS)
def test_import_stops_on_source_failure_and_resumes_without_loss(
    library, tmp_path, monkeypatch, source_type, failure
):
    (directory := tmp_path / "exam").mkdir()
    SOURCE_WRITERS[source_type](directory)
    originals = {source_path: source_path.read_bytes() for source_path in directory.iterdir()}
    append_images, open_file = ImageStore.append_images, io.open

    def open_failing_file(path, mode="r", *arguments, **options):
        if mode == "rb" and Path(path) in originals:
            return io.BufferedReader(FailingFile(os.fspath(path)))
        return open_file(path, mode, *arguments, **options)

    def append_and_inject_failure(store, images):
        append_images(store, images)
        if failure == "unreadable":
            patched.setattr(FailingFile, "is_failing", True)
            return
        for source_path, data in originals.items():
            if failure == "deleted":
                source_path.unlink()
            else:
                os.truncate(source_path, len(data) // 2)

    with monkeypatch.context() as patched:
        patched.setattr(encoding, "_MAX_BATCH_IMAGE_COUNT", 7)
        patched.setattr(repeats, "_MAX_LOOKAHEAD_BYTES", 500_000)
        patched.setattr(ImageStore, "append_images", append_and_inject_failure)
        for module in (io, builtins):
            patched.setattr(module, "open", open_failing_file)
        with pytest.raises(EXPECTED_ERRORS, match=r"went away|No such file|Input/output"):
            create_scripted_scanner().scan(library, [directory])
    (partial_exam,) = library.exams()
    assert (partial_exam.is_import_finished, partial_exam.damage) == (False, ())

    for source_path, data in originals.items():
        source_path.write_bytes(data)
    exam = create_scripted_scanner().resume_scan(library, partial_exam)
    assert (summarise_findings(library.list_findings(exam)), exam.problems) == (
        EXPECTED_FINDINGS,
        [],
    )
    with library.images(exam) as store:
        decoded_indices = [
            decode_image_number(store.pixels(image_index))
            for image_index in range(exam.image_count)
        ]
    assert decoded_indices == list(range(240 if "long" in source_type else 60))
