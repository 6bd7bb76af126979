import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from realward_hardware.errors import InputError
from realward_hardware.perception.images import central_square


def test_hand_worked_means_of_a_wide_image():
    red = [[255, 0, 90, 180, 255], [255, 0, 0, 0, 255], [255, 9, 9, 0, 255]]
    image = np.stack([red, np.full((3, 5), 7), np.zeros((3, 5))], axis=-1).astype(np.uint8)
    square = central_square(image, 2)
    assert square[..., 0].tolist() == [[20, 100], [6, 2]]
    assert (square[..., 1:] == (7, 0)).all()


@given(st.integers(1, 24), st.integers(1, 24), st.integers(1, 12))
def test_equals_enlarging_to_a_common_grid_and_averaging_blocks(height, width, pixels):
    images = np.random.default_rng(0).integers(0, 256, (2, height, width, 3), np.uint8)
    side = min(height, width)
    crop = images[:, (height - side) // 2 :, (width - side) // 2 :][:, :side, :side]
    blocks = crop.repeat(pixels, 1).repeat(pixels, 2).reshape(2, pixels, side, pixels, side, 3)
    squares = central_square(images, pixels)
    assert np.array_equal(squares, np.floor(blocks.mean((2, 4)) + 0.5))
    assert squares.dtype == np.uint8 and not np.shares_memory(squares, images)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((4, 4, 3), float), ((4, 4), np.uint8), ((0, 4, 3), np.uint8)]
)
def test_what_is_no_rgb_image_is_refused(shape, dtype):
    with pytest.raises(InputError, match="An image"):
        central_square(np.zeros(shape, dtype), 2)
