"""Titsias's bound (2009) and its gradient, from sums over tiles of rows.

Each tile is a Gaussian factor on the features' weights, so one parallel sweep of propagation is
exact. Without the bound's trace term it is the evidence of the subset of regressors.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, spans
from mercer.engine.matrix import KernelMatrix
from mercer.inference.inducing.basis import JITTER, Basis
from mercer.inference.observations import Observations
from mercer.inference.propagation.sites import Site
from mercer.inference.sources import Source, add
from mercer.linalg import cholesky

Weigh = Callable[[Observations], tuple[Observations, float]]  # and what the evidence gains

MEMBER_ROWS = 256  # of a committee


class Gaussian(NamedTuple):
    basis: Basis
    noise: float
    mean: float
    method: str  # "sparse", "sor" or "committee"


class Sums(NamedTuple):
    site: Site  # the rows' own, without the prior
    constant: float  # the log evidence's terms that do not involve the weights

    def solved(self) -> tuple[Site, float]:
        """The posterior and the log evidence."""
        posterior = self.site + Site.standard(len(self.site.h))
        fit = float(posterior.mean @ posterior.h) - posterior.log_determinant()
        return posterior, self.constant + fit / 2


def sums(model: Gaussian, source: Source, change: Weigh | None = None) -> Sums:
    basis, task = model.basis, _committee if model.method == "committee" else _moments
    late = task is _moments and basis.may_whiten_later(source.rows / max(model.noise, 1e-300))
    while True:
        sent = model._replace(basis=basis.light()) if late else model
        P, h, constant, weight = source.total(
            partial(_changed, task, sent, change), 3 * len(basis.W)
        )
        if not late or basis.may_whiten_later(weight):
            break
        late = False
    site = Site(basis.whitened(P), basis.W @ h) if late else Site(P, h)
    return Sums(site, constant + (model.method == "sparse") * float(site.P.trace()) / 2)


def gradient(model: Gaussian, source: Source) -> tuple[float, Array, Array]:
    """The value, its gradient by the kernel's log parameters and then log noise, and by Z."""
    (kernel, Z, W), trace = model.basis, model.method == "sparse"
    found = sums(model, source)
    posterior, value = found.solved()
    w = posterior.mean
    M, G = adjoints(W, found.site.P, posterior.covariance(), w[:, None], 1, trace, JITTER)
    own = KernelMatrix(kernel, Z).linearised()[1](G)
    light = model._replace(basis=model.basis.light())
    *rows, by_noise = source.total(partial(_pulled, light, M, W.T @ w), 8 * len(W))
    by_kernel, by_inputs = add(own, tuple(rows))
    return value, np.append(by_kernel, by_noise), by_inputs


def adjoints(
    W: Array, P: Array, covariance: Array, w: Array, targets: int, trace: bool, jitter: float
) -> tuple[Array, Array]:
    """M, where a target's gradient by K(X, Z) has K M / noise; and the gradient by K(Z, Z)."""
    eye = np.eye(len(W))
    G = W.T @ (targets * (eye - covariance - trace * P) - w @ w.T) @ W / 2
    cholesky.diagonal(G)[:] += jitter * G.trace() / len(G)
    return W.T @ (trace * eye - covariance) @ W, G


def _changed(
    task: Callable[..., tuple[Any, ...]], model: Gaussian, change: Weigh | None, rows: Observations
) -> tuple[Any, ...]:
    rows, shift = change(rows) if change else (rows, 0.0)
    P, h, constant = task(model, rows)
    return P, h, constant + shift, np.sum(rows.weight / (model.noise + rows.known))


def _terms(model: Gaussian, rows: Observations) -> tuple[Array, Array, float]:
    """Each row's precision and centred target, and the constant of their log densities."""
    each = model.noise + rows.known
    logs = (rows.distinct * (rows.weight > 0)) @ np.log(2 * np.pi * each)
    return (
        rows.weight / each,
        rows.y[:, 0] - model.mean,
        -(logs + rows.scatter[:, 0] @ (1 / each)) / 2,
    )


def _moments(model: Gaussian, rows: Observations) -> tuple[Array, Array, float]:
    precision, y, constant = _terms(model, rows)
    K, root = model.basis.features(rows.X), np.sqrt(precision)
    K *= root[:, None]
    prior = model.basis.kernel.diagonal(rows.X) if model.method == "sparse" else 0
    return K.T @ K, (root * y) @ K, constant - precision @ (y**2 + prior) / 2


def _committee(model: Gaussian, rows: Observations) -> tuple[Any, ...]:
    """Each member is an exact GP on its rows, and reports the inducing values (Tresp, 2000)."""
    precision, y, constant = _terms(model, rows)
    root = np.sqrt(precision)
    V = np.column_stack([model.basis.features(rows.X), y]) * root[:, None]
    for member in spans(len(y), MEMBER_ROWS):
        K = KernelMatrix(model.basis.kernel, rows.X[member]).dense() * np.outer(
            root[member], root[member]
        )
        rest = K - V[member, :-1] @ V[member, :-1].T + np.eye(len(K))
        L = cholesky.factor_with_jitter(rest.copy, float(K.diagonal().mean()))[0]
        constant -= cholesky.log_determinant(L) / 2
        V[member] = cholesky.invert_factor(L) @ V[member]
    gram = V.T @ V
    return gram[:-1, :-1], gram[-1, :-1], constant - gram[-1, -1] / 2


def _pulled(model: Gaussian, M: Array, a: Array, rows: Observations) -> tuple[Array, Array, float]:
    (kernel, Z, _), trace = model.basis, model.method == "sparse"
    precision, y, _ = _terms(model, rows)
    K, pull = KernelMatrix(kernel, Z, rows.X).linearised()
    residual, G = y - a @ K, M @ K
    spread = trace * kernel.diagonal(rows.X) - np.einsum("ij,ij->j", K, G)
    G += a[:, None] * residual
    G *= precision
    by_kernel, by_inputs = pull(G)
    if trace:
        by_kernel = by_kernel + KernelMatrix(kernel, rows.X).diagonal_adjoint(-precision / 2)
    each = model.noise + rows.known
    excess = precision * (residual**2 + spread) + rows.scatter[:, 0] / each
    return (
        by_kernel,
        by_inputs,
        (model.noise / each) @ (excess - rows.distinct * (rows.weight > 0)) / 2,
    )
