"""R-hat and the effective sample size, on ranks of split chains (Vehtari and others, 2021)."""

import numpy as np
from scipy.special import ndtri

from mercer.arrays import Array


def diagnose(draws: Array) -> tuple[Array, Array]:
    """Both for each quantity of `draws`, (chains, sweeps, quantities)."""
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    bulk, tails = _normalised(split), _normalised(np.abs(split - np.median(split, axis=(0, 1))))
    return np.maximum(_r_hat(bulk), _r_hat(tails)), _effective_size(bulk)


def _normalised(draws: Array) -> Array:
    pooled = draws.reshape(-1, draws.shape[2]).T
    ranks = [
        np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
        for ordered, values in zip(np.sort(pooled), pooled, strict=True)
    ]
    return ndtri((np.transpose(ranks) / 2 + 1 / 8) / (pooled.shape[1] + 1 / 4)).reshape(draws.shape)


def _variances(draws: Array) -> tuple[Array, Array]:
    """Within the chains, and over them all. A constant has both the same."""
    within, between = draws.var(axis=1, ddof=1).mean(axis=0), draws.mean(axis=1).var(axis=0, ddof=1)
    return within + 1e-300, within * (1 - 1 / draws.shape[1]) + between + 1e-300


def _r_hat(draws: Array) -> Array:
    within, total = _variances(draws)
    return np.sqrt(total / within)


def _effective_size(draws: Array) -> Array:
    """Autocorrelations are summed in pairs, while those stay positive and fall (Geyer, 1992)."""
    (chains, length, _), (within, total) = draws.shape, _variances(draws)
    power = np.abs(np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length, axis=1)) ** 2
    covariance = np.fft.irfft(power.mean(axis=0), axis=0)[: length // 2 * 2] / length
    correlation = 1 - (within - covariance) / total
    correlation[0] = 1
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0))
    return chains * length / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(chains * length))
