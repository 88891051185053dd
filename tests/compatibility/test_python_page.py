"""The current `docs/python.md` is correct. Its examples run on a released library and model."""

import os
import re
import shutil

import pytest

from tests.compatibility.released import MODEL_PATH, extract_library, read_csv_rows
from tests.support.images import create_texture
from tests.support.videos import write_video
from wcirs_core import errors
from wcirs_core.control import CancelledError
from wcirs_core.detection.model import Model
from wcirs_core.environment import configure_environment


@pytest.fixture
def page(pytestconfig):
    return (pytestconfig.rootpath / "docs" / "python.md").read_text(encoding="utf-8")


def write_bleeding_video(path, first_seed):
    """Write 40 images, with a red square on the images at index 8 and index 35."""
    images = [create_texture(96, first_seed + index).copy() for index in range(40)]
    for image_index in (8, 35):
        images[image_index][36:60, 36:60] = (200, 0, 0)
    write_video(path, images)


def test_examples_run_in_order(page, tmp_path, monkeypatch, capsys, dataset_directory, qapp):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("wcirs_core.detection.model.BUNDLED_MODEL", MODEL_PATH)
    extract_library(tmp_path / "my-library")
    write_bleeding_video(tmp_path / "exam.mp4", first_seed=0)
    write_bleeding_video(tmp_path / "second-exam.mp4", first_seed=100)
    shutil.copyfile(MODEL_PATH, tmp_path / "my.wcirs")
    shutil.copytree(dataset_directory, tmp_path / "dataset")
    (tmp_path / "stills").mkdir()
    shutil.copyfile(dataset_directory / "test0.png", tmp_path / "stills" / "bleeding.png")
    (tmp_path / "stills" / "empty.png").touch()

    variables = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, variables)

    assert "Confirmed findings (1)" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
    assert variables["image"].shape == (96, 96, 3)
    stdout = capsys.readouterr().out
    assert "bleeding.png True" in stdout
    assert "empty.png cannot be read" in stdout
    assert variables["signed_report"].signature.version == 1
    assert (tmp_path / "annotations" / "annotations.json").exists()
    assert variables["health"].problems == []
    read_row = read_csv_rows(tmp_path / "analysis" / "reads.csv")[0]
    assert (read_row["reader"], read_row["found"]) == ("Reader Two", "2")
    assert (read_row["displayed"], read_row["active_seconds"]) == ("40", "90.0")
    for file_name in ("trained.wcirs", "tuned.wcirs"):
        assert Model.load(tmp_path / file_name).card.input_size == 64


def test_error_table_lists_public_subclasses(page):
    subclasses = [
        subclass
        for subclass in errors.WcirsError.__subclasses__()
        if subclass.__module__ == errors.__name__
    ]
    expected_names = {subclass.__name__ for subclass in (*subclasses, CancelledError)}
    assert set(re.findall(r"^\| `(\w+Error)` \|", page, re.M)) == expected_names


def test_environment_table_lists_variables_set_on_import(page, monkeypatch):
    home_variables = {name: os.environ[name] for name in {"HOME", "USERPROFILE"} & set(os.environ)}
    environment = dict(home_variables)
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment)
        configure_environment()
    documented = dict(re.findall(r"^\| `([A-Z_]+)` \| `(\w+)`", page, re.M))
    documented["YOLO_CONFIG_DIR"] = environment["YOLO_CONFIG_DIR"]  # depends on the computer
    assert documented | home_variables == environment


def test_environment_table_lists_retained_variables(page, monkeypatch):
    policies = dict(re.findall(r"^\| `([A-Z_]+)` .* (Overridden|Retained) \|$", page, re.M))
    assert len(policies) == 9
    for name in policies:
        monkeypatch.setenv(name, "user value")
    configure_environment()
    for name, policy in policies.items():
        assert (os.environ[name] == "user value") == (policy == "Retained")
