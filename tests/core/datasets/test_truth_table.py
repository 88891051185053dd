import numpy as np
import pytest

from wcirs_core.datasets.truth_table import Sighting, read_truth_table
from wcirs_core.errors import InvalidInputError

SECONDS = 600 + np.arange(2000) / 2


def read_text_table(tmp_path, text, image_count=2000, seconds=SECONDS):
    (tmp_path / "truth.csv").write_text(text, encoding="utf-8")
    return read_truth_table(tmp_path / "truth.csv", image_count, seconds)


@pytest.mark.parametrize(
    "text",
    [
        "first image,last image,label\n1201,1204,angiodysplasia\n",
        "Truth\n\nFirst;Last;Finding\n1.201;1.204;Angiectasia\n;;none\n",
        'images,lesion\n"1,201 to 1,204",AVM\n',
        "from,to,label\n1201.0,1204.0,angiodysplasia\n",
        "start time,end time,label\n0:20:00,0:20:01,angiodysplasia\n",
        "start,end,lesions\n00:20:00,00:20:01,angiodysplasia\n",
        "first image,last image,time,label\n,,0:20:00\u20130:20:01,angiodysplasia\n",
    ],
)
def test_read_truth_table_accepts_range_spellings(tmp_path, text):
    assert read_text_table(tmp_path, text) == [Sighting(1200, 1203, ("angiodysplasia",))]


@pytest.mark.parametrize("base", [0, 1])
def test_read_truth_table_splits_runs_at_lesion_changes_and_frame_jumps(tmp_path, base):
    cells = ["10,", "11,erosion:1", "12,Erosion:1", "50,erosion:1", "51,erosion:1;vein:2"]
    rows = "".join(f"{number},{cell}\n" for number, cell in enumerate(cells, base))
    assert read_text_table(tmp_path, f"image,source_frame,lesions\n{rows}", 5) == [
        Sighting(1, 2, ("erosion",)),
        Sighting(3, 3, ("erosion",)),
        Sighting(4, 4, ("erosion", "vein")),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\n0,ulcer\n", "line 2: 0 to 0"),
        ("image,label\n2001,ulcer\n", "1 to 2,000"),
        ("image,label\n9-5,ulcer\n", "9 to 5"),
        ("image,label\n12-Jan,ulcer\n", "'Jan'"),
        ("image,label\n5,worm\n", "'worm'"),
        ("image,label\n5,\n", "no label"),
        ("image,label\n,ulcer\n", "'ulcer' has no image"),
        ("time,label\n20:00,ulcer\n", "'20:00'"),
        ("time,label\n5:00:00,ulcer\n", "5:00:00"),
        ("image,lesions\n5,ulcer\n", "2,000 images"),
        ("exam,image,label\n1,5,ulcer\n2,5,ulcer\n", "2 exams"),
        ("a,b\n1,2\n", "no header"),
    ],
)
def test_read_truth_table_rejects_invalid_rows(tmp_path, text, message):
    with pytest.raises(InvalidInputError, match=message):
        read_text_table(tmp_path, text)


@pytest.mark.parametrize(
    ("seconds", "message"), [(None, "no capsule time"), (np.arange(2000.0) % 900, "more than one")]
)
def test_read_truth_table_rejects_times_without_unique_images(tmp_path, seconds, message):
    with pytest.raises(InvalidInputError, match=message):
        read_text_table(tmp_path, "time,label\n0:01:00,ulcer\n", seconds=seconds)
