"""The evidence of columns that are independent GPs on one set of inputs, and its gradients."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.inducing import bound
from mercer.inference.propagation.sites import Site
from mercer.inference.sources import add
from mercer.kernels import Kernel
from mercer.linalg import cholesky
from mercer.linalg.conjugate_gradients import conjugate_gradients
from mercer.linalg.preconditioner import landmark_whitener

JITTER = 1e-7
TILE_ROWS = 512


class Process(NamedTuple):
    kernel: Kernel
    noise: float
    X: Array  # (n, q)
    Z: Array | None  # inducing inputs; None for the exact model


@dataclass(frozen=True)
class Outputs:
    """Y, with 0 in its gaps. It may stand for `width` columns that have the same Y Y'."""

    Y: Array
    seen: Array | None
    width: int

    @classmethod
    def of(cls, Y: Array, compress: bool = False) -> "Outputs":
        if (gaps := np.isnan(Y)).any():
            return cls(np.where(gaps, 0, Y), ~gaps, Y.shape[1])
        wide = compress and Y.shape[1] > len(Y)
        return cls(cholesky.square_root(Y @ Y.T) if wide else Y, None, Y.shape[1])

    @cached_property
    def share(self) -> Array:
        """Of each row that is seen."""
        return np.ones(len(self.Y)) if self.seen is None else self.seen.mean(axis=1)

    def with_gaps(self, rows: slice) -> Array:
        return (
            self.Y[rows] if self.seen is None else np.where(self.seen[rows], self.Y[rows], np.nan)
        )

    def gaps(self, P: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each column with gaps, their rows, and the factor of their precision given the rest."""
        for column, seen in enumerate([] if self.seen is None else self.seen.T):
            if len(rows := np.flatnonzero(~seen)):
                yield column, rows, cholesky.factor_with_jitter(P[np.ix_(rows, rows)].copy)[0]


class Evidence(NamedTuple):
    value: float
    numbers: Array  # the gradient by the kernel's log parameters, and then by log noise
    inputs: Array
    outputs: Array
    inducing: Array
    weights: Array  # the posterior mean is K(x, X or Z) @ weights
    explained: Array  # its variance is k(x, x) - k' explained k


def evidence(process: Process, outputs: Outputs, resources: Resources) -> Evidence:
    return (_exact if process.Z is None else _sparse)(process, outputs, resources)


def precision(K: Array, noise: float) -> tuple[Array, float]:
    """The inverse of K + noise I, and the log determinant of that sum."""
    L = cholesky.factor_with_jitter(lambda: K + noise * np.eye(len(K)))[0]
    volume, P = cholesky.log_determinant(L), cholesky.invert(L)
    cholesky.diagonal(P)[:] /= 2
    return P + P.T, volume


def _exact(process: Process, outputs: Outputs, resources: Resources) -> Evidence:
    """A gap takes its conditional mean, and its conditional density is divided out."""
    (kernel, noise, X, _), Y, width = process, outputs.Y, outputs.width
    K, pull = KernelMatrix(kernel, X).linearised()
    with resources.threaded_blas(2 * len(X)):
        P, volume = precision(K, noise)
        a, volume = P @ Y, width * volume
        G = P * -width
        if outputs.seen is not None:
            fills, spread = np.zeros(Y.shape), np.zeros(P.shape)
            for column, rows, L in outputs.gaps(P):
                fills[rows, column] = cholesky.solve(L, a[rows, column, None])[:, 0]
                volume += cholesky.log_determinant(L)
                root = cholesky.invert_factor(L)
                spread[np.ix_(rows, rows)] += root.T @ root
            a -= P @ fills
            G += P @ spread @ P
        G += a @ a.T
    by_kernel, by_inputs = pull(G)
    value = -(np.vdot(Y, a) + volume + width * outputs.share.sum() * np.log(2 * np.pi)) / 2
    numbers = np.append(by_kernel, noise * G.trace()) / 2
    return Evidence(float(value), numbers, by_inputs / 2, -a, np.empty(0), a, P)


def _sparse(process: Process, outputs: Outputs, resources: Resources) -> Evidence:
    """Titsias's bound. With gaps the columns share one posterior covariance: still a bound."""
    kernel, noise, X, Z = process
    assert Z is not None
    Y, seen, width, share = outputs.Y, outputs.seen, outputs.width, outputs.share
    W, V = landmark_whitener(kernel, Z, JITTER), np.empty((len(X), len(Z)))
    tiles = spans(len(X), min(TILE_ROWS, len(X) // resources.threads + 1))

    def moments(rows: slice) -> tuple[Array, Array]:
        V[rows] = cholesky.multiply(W, KernelMatrix(kernel, X[rows], Z, compiled=True).dense())
        return V[rows].T @ (V[rows] if seen is None else V[rows] * share[rows, None]), V[
            rows
        ].T @ Y[rows]

    P, h = (total / noise for total in reduce(add, resources.map(moments, tiles)))
    posterior = Site(P + np.eye(len(P)), h[:, 0])
    covariance = posterior.covariance()
    w = covariance @ h
    if seen is not None:

        def product(u: Array) -> Array:
            parts = resources.map(lambda rows: V[rows].T @ (seen[rows] * (V[rows] @ u)), tiles)
            return u + sum(parts) / noise

        goal = np.full(width, 1e-3)
        w = conjugate_gradients(product, covariance.__matmul__, h, goal, w, most_steps=50).x
    M, G = bound.adjoints(W, P, covariance, w, width, True, JITTER)
    a, R, by_inputs = W.T @ w, np.empty(Y.shape), np.empty(X.shape)

    def pulled(rows: slice) -> tuple[Any, ...]:
        K, pull = KernelMatrix(kernel, X[rows], Z).linearised()
        R[rows] = (Y[rows] - K @ a) * (1 if seen is None else seen[rows]) / noise
        H = R[rows] @ a.T + (K @ M) * (width * share[rows, None] / noise)
        by_kernel, by_inputs[rows] = pull(H)
        own, weights = KernelMatrix(kernel, X[rows]), -width * share[rows] / (2 * noise)
        by_inputs[rows] += own.diagonal_input_adjoint(weights)
        by_inducing = KernelMatrix(kernel, Z, X[rows]).input_adjoint(np.ascontiguousarray(H.T))
        return by_kernel + own.diagonal_adjoint(weights), by_inducing

    own = KernelMatrix(kernel, Z).linearised()[1](G)
    by_kernel, by_inducing = reduce(add, resources.map(pulled, tiles), own)
    misfit = noise * np.vdot(R, R) + width * (share @ kernel.diagonal(X) / noise - P.trace())
    count, volume = width * share.sum(), width * posterior.log_determinant()
    value = -(misfit + np.vdot(w, w) + volume + count * np.log(2 * np.pi * noise)) / 2
    by_noise = (misfit - count + width * (len(P) - covariance.trace())) / 2
    return Evidence(float(value), np.append(by_kernel, by_noise), by_inputs, -R, by_inducing, a, M)
