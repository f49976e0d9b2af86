"""Probabilistic PCA (Tipping and Bishop, 1999) and its dual (Lawrence, 2005), on centred rows."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from mercer.arrays import Array, spans
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.latent.units import Units
from mercer.inference.sources import add
from mercer.linalg import cholesky

DENSE_ORDER, MOST_STEPS, LEAST_NOISE = 1500, 500, 1e-12
THREADED_WORK = 2 * 10**6


class LinearMap(NamedTuple):
    """y = offset + z W + noise, for a standard normal z. The latent shown is z * stretch."""

    W: Array  # (q, d), with orthogonal rows
    noise: float
    offset: Array  # (d,)
    stretch: Array  # (q,)

    def infer(self, Y: Array) -> tuple[Array, Array, Array]:
        """Each row's posterior mean and covariance of z, and its log density. NaN is a gap."""
        (q, d), seen = self.W.shape, ~np.isnan(Y)
        R = np.where(seen, Y - self.offset, 0)
        if seen.all():
            precision = (self.W @ self.W.T)[None]
        else:
            precision = (seen @ (self.W[:, None] * self.W).reshape(q * q, d).T).reshape(-1, q, q)
        covariance = np.linalg.inv(precision / self.noise + np.eye(q))
        Z = np.matvec(covariance, R @ self.W.T) / self.noise
        R -= seen * (Z @ self.W)
        squares = np.vecdot(R, R) / self.noise + np.vecdot(Z, Z)
        volume = seen.sum(axis=1) * np.log(2 * np.pi * self.noise)
        return Z, covariance, -(squares + volume - np.linalg.slogdet(covariance)[1]) / 2

    def batches(self, Y: Array) -> list[Array]:
        size = 2**20 // max(Y.shape[1], len(self.W) ** 2 * bool(np.isnan(Y).any()), 1)
        return [Y[rows] for rows in spans(len(Y), size)]

    def gain(self) -> Array:
        return self.W.T / (np.vecdot(self.W, self.W) + self.noise)

    def scores(self, Y: Array) -> Array:
        gain = self.gain()
        if not np.isnan(Z := Y @ gain - self.offset @ gain).any():
            return Z
        return np.concatenate([self.infer(part)[0] for part in self.batches(Y)])

    def log_density(self, Y: Array) -> Array:
        return np.concatenate([self.infer(part)[2] for part in self.batches(Y)])

    def completed(self, Y: Array) -> Array:
        return np.where(np.isnan(Y), self.offset + self.scores(Y) @ self.W, Y)


def fit(Y: Array, q: int, dual: bool = False, tol: float = 1e-6) -> tuple[LinearMap, int]:
    """The model of greatest likelihood, and the steps it took. The dual sees gaps filled."""
    if not np.isnan(np.vdot(Y, Y)):
        return _of_rows(Y, q, dual), 1
    model, steps = _with_gaps(Y, _of_rows(np.nan_to_num(Y), q, False), tol)
    return _of_rows(model.completed(Y), q, True) if dual else model, steps


