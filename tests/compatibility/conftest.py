import json
import shlex

import cv2
import numpy as np
import pytest

from tests.compatibility.released import extract_library
from wcirs_app.cli import main
from wcirs_core.library import Library

SPOT_COLOURS = {"bleeding": (0, 0, 200), "lymphangiectasia": (235, 255, 255)}  # BGR


@pytest.fixture
def library_directory(tmp_path, monkeypatch):
    """The released library, at the path in WCIRS_LIBRARY. Its parent is the working directory."""
    monkeypatch.chdir(tmp_path)
    return extract_library(tmp_path / "library")


@pytest.fixture
def released_library(library_directory):
    with Library(library_directory) as library:
        yield library


@pytest.fixture
def run_command(library_directory, capfd):
    """Return a function that runs `wcirs` on the released library, and parses any JSON output."""

    def run_command(command_line, *paths, expected_status=0):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([*shlex.split(command_line), *map(str, paths)])
        stdout, stderr = capfd.readouterr()
        assert exit_info.value.code == expected_status, stderr
        return json.loads(stdout) if "--json" in command_line else stdout

    return run_command


@pytest.fixture(scope="session")
def dataset_directory(tmp_path_factory):
    """Six frames in each split. In `test0.png`, bleeding covers the box (15, 23, 33, 41)."""
    directory = tmp_path_factory.mktemp("dataset")
    rng = np.random.default_rng(0)
    frame_rows, box_rows = ["image,group,split,lesions,source"], ["image,label,x1,y1,x2,y2"]
    for split in ("train", "val", "test"):
        for index, label in enumerate([*SPOT_COLOURS, ""] * 2):
            noise = cv2.resize(rng.normal(0, 14, (8, 8)), (64, 64), interpolation=cv2.INTER_CUBIC)
            image = (noise[..., None] + np.array([70, 110, 170])).astype(np.uint8)
            name = f"{split}{index}.png"
            x, y = 24 + 4 * index, {"train": 22, "val": 42, "test": 32}[split]
            if label:
                cv2.circle(image, (x, y), 9, SPOT_COLOURS[label], -1)
                box_rows.append(f"{name},{label},{x - 9},{y - 9},{x + 9},{y + 9}")
            (directory / name).write_bytes(cv2.imencode(".png", image)[1].tobytes())
            frame_rows.append(f"{name},{split}{index % 2},{split},{label},synthetic")
    (directory / "frames.csv").write_text("\n".join(frame_rows))
    (directory / "boxes.csv").write_text("\n".join(box_rows))
    return directory
