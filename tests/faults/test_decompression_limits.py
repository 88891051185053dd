"""Compressed files must not exhaust memory. For study packages, see core/study/test_archives.py."""

import tracemalloc
import zipfile

import pytest
from pydicom import uid

from tests.support.images import create_numbered_image
from tests.support.videos import read_images, write_dicom
from wcirs_core.detection.model import Model
from wcirs_core.errors import WcirsError
from wcirs_core.media import dicom  # noqa: F401 - keeps the import out of the measured peak

UNCOMPRESSED_BYTES = 16 << 20


def measure_peak_bytes_until_error(operation, message_pattern):
    tracemalloc.start()
    try:
        with pytest.raises(WcirsError, match=message_pattern):
            operation()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("compression", "declared_size", "message_pattern"),
    [
        (zipfile.ZIP_DEFLATED, 100, "damaged"),
        (zipfile.ZIP_BZIP2, 100, "damaged"),
        (zipfile.ZIP_DEFLATED, UNCOMPRESSED_BYTES, "over the limit"),
    ],
)
def test_model_load_rejects_oversized_member_without_inflating_it(
    tmp_path, compression, declared_size, message_pattern
):
    with zipfile.ZipFile(path := tmp_path / "a.wcirs", "w", compression) as archive:
        archive.writestr("card.json", bytes(UNCOMPRESSED_BYTES))
        archive.getinfo("card.json").file_size = declared_size
    assert (
        measure_peak_bytes_until_error(lambda: Model.load(path), message_pattern)
        < UNCOMPRESSED_BYTES / 4
    )


def test_read_images_rejects_deflated_dicom_without_inflating_it(tmp_path):
    syntax, padding = uid.DeflatedExplicitVRLittleEndian, bytes(UNCOMPRESSED_BYTES)
    path = write_dicom(
        tmp_path / "a.dcm", [create_numbered_image(0, 96)], syntax, EncapsulatedDocument=padding
    )
    assert (
        measure_peak_bytes_until_error(lambda: read_images(path), "deflated")
        < UNCOMPRESSED_BYTES / 4
    )
