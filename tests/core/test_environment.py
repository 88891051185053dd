import os

import pytest

from wcirs_core.environment import configure_environment


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("HF_HUB_DISABLE_TELEMETRY", "1"),
        ("OPENCV_IO_MAX_IMAGE_PIXELS", "67108864"),
        ("OPENVINO_TELEMETRY_OPTOUT", "1"),
        ("YOLO_AUTOINSTALL", "false"),
        ("YOLO_OFFLINE", "true"),
        ("OPENCV_FOR_THREADS_NUM", "user value"),
        ("OPENCV_LOG_LEVEL", "user value"),
        ("YOLO_CONFIG_DIR", "user value"),
        ("YOLO_VERBOSE", "user value"),
    ],
)
def test_configure_environment_overrides_only_privacy_and_limits(monkeypatch, name, expected):
    monkeypatch.setenv(name, "user value")
    configure_environment()
    assert os.environ[name] == expected
