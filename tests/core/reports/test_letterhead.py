import base64

import cv2
import numpy as np
import pytest

from wcirs_core.errors import InvalidInputError, StorageError
from wcirs_core.pixels import decode_image
from wcirs_core.reports.letterhead import Letterhead, load_letterhead, read_logo, save_letterhead
from wcirs_core.reports.signing import current_report, sign


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_read_logo_composites_on_white_and_reduces(tmp_path, dtype):
    bgra = np.zeros((960, 1920, 4), dtype)
    bgra[:, :960, 2:] = np.iinfo(dtype).max
    cv2.imwrite(str(tmp_path / "logo.png"), bgra)
    logo = read_logo(tmp_path / "logo.png")
    pixels = decode_image(base64.b64decode(logo.png_base64))
    assert (logo.height, logo.width) == pixels.shape[:2] == (192, 384)
    assert pixels[0, [0, -1]].tolist() == [[255, 0, 0], [255, 255, 255]]


def test_read_logo_rejects_file_that_is_not_an_image(tmp_path):
    (tmp_path / "logo.png").write_text("text")
    with pytest.raises(InvalidInputError, match=r"logo\.png"):
        read_logo(tmp_path / "logo.png")


def test_save_letterhead_rejects_long_address_and_keeps_stored_value(tmp_path):
    save_letterhead(tmp_path, Letterhead(name=" Unit ", address="Road\r\n\r\n Town"))
    with pytest.raises(InvalidInputError, match="8 lines; got 9"):
        save_letterhead(tmp_path, Letterhead(address="line\n" * 9))
    assert load_letterhead(tmp_path).model_dump() == {
        "name": "Unit",
        "address": "Road\nTown",
        "logo": None,
    }


def test_load_letterhead_rejects_corrupt_file(tmp_path):
    (tmp_path / "letterhead.json").write_text("{")
    with pytest.raises(StorageError, match=r"letterhead\.json"):
        load_letterhead(tmp_path)


def test_signed_report_keeps_its_letterhead(library, exam):
    read = library.read(exam, "A")
    save_letterhead(library.directory, Letterhead(name="Old unit"))
    sign(library, read, accept_issues=True)
    save_letterhead(library.directory, Letterhead(name="New unit"))
    report = current_report(library, exam, read)
    assert (report.signature.version, report.letterhead.name) == (1, "Old unit")
