import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from adpipe.fmri.sampling import cubic, inside, linear, linear_operator
from adpipe.fmri.smoothing import FWHM_PER_SIGMA, smooth
from adpipe.volumes import Grid

shapes = st.tuples(*[st.integers(2, 7)] * 3)


@given(shapes, st.integers(0, 99))
def test_linear_and_its_matrix_agree_with_scipy(shape, seed):
    rng = np.random.default_rng(seed)
    volume, points = rng.normal(size=shape), rng.uniform(-2, 9, (3, 200)).astype(np.float32)
    expected = ndimage.map_coordinates(volume, points, order=1, mode="nearest")
    np.testing.assert_allclose(linear(volume, points), expected, atol=1e-5)
    np.testing.assert_allclose(
        linear_operator(shape, points) @ volume.ravel(), expected * inside(shape, points), atol=1e-5
    )


def test_cubic_is_exact_for_a_quadratic():
    def quadratic(i, j, k):
        return 0.3 * i * i - j * k + 0.5 * k * k + i

    points = np.random.default_rng(0).uniform(1, 5, (3, 100))
    values = cubic(quadratic(*np.indices((7, 8, 9))).astype(np.float32), points)
    np.testing.assert_allclose(values, quadratic(*points), atol=1e-4)


def test_smoothing_has_the_stated_width_in_millimetres():
    point = np.zeros((41, 21, 31))
    point[20, 10, 15] = 1
    blurred = smooth(point, Grid(point.shape, np.diag([1, 2, 1.5, 1])), 8)
    offsets_mm = (np.indices(point.shape).reshape(3, -1).T - [20, 10, 15]) * [1, 2, 1.5]
    np.testing.assert_allclose(np.sqrt(blurred.ravel() @ offsets_mm**2) * FWHM_PER_SIGMA, 8, rtol=0.02)
