import pytest
import torch

from tests.support.datasets import LESION_COLOURS, write_dataset
from wcirs_core.training.datasets import read_frames
from wcirs_core.training.distillation.frame_tensors import load_frame_tensors


@pytest.fixture(scope="package")
def frames(tmp_path_factory):
    return read_frames(write_dataset(tmp_path_factory.mktemp("data"), (24, 6, 0)))


@pytest.fixture
def frame_tensors(frames):
    torch.manual_seed(0)
    return load_frame_tensors(frames, tuple(LESION_COLOURS), 64, torch.device("cpu"))
