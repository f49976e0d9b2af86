import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL.Image import Resampling
from sklearn.datasets import load_sample_image

from mercer.images import denoise, noise_level, upscale
from mercer.images.upscaling import resize

FLOWER = load_sample_image("flower.jpg")[60:200, 150:301] / 255


def psnr(image, clean):
    return -10 * np.log10(np.mean((image - clean) ** 2))


@pytest.mark.parametrize("clean", [FLOWER, FLOWER.mean(axis=2)], ids=["colour", "grey"])
@pytest.mark.parametrize(("noise", "gain"), [(0.03, 2), (0.1, 6)])
def test_denoising_measures_the_noise_and_removes_it(clean, noise, gain, rng):
    noisy = clean + noise * rng.normal(size=clean.shape)
    assert noise_level(noisy) == pytest.approx(noise, rel=0.1)
    assert psnr(denoise(noisy), clean) > psnr(noisy, clean) + gain


def test_units_and_types(rng):
    noisy = np.rint(np.clip(255 * FLOWER[:60, :60, 0] + 15 * rng.normal(size=(60, 60)), 0, 255))
    plain, whole = denoise(noisy), denoise(noisy.astype(np.uint8))
    assert whole.dtype == np.uint8
    assert_array_equal(whole, np.clip(np.rint(plain), 0, 255))
    assert_allclose(denoise(noisy / 256 + 4), plain / 256 + 4, atol=2e-3)


def test_grey_saved_as_colour_and_blank_margins(rng):
    clean = FLOWER[..., 0]
    noisy = clean + 0.1 * rng.normal(size=clean.shape)
    assert noise_level(np.pad(noisy, 60)) == pytest.approx(0.1, rel=0.15)
    found = denoise(np.dstack([noisy] * 3))
    assert_allclose(found, np.dstack([denoise(noisy)] * 3))


def test_a_clean_image_stays(rng):
    assert psnr(denoise(FLOWER), FLOWER) > 40
    drawing = np.kron(rng.integers(0, 2, (5, 5)), np.ones((12, 12)))
    for image in (drawing, np.ones((20, 20))):
        assert_allclose(denoise(image), image, atol=0.01)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.ones((5, 50)), "at least 14 pixels"),
        (np.ones((20, 20, 20)), "up to 4 channels"),
        (np.where(np.eye(20), np.nan, 0), r"nan at \(0, 0\)"),
        ("photo.png", "array of numbers"),
    ],
)
def test_bad_images(image, message):
    with pytest.raises(ValueError, match=message):
        denoise(image)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_upscaling_beats_interpolation(channels, rng):
    down, across, radius = rng.uniform([[10], [10], [4]], [[14], [14], [8]], (3, 220))[
        ..., None, None
    ]
    discs = 1 / (
        1 + np.exp(4 * (np.hypot(np.arange(24)[:, None] - down, np.arange(24) - across) - radius))
    )
    discs = np.multiply.outer(discs, rng.uniform(0.5, 1, channels))
    small = resize(discs[200:], (8, 8), Resampling.BOX)
    found = upscale(small, discs[:200])
    assert (
        psnr(found, discs[200:])
        > psnr(resize(small, (24, 24), Resampling.BICUBIC), discs[200:]) + 2
    )
    assert_allclose(upscale(small[0], discs[:200]), found[0], atol=1e-4)
    with pytest.raises(ValueError, match="larger than the examples"):
        upscale(discs[0], small)
