import cv2
import numpy as np
import pytest

from wcirs_core.pixels import resize_square


@pytest.mark.parametrize("source_size", [360, 448, 512, 576, 1080])
def test_resize_square_does_not_alias(source_size):
    noise = np.random.default_rng(0).integers(0, 256, (source_size, source_size, 3), np.uint8)
    expected = cv2.resize(noise, (224, 224), interpolation=cv2.INTER_AREA)
    resized = resize_square(noise, 224)
    assert resized.std() < 1.1 * expected.std()
    assert np.corrcoef(resized.ravel(), expected.ravel())[0, 1] > 0.9
