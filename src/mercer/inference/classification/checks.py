"""Other measures of the evidence, to set beside the variational bound (Chai, 2012)."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, logsumexp

from mercer.arrays import Array, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.classification.variational import DenseClasses
from mercer.likelihoods import softmax
from mercer.likelihoods.links import LINKS
from mercer.linalg import cholesky

FREEDOM = 4  # of the proposal, whose covariance is then twice the posterior's
MOST_VALUES = 4000  # rows times latents; beyond it a few draws carry all the weight


class Evidence(NamedTuple):
    """The log evidence in several ways. The two theorems' bounds need no fit."""

    fitted: float  # the variational bound, or Laplace's approximation
    sampled: float  # by importance sampling
    effective_samples: float  # `sampled` means little if this is under about 100
    isotropic: float  # Theorem 9: the bound of the best posterior N(prior mean, v I)
    prior: float  # Theorem 10: the bound of the prior itself


def compare(model: DenseClasses, samples: int, seed: int, resources: Resources) -> Evidence:
    size = len(model.data) * model.data.latents
    if size > MOST_VALUES:
        raise ValueError(
            f"importance sampling takes at most {MOST_VALUES:,} rows times classes, not {size:,}"
        )
    resources.require(64 * size**2, "importance sampling", "use fewer rows")
    K = KernelMatrix(model.kernel, model.data.X, resources=resources).dense()
    between = np.eye(len(model.mean)) if model.class_covariance is None else model.class_covariance
    with resources.threaded_blas(size):
        sampled = _sample(model, K, between, samples, np.random.default_rng(seed))
    if model.link != "logit":
        return Evidence(model.log_evidence, *sampled, np.nan, np.nan)
    variances = np.multiply.outer(K.diagonal(), between if len(between) > 1 else between[0])
    return Evidence(
        model.log_evidence,
        *sampled,
        isotropic_bound(model, K, between),
        _expected(model, variances),
    )


def _expected(model: DenseClasses, variances: Array) -> float:
    return model.data.total(softmax.bound(np.tile(model.mean, (len(variances), 1)), variances).h)


def isotropic_bound(model: DenseClasses, K: Array, between: Array, v: float | None = None) -> float:
    """At the best v, unless one is given. It is minus infinity for a singular kernel matrix."""
    values = np.outer(np.linalg.eigvalsh(K), np.linalg.eigvalsh(between))
    if values.min() <= 1e-14 * values.max():
        return -np.inf
    C = len(between)

    def loss(log_v: float) -> float:
        ratios = np.exp(log_v) / values
        variances = np.multiply.outer(np.full(len(K), np.exp(log_v)), np.eye(C) if C > 1 else [1.0])
        return (ratios - np.log(ratios) - 1).sum() / 2 - _expected(model, variances)

    if v is not None:
        return -loss(np.log(v))
    top = -np.log(np.mean(1 / values))  # the least divergence; the rows' term only lowers the best
    return float(-minimize_scalar(loss, bounds=(top - 15, top), method="bounded").fun)


def _sample(
    model: DenseClasses, K: Array, between: Array, samples: int, rng: np.random.Generator
) -> tuple[float, float]:
    """Draws from a multivariate t about the posterior, where the prior is white."""
    data, (n, C), d = model.data, model.coefficients.shape, model.sites
    W = d if d.ndim == 3 else d[:, :, None] * np.eye(C)
    if model.form == "coupled":
        W = W - d[:, :, None] * (d / d.sum(axis=1, keepdims=True))[:, None]
    root, size = np.kron(cholesky.square_root(K), cholesky.square_root(between)), n * C
    L = cholesky.factor_with_jitter(lambda: np.eye(size) + root.T @ block_diag(*W) @ root)[0]
    # log prior - log proposal, less the terms that depend on the draw
    constant = gammaln(FREEDOM / 2) - gammaln((FREEDOM + size) / 2) + size * np.log(FREEDOM / 2) / 2
    constant -= cholesky.log_determinant(L) / 2
    centre, spread, logs = model.coefficients.ravel() @ root, cholesky.invert_factor(L), []
    for part in spans(samples, 2**18 // size + 1):
        count = part.stop - part.start
        t = rng.standard_normal((count, size)) / np.sqrt(
            rng.chisquare(FREEDOM, (count, 1)) / FREEDOM
        )
        u = centre + t @ spread
        f = (u @ root.T).reshape(count, n, C) + model.mean
        if C == 1:
            likelihood = LINKS[model.link].log_density(f[..., 0] * (2 * data.label - 1))
        else:
            likelihood = f[:, np.arange(n), data.label] - logsumexp(f, axis=2)
        tails = (FREEDOM + size) * np.log1p(np.vecdot(t, t) / FREEDOM)
        logs.append(likelihood @ data.weight + (tails - np.vecdot(u, u)) / 2 + constant)
    weights = np.concatenate(logs)
    total = logsumexp(weights)
    return float(total - np.log(samples)), float(np.exp(2 * total - logsumexp(2 * weights)))
