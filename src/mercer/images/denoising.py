"""Multipatch denoising: kernel PCA of an image's own patches, and their pre-images."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mercer.arrays import Array, spans, squared_norms
from mercer.engine.partition import k_means
from mercer.engine.resources import SERIAL, Resources, reserve
from mercer.estimators.validation import check_positive
from mercer.images.pixels import check_pixels, like
from mercer.inference.spectral import components, preimages
from mercer.inference.spectral.gram import Centred
from mercer.kernels import RBF

PATCH, STRIDE = 7, 2
REGION = 256  # the side of a part that is denoised on its own
GROUP_PATCHES, FITTED_PATCHES = 600, 400
COARSE = 8  # the leading linear components of patches, which noise disturbs least
WIDTH = 5.0  # the length scale, over the spread of a group that holds only noise
EDGE = 0.9  # of the largest eigenvalue that noise would give; components just under it hold signal
MOST_RANK = 48  # beyond the patches' own size
NOISE_PATCHES = 30_000


def denoise(image: Any, noise: float | None = None, *, n_jobs: int | None = None) -> Array:
    """Remove independent noise from an image, (height, width) or (height, width, channels).

    `noise` is its standard deviation in the image's units, by default `noise_level(image)`.
    Similar patches are grouped. Each group's kernel takes its width from the group's spread beside
    the noise, and keeps the components that noise alone would not give. The result has the image's
    type.
    """
    original, pixels, sources = _checked(image)
    noise = _noise_level(pixels) if noise is None else noise and check_positive(noise, "noise")
    if pixels.size == 0 or noise <= 1e-7 * np.ptp(pixels):
        return original.copy()
    total, weights = np.zeros(pixels.shape), np.zeros((*pixels.shape[:2], 1))
    sides = (
        [each[part] for part in spans(len(each), REGION // STRIDE)]
        for each in map(corners, pixels.shape[:2])
    )
    with reserve(None, n_jobs) as resources:
        for region in product(*sides):
            top, left = (each.ravel() for each in np.meshgrid(*region, indexing="ij"))
            clean, weight = _denoise_patches(_windows(pixels)[top, left] / noise, resources)
            clean *= noise * weight[:, None, None, None]
            for down, across in np.ndindex(PATCH, PATCH):
                total[top + down, left + across] += clean[:, :, down, across]
                weights[top + down, left + across, 0] += weight
    total /= weights
    found = np.where(sources < 0, np.atleast_3d(original), total[..., sources])
    return like(found.reshape(original.shape), original)


def noise_level(image: Any) -> float:
    """The standard deviation of an image's noise."""
    return _noise_level(_checked(image)[1])