def fit_raw(
    Y: Array, standardize: bool | None, q: int, dual: bool, resources: Resources
) -> tuple[Units, LinearMap, int]:
    """Of a tall table with no gaps the scatter is enough, and that takes one pass over the rows."""
    n, d = Y.shape
    if d <= min(n, DENSE_ORDER):
        center, scatter = _moments(Y, resources)
        if not np.isnan(center).any():
            units = Units.with_moments(Y, center, (scatter.diagonal() / n) ** 0.5, standardize)
            varies, spread = units.spread > 0, units.spread[units.spread > 0]
            gram = scatter[varies][:, varies] / np.outer(spread, spread)
            return units, _closed_form(*_leading(gram, q), gram.trace(), n, dual), 1
    units = Units.of(Y, standardize)
    with resources.threaded_blas(Y.size * min(n, d) // 10**6):
        return units, *fit(units.apply(Y), q, dual)


def _moments(Y: Array, resources: Resources) -> tuple[Array, Array]:
    """The mean and the scatter about it, from sums about a median of some rows."""
    sample = np.sort(Y[:: len(Y) // 16 + 1], axis=0)
    origin, size = sample[len(sample) // 2], 2**16 // Y.shape[1] + 1024

    def sums(rows: slice) -> tuple[Array, Array]:
        part = Y[rows] - origin
        return np.ones(len(part)) @ part, part.T @ part

    workers = resources if Y.size * Y.shape[1] > THREADED_WORK else SERIAL
    total, scatter = reduce(add, workers.map(sums, spans(len(Y), size)))
    scatter -= np.outer(total, total / len(Y))
    np.maximum(scatter.diagonal(), 0, out=cholesky.diagonal(scatter))
    return origin + total / len(Y), scatter


def project(Y: Array, units: Units, model: LinearMap) -> Array:
    """The latents of rows in their own units. Only rows with gaps need a standardised copy."""
    gain, varies = np.zeros((len(units.center), len(model.W))), units.spread > 0
    gain[varies] = (own := model.gain() * model.stretch) / units.spread[varies, None]
    Z = Y @ gain
    Z -= units.center @ gain + model.offset @ own
    if np.isnan(Z.sum()):
        return np.vstack([*map(model.scores, units.batches(Y))]) * model.stretch
    return Z


def _of_rows(Y: Array, q: int, dual: bool) -> LinearMap:
    return _closed_form(*_principal(Y, q), float(np.vdot(Y, Y)), len(Y), dual)


def _closed_form(squares: Array, V: Array, total: float, n: int, dual: bool) -> LinearMap:
    """From the leading squared singular values of n rows, their vectors, and the sum of all."""
    q, d = V.shape
    samples, dimensions = (d, n) if dual else (n, d)  # the dual is the primal of Y's transpose
    rest = (total - squares.sum()) / max(samples * (dimensions - q), 1)
    noise = max(rest, LEAST_NOISE)
    values = np.maximum(squares / max(samples, 1), noise * (1 + 1e-12))
    size, stretch = np.sqrt(values - noise), np.ones(q)
    if dual:  # X = U sqrt(values - noise), decoded by the weights' posterior mean
        singular = np.sqrt(values * max(d, 1))
        gain, size = size / singular, size**2 * singular / (values * n**0.5)
        stretch = gain * (size**2 + noise) / size
    return LinearMap(size[:, None] * V, noise, np.zeros(d), stretch)


def _principal(Y: Array, q: int) -> tuple[Array, Array]:
    """The q largest squared singular values and their right vectors; zeros if there are fewer."""
    if min(Y.shape) > max(DENSE_ORDER, 10 * q):
        from sklearn.utils.extmath import randomized_svd

        _, singular, V = randomized_svd(Y, q, n_oversamples=20, n_iter=7, random_state=0)
        return singular**2, _signed(V)
    if len(Y) >= Y.shape[1]:
        return _leading(Y.T @ Y, q)
    squares, U = _leading(Y @ Y.T, q)
    return squares, _signed(U @ Y / np.sqrt(squares[:, None] + 1e-12 * squares[0] + 1e-300))


def _leading(gram: Array, q: int) -> tuple[Array, Array]:
    order, count = len(gram), min(q, len(gram))
    squares, V = np.zeros(q), np.zeros((q, order))
    if order <= 32:  # SciPy's wrapper takes longer than the rest of the pairs
        values, U = np.linalg.eigh(gram)
    else:
        values, U = eigh(gram, subset_by_index=(order - count, order - 1), check_finite=False)
    squares[:count], V[:count] = np.maximum(values[::-1][:count], 0), U.T[::-1][:count]
    return squares, _signed(V)


def _signed(V: Array) -> Array:
    """The sign is arbitrary. Weights break the tie that two standardised columns make."""
    return V * np.where(V @ np.sqrt(np.arange(2, V.shape[1] + 2)) < 0, -1, 1)[:, None]


def _with_gaps(Y: Array, model: LinearMap, tol: float) -> tuple[LinearMap, int]:
    """EM. The latents' mean and covariance are fitted too, and folded back, which hastens it."""
    (q, d), count, last = model.W.shape, np.count_nonzero(~np.isnan(Y)), -np.inf
    for steps in range(1, MOST_STEPS + 1):  # noqa: B007
        moments, cross, value = np.zeros((d + 1, q + 1, q + 1)), np.zeros((d, q + 1)), 0.0
        for part in model.batches(Y):
            Z, covariance, density = model.infer(part)
            Z, seen = np.c_[Z, np.ones(len(Z))], np.c_[~np.isnan(part), np.ones(len(Z))]
            second = Z[:, :, None] * Z[:, None]
            second[:, :q, :q] += covariance
            moments += np.tensordot(seen, second, (0, 0))
            cross += np.nan_to_num(part).T @ Z
            value += density.sum()
        if value - last < tol * count:
            break
        last, overall = value, moments[-1] / len(Y)
        B = np.linalg.solve(moments[:-1] + 1e-12 * np.eye(q + 1), cross[..., None])[..., 0]
        noise = max(float(np.nansum(Y**2) - np.vdot(B, cross)) / count, LEAST_NOISE)
        mean = overall[q, :q]
        root = cholesky.square_root(overall[:q, :q] - np.outer(mean, mean))
        _, size, V = np.linalg.svd(root.T @ B[:, :q].T, full_matrices=False)
        W = np.zeros((q, d))
        W[: len(V)] = size[:, None] * _signed(V)
        model = LinearMap(W, noise, B[:, q] + B[:, :q] @ mean, model.stretch)
    return model, steps
