"""The base density, from which the sampler's proposals come: a mixture of Gaussians."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from mercer.arrays import Array
from mercer.linalg.cholesky import square_root

# A Gaussian's tails are too thin for real data, so wider ones, by these factors, get these shares.
TAILS = ((1.3, 0.03), (6.0, 0.002))
MOST_COMPONENTS, LEAST_VARIANCE = 10, 1e-3


class Mixture(NamedTuple):
    shares: Array  # (k,)
    means: Array  # (k, d)
    roots: Array  # (k, d, d), lower Cholesky factors of the covariances

    def log_density(self, X: Array) -> Array:
        terms = [
            np.log(share)
            - np.log(root.diagonal() * (2 * np.pi) ** 0.5).sum()
            - np.sum(((X - mean) @ np.linalg.inv(root).T) ** 2, axis=1) / 2
            for share, mean, root in zip(*self, strict=True)
        ]
        return logsumexp(terms, axis=0)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self._placed(rng.random(count), rng.normal(size=(count, self.means.shape[1])))

    def even(self, power: int, seed: int) -> Array:
        """2 ** power draws that cover it evenly: Sobol's."""
        points = qmc.Sobol(self.means.shape[1] + 1, seed=seed).random_base2(power) + 2.0**-31
        return self._placed(points[:, -1], ndtri(points[:, :-1]))

    def _placed(self, uniform: Array, normal: Array) -> Array:
        chosen = np.searchsorted(np.cumsum(self.shares[:-1]), uniform)
        for index, (mean, root) in enumerate(zip(self.means, self.roots, strict=True)):
            rows = np.flatnonzero(chosen == index)
            normal[rows] = mean + normal[rows] @ root.T
        return normal


def gaussian(X: Array) -> Mixture:
    """The rows' own, shrunk a little towards independent columns."""
    Z, center, spread = _standardised(X)
    return _in_units(
        _cautious(np.ones(1), 0 * Z[:1], (Z.T @ Z / len(Z))[None], len(Z)), center, spread
    )


def blend(X: Array, seed: int) -> Mixture:
    """The mean of the mixture that BIC prefers, the one before and two after it; and tails."""
    (Z, center, spread), parts, scores = _standardised(X), [], []
    for count in range(1, min(MOST_COMPONENTS, len(np.unique(Z, axis=0)) // 3 + 1) + 1):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            found = GaussianMixture(count, random_state=seed).fit(Z)
        parts.append(_cautious(found.weights_, found.means_, found.covariances_, len(Z)))
        scores.append(found.bic(Z))
        if count > np.argmin(scores) + 2:
            break
    whole, parts = parts[0], parts[max(0, int(np.argmin(scores)) - 1) :]
    parts = [part._replace(shares=part.shares / len(parts)) for part in parts]
    parts += [Mixture(np.array([share]), whole.means, size * whole.roots) for size, share in TAILS]
    shares, means, roots = map(np.concatenate, zip(*parts, strict=True))
    return _in_units(Mixture(shares / shares.sum(), means, roots), center, spread)


def _standardised(X: Array) -> tuple[Array, Array, Array]:
    center, spread = X.mean(axis=0), X.std(axis=0)
    spread = np.maximum(spread, 1e-9 * np.abs(center))
    spread = np.where(spread > 0, spread, 1e-9)
    return (X - center) / spread, center, spread


def _cautious(shares: Array, means: Array, covariances: Array, rows: int) -> Mixture:
    """Each covariance as if it had a few more rows, with the usual spread and no correlation."""
    usual = np.diag(np.tensordot(shares, covariances, 1).diagonal() + LEAST_VARIANCE)
    sizes = rows * shares[:, None, None]
    covariances = (sizes * covariances + (len(usual) + 2) * usual) / (sizes + 1)
    return Mixture(shares, means, np.array([*map(square_root, covariances)]))


def _in_units(mixture: Mixture, center: Array, spread: Array) -> Mixture:
    return Mixture(mixture.shares, center + spread * mixture.means, spread[:, None] * mixture.roots)
