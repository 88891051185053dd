import numpy as np

from wcirs_app.state.enhancement import Enhancement, enhance_image


def create_spot_image():
    pixels = np.full((200, 200, 3), (190, 115, 80), np.uint8)
    pixels[90:110, 90:110] = (185, 85, 65)
    pixels.flags.writeable = False
    return pixels


def compute_spot_contrast(pixels):
    return np.linalg.norm(pixels[90, 100].astype(float) - pixels[89, 100])


def test_sharpening_and_vessel_contrast_raise_contrast_of_red_spot():
    pixels = create_spot_image()
    for enhancement in (Enhancement(sharpness=1), Enhancement(has_vessel_contrast=True)):
        enhanced = enhance_image(pixels, enhancement)
        assert compute_spot_contrast(enhanced) > 1.4 * compute_spot_contrast(pixels)


def test_brightness_is_monotonic_and_zero_is_identity():
    pixels = create_spot_image()
    means = [enhance_image(pixels, Enhancement(step)).mean() for step in range(-2, 5)]
    assert (np.diff(means) > 0).all()
    assert np.array_equal(enhance_image(pixels, Enhancement()), pixels)
