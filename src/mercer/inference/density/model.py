"""The generative model (Adams, Murray and MacKay, 2008; Adams and Ghahramani, 2009).

A draw x from the base is given class c with probability sieve * exp(g_c) / (1 + sum(exp(g))), and
is otherwise rejected. The sieve leaves the density as it is. It lets the number of rejections stay
fixed, which in the published sampler drifts slowly and holds every chain back.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from mercer.arrays import Array
from mercer.engine.matrix import KernelMatrix
from mercer.inference.inducing.basis import Basis


class Functions(NamedTuple):
    """A state holds each class's standard normal weights on the basis, and the sieve's log odds."""

    basis: Basis
    classes: int
    level: float  # the prior mean of the log odds of acceptance

    @property
    def size(self) -> int:
        return self.classes * len(self.basis.W) + 1

    def values(self, X: Array, error: float = 0.0) -> Array:
        return KernelMatrix(
            self.basis.kernel, X, self.basis.Z, error=error, compiled=error > 0
        ).dense()

    def at(self, state: Array, K: Array) -> Array:
        """g, (classes, rows), from the rows' kernel values."""
        coefficients = state[:-1].reshape(self.classes, -1) @ self.basis.W
        return (coefficients.astype(K.dtype) @ K.T).astype(float) + (
            self.level - np.log(self.classes)
        )

    def pulled(self, G: Array, K: Array) -> Array:
        """The gradient by the weights, from that by g."""
        return (G.astype(K.dtype) @ K @ self.basis.W.T).ravel()


def chances(g: Array) -> Array:
    """Of each class before the sieve; classes are on the first axis."""
    if len(g) == 1:
        return expit(g)
    top = np.maximum(g.max(axis=0), 0)
    odds = np.exp(g - top)
    return odds / (odds.sum(axis=0) + np.exp(-top))


class Accepted(NamedTuple):
    """The data's part in the target, with the prior."""

    functions: Functions
    K: Array
    allowed: Array  # (classes, rows): a row's label, or every class if it has none

    def __call__(self, state: Array) -> tuple[float, Array]:
        p = chances(self.functions.at(state, self.K)) + 1e-300
        own, weights, sieve = p * self.allowed, state[:-1], expit(state[-1])
        total, n = own.sum(axis=0), len(self.K)
        value = np.log(total).sum() - weights @ weights / 2
        # The sieve's prior is 1 / sieve: integrated out, it leaves each row its 1 / Z.
        value -= n * np.logaddexp(0, -state[-1]) + np.logaddexp(0, state[-1])
        gradient = self.functions.pulled(own / total - p, self.K) - weights
        return float(value), np.append(gradient, n - (n + 1) * sieve)


def with_rejections(data: Accepted, K: Array, state: Array) -> tuple[float, Array]:
    """The log density of a state and of rejections with these kernel values, and its gradient."""
    p, sieve = chances(data.functions.at(state, K)), expit(state[-1])
    passing, (value, gradient) = p.sum(axis=0), data(state)
    rejected = np.maximum(1 - sieve * passing, 1e-300)
    gradient[:-1] -= data.functions.pulled(p * (sieve * (1 - passing) / rejected), K)
    gradient[-1] -= sieve * (1 - sieve) * np.sum(passing / rejected)
    return value + float(np.log(rejected).sum()), gradient


def averaged(data: Accepted, K: Array, count: int, state: Array) -> tuple[float, Array]:
    """The same with `count` rejections integrated out, by a mean over draws from the base."""
    p, sieve = chances(data.functions.at(state, K)), expit(state[-1])
    passing, (value, gradient) = p.sum(axis=0), data(state)
    rejected = max(1 - sieve * passing.mean(), 1e-300)
    share = count * sieve / (rejected * len(K))
    gradient[:-1] -= share * data.functions.pulled(p * (1 - passing), K)
    gradient[-1] -= share * (1 - sieve) * passing.sum()
    return value + count * float(np.log(rejected)), gradient


def information(data: Accepted, K: Array, count: int, state: Array) -> Array:
    """Fisher's, with the prior's: of where rows lie, and of the labels that there are."""
    functions, sieve = data.functions, expit(state[-1])
    W, classes, n = functions.basis.W, functions.classes, len(data.K)
    p = chances(functions.at(state, K)) + 1e-300
    passing = p.sum(axis=0)
    root = np.sqrt(n * passing / passing.sum())
    Phi = K @ W.T.astype(K.dtype)
    scores = np.empty((len(K), functions.size), K.dtype)
    for block, score in zip(
        np.split(scores[:, :-1], classes, axis=1), p / passing - p, strict=True
    ):
        np.multiply(Phi, (root * score).astype(K.dtype)[:, None], out=block)
    scores[:, -1] = root * (1 - sieve)
    total = (root.astype(K.dtype) @ scores).astype(float)
    H = scores.T @ scores + np.outer(total, total / count) + np.eye(functions.size)
    if classes > 1:
        labelled = data.K[~data.allowed.all(axis=0)]
        p, Phi = chances(functions.at(state, labelled)) + 1e-300, labelled @ W.T
        p /= p.sum(axis=0)
        mixed = (p.T[:, :, None] * Phi[:, None]).reshape(len(Phi), -1)
        H[:-1, :-1] -= mixed.T @ mixed
        for index, block in enumerate(np.split(np.arange(len(H) - 1), classes)):
            H[np.ix_(block, block)] += (Phi.T * p[index]) @ Phi
    return H
