"""What the sparse bound would gain from one more inducing point (Chai, 2012, section 6)."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from mercer.arrays import Array, Rows
from mercer.engine.matrix import KernelMatrix
from mercer.inference.classification.ascent import State
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.sparse_forms import Features
from mercer.inference.inducing.basis import JITTER, Basis
from mercer.likelihoods.softmax import per_class
from mercer.linalg import lbfgs
from mercer.linalg.cholesky import diagonal


def novelty(basis: Basis, features: Features, X: Rows, candidates: Rows) -> Array:
    """The feature that each candidate would add, (candidates, n)."""
    new = Features.of(basis, candidates)
    cross = KernelMatrix(basis.kernel, candidates, X).dense() - new.Phi @ features.Phi.T
    return cross / np.sqrt(new.rest + JITTER * basis.kernel.diagonal(candidates) + 1e-300)[:, None]


def d2(data: Labelled, state: State, kappa: Array) -> Array:
    """An estimate from one Newton step for each class, in O(n classes) a candidate."""
    W = data.weighted(state.rows.W)
    x = kappa**2 @ (diagonal(W) if W.ndim == 3 else W)
    pull = kappa @ data.residual(state.rows.g)
    return (pull**2 / (1 + x) + x - np.log1p(x)).sum(axis=1) / 2


def d1(data: Labelled, state: State, kappa: Array) -> Array:
    """A lower bound: the best gain with all else frozen, over the new value's distribution."""
    form: Any = state.form
    V, W = form.variances, state.rows.W
    if V.ndim == 3:
        groups = [(V, W, form.whitened(form.whitener, form.Phi))]
    else:
        groups = [
            (V[:, c, None, None], W[:, c, None, None], (form.Phi @ whitener.T)[:, None])
            for c, whitener in enumerate(form.whitener)
        ]
    return np.array(
        [
            _mean_gain(data, state.rows.g, each)
            + sum(_covariance_gain(data.weight, each, *group) for group in groups)
            for each in kappa
        ]
    )


def _mean_gain(data: Labelled, g: Array, kappa: Array) -> float:
    scale = 1 / np.sqrt(1 + data.weight * kappa**2 @ (g * (1 - g))[:, -data.latents :])

    def gain(position: Array) -> tuple[float, Array]:
        a = scale * position
        shift = per_class(np.outer(kappa, a))
        z = np.log(g) + shift
        value = data.total(shift) - data.weight @ logsumexp(z, axis=1) - a @ a / 2
        return value, scale * (kappa @ data.residual(softmax(z, axis=1)) - a)

    return _best(gain, np.zeros(data.latents))


def _covariance_gain(weight: Array, kappa: Array, V: Array, W: Array, B: Array) -> float:
    """The new value is J u + R e, with u whitened by its posterior, and B = Cov(f, u)."""
    C, identity = V.shape[1], np.eye(V.shape[1])
    precision = np.linalg.inv(V + 1e-12 * identity)
    scale = 1 / np.sqrt(1 + weight * kappa**2 @ diagonal(W))[:, None]

    def gain(position: Array) -> tuple[float, Array]:
        both = scale * position.reshape(C, -1)
        R, J = both[:, :C], both[:, C:]
        cross, prior = kappa[:, None, None] * (B @ J.T), both @ both.T - identity
        X = kappa[:, None, None] ** 2 * prior + cross + cross.mT
        ratio = identity + precision @ X
        rows = np.linalg.slogdet(ratio)[1] - np.einsum("icj,icj->i", precision + W, X)
        value = (weight @ rows - prior.trace()) / 2 + np.linalg.slogdet(R)[1]
        P = (weight * kappa)[:, None, None] * (np.linalg.solve(ratio, precision) - precision - W)
        gradient = (np.tensordot(kappa, P, 1) - identity) @ both
        gradient += np.hstack([np.linalg.inv(R).T, np.tensordot(P, B, ((0, 2), (0, 1)))])
        return value, (scale * gradient).ravel()

    return _best(gain, np.eye(C, C + B.shape[2]).ravel())


def _best(gain: lbfgs.Objective, start: Array) -> float:
    return max(lbfgs.climb(gain, start, np.copy, 25, longest=np.inf, least_gain=1e-4).value, 0.0)