def _noise_level(pixels: Array) -> float:
    """Noise alone fills the least principal components of the plainest patches.

    Those are taken to be the most that lie evenly about their mean (Chen, Zhu and Heng, 2015).
    """
    if pixels.size == 0:
        return 0.0
    windows = _windows(pixels)
    count = windows.shape[0] * windows.shape[1]
    chosen = np.random.default_rng(0).choice(count, min(count, NOISE_PATCHES), replace=False)
    patches = windows[np.unravel_index(chosen, windows.shape[:2])]
    # Blank and clipped areas have lost their noise.
    X = patches.reshape(len(patches), -1)
    whole = np.mean((X.min() == X) | (X.max() == X), axis=1) < 0.1
    varied = (np.diff(patches) != 0).mean(axis=(1, 2, 3)) > 0.3
    patches = patches[varied & (whole | (whole.mean() < 0.1))]
    X = (patches - patches.mean(axis=(2, 3), keepdims=True)).reshape(len(patches), X.shape[1])
    if len(X) < 20:
        return 0.0
    X = X @ np.linalg.eigh(X.T @ X)[1][:, pixels.shape[2] :]  # the first held the brightness
    plainest = np.argsort(squared_norms(X[:, -COARSE:]))[: max(len(X) // 4, 20 * X.shape[1])]
    values = np.linalg.eigvalsh(np.cov(X[plainest, :-COARSE].T))[1 - len(plainest) :]
    size = next(
        size
        for size in range(len(values), 0, -1)
        if values[:size].mean() <= 1.02 * np.median(values[:size]) or size == 1
    )
    return float(max(values[:size].mean(), 0) ** 0.5)


def _checked(image: Any) -> tuple[Array, Array, Array]:
    """As given; its distinct channels that vary; and each channel's place among those, or -1."""
    original = check_pixels(image, "the image")
    if (
        original.ndim not in (2, 3)
        or min(original.shape[:2]) < 2 * PATCH
        or np.atleast_3d(original).shape[2] > 4
    ):
        raise ValueError(
            f"the image must be (height, width) or (height, width, up to 4 channels), and at least "
            f"{2 * PATCH} pixels each way, not {original.shape}"
        )
    planes = np.moveaxis(np.atleast_3d(original), 2, 0)
    same = [
        next(c for c, other in enumerate(planes) if np.array_equal(plane, other))
        for plane in planes
    ]
    used = [c for c in sorted(set(same)) if planes[c].min() < planes[c].max()]
    sources = np.array([used.index(c) if c in used else -1 for c in same])
    return original, np.atleast_3d(original)[..., used].astype(float), sources


def _windows(pixels: Array) -> Array:
    return sliding_window_view(pixels, (PATCH, PATCH), axis=(0, 1))


def corners(side: int) -> Array:
    return np.append(np.arange(0, side - PATCH, STRIDE), side - PATCH)


def _denoise_patches(patches: Array, resources: Resources) -> tuple[Array, Array]:
    """For noise of variance 1. A patch's weight is lower the more noise it keeps."""
    brightness = patches.mean(axis=(2, 3), keepdims=True)
    X, rng = (patches - brightness).reshape(len(patches), -1), np.random.default_rng(0)
    labels = _group(X, rng)
    groups = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    weight = np.empty(len(X))
    for rows, (clean, rank) in zip(
        groups, resources.map(lambda rows: _denoise_group(X[rows]), groups), strict=True
    ):
        X[rows], weight[rows] = clean, 1 / (1 + rank)
    return X.reshape(patches.shape) + brightness, weight


def _group(X: Array, rng: np.random.Generator) -> Array:
    """By k-means on the coarse components."""
    sample = X[rng.permutation(len(X))[:4000]]
    axes = np.linalg.eigh(sample.T @ sample)[1][:, -COARSE:]
    points = np.unique(sample @ axes, axis=0)
    count = min(len(X) // GROUP_PATCHES, len(points))
    if count < 2:
        return np.zeros(len(X), dtype=int)
    return k_means(points, count, 0).predict(X @ axes)


def _denoise_group(X: Array) -> tuple[Array, int]:
    fitted, width = X[:FITTED_PATCHES], X.shape[1]
    n, spread = len(fitted), float(fitted.var(axis=0).sum())
    if n < 20:  # too few to tell signal from noise
        return X, width
    if spread < 1e-6:
        return X, 0
    # Far above the noise, what a pre-image loses to the kernel's bend would show.
    kernel = RBF(WIDTH * (spread * np.clip(spread / width, 1, 30)) ** 0.5, 1.0)
    gram, count = Centred(kernel, fitted, SERIAL, single=False), min(n - 1, width + MOST_RANK)
    model = components.record(gram, components.solve_dense(gram, count), count)
    # To first order the kernel is linear, and noise has Marchenko and Pastur's eigenvalues.
    values = model.eigenvalues * kernel.lengthscale**2 / (n * gram.means.mean())
    rank = int(np.sum(values > EDGE * (1 + (width / n) ** 0.5) ** 2))
    if rank == 0:
        return np.tile(X.mean(axis=0), (len(X), 1)), 0
    model = replace(model.leading(rank), error=1e-5)
    Y = model.project(X, SERIAL) * (1 - 1 / values[:rank])  # Wiener's shrinkage
    return preimages.find(model, Y, X, 0.3 / spread**0.5, Resources(10**9), model.error), rank
