"""The covariance V = (K^-1 + W)^-1 of the dense variational posterior, in its three forms.

`sites` holds W: a matrix for each row in the full form, and a vector d in the others. With
M = (I + W K)^-1 W, the covariance is K - K M K. Neither K nor V is ever inverted.
"""

from typing import Any

import numpy as np

from mercer.arrays import Array, squared_norms
from mercer.engine.resources import Resources
from mercer.likelihoods.softmax import Bound
from mercer.linalg import cholesky
from mercer.linalg.cholesky import diagonal

SINGLE_ROWS, SINGLE_CONDITION = 100, 1e7


class Form:
    """What the ascent needs. The mean is linear in coefficients x, with a Gaussian prior."""

    sites: Array
    variances: Array  # of each row's latents: (n, latents), or (n, latents, latents)
    complexity: float  # the part of the KL divergence that the mean has no share in
    thin = False  # whether sites that hardly count may be 0, which saves their work

    def latent(self, x: Array) -> Array:
        """The mean at the rows, less the prior mean."""
        raise NotImplementedError

    def inner(self, x: Array, other: Array, latent: Array) -> float:
        """The prior's inner product of x with `other`, whose `latent` is at hand."""
        raise NotImplementedError

    def direction(self, residual: Array, x: Array | float) -> Array:
        """The gradient by the mean, times the covariance."""
        raise NotImplementedError

    def precise(self, latent: Array) -> Array:
        """W times these latent values."""
        return np.matvec(self.sites, latent) if self.sites.ndim == 3 else self.sites * latent

    def target(self, rows: Bound) -> Array:
        """The sites that these rows call for at weight 1."""
        return rows.W


class Dense(Form):
    """What the dense forms share. K may be float32, and the factors are then too."""

    def __init__(self, K: Array, sites: Array) -> None:
        self.K, self.sites = K, sites

    def latent(self, x: Array) -> Array:
        return (self.K @ x.astype(self.K.dtype, copy=False)).astype(float, copy=False)

    def inner(self, x: Array, other: Array, latent: Array) -> float:
        return float(np.vdot(x, latent))

    def direction(self, residual: Array, x: Array | float) -> Array:
        gradient = residual - x
        return gradient - self.apply(self.latent(gradient))

    def apply(self, U: Array) -> Array:
        """M U, for U of shape (n, latents)."""
        raise NotImplementedError

    def adjoint(self, alpha: Array, resources: Resources) -> Array:
        """The bound's derivative by K, at its optimum."""
        raise NotImplementedError

    def predict(self, cross: Array, prior: Array) -> Array:
        """The variances at queries, from K(queries, rows) and the kernel's diagonal."""
        raise NotImplementedError


def single_error(prior: Array, weight: Array, entries: int) -> float:
    """The error to allow in K: that of float32 where it saves time and I + W K keeps its digits."""
    large = len(prior) >= SINGLE_ROWS or entries >= SINGLE_ROWS**2
    return 1e-5 if large and weight @ prior < SINGLE_CONDITION else 0.0


class Factorised(Dense):
    """W = diag(d): the latents are independent. It is exact for one latent.

    Each latent's factor covers only the rows whose site is not 0.
    """

    def __init__(self, K: Array, sites: Array, resources: Resources) -> None:
        super().__init__(K, sites)
        self.thin = K.dtype != float
        self.used = [slice(None) if d.all() else np.flatnonzero(d) for d in sites.T]
        found = resources.map(self._one, range(len(self.used)))
        self.whiteners, variances, logs = zip(*found, strict=True)
        self.variances, self.log_determinant = np.column_stack(variances), sum(logs)
        self.complexity = (self.log_determinant - np.vdot(sites, self.variances)) / 2

    def _one(self, latent: int) -> tuple[Array, Array, float]:
        """L^-1 diag(sqrt d), the variances, and log|B|.

        The variance is (1 - B^-1_ii) / d_i. Each of its terms is formed in proportion to d_i, so
        that nothing cancels where that is tiny.
        """
        from mercer.linalg import loops

        used, variance = self.used[latent], self.K.diagonal().astype(float)
        root = np.sqrt(self.sites[used, latent], dtype=self.K.dtype)
        cross = _columns(self.K, used)
        L, d = cholesky.factor_scaled(cross[used], root), root.astype(float) ** 2
        before, after = np.zeros((2, 2, len(L)))
        loops.off_diagonal_squares(L, before)
        excess = np.maximum(d * variance[used] - before[0], 0)  # L_ii^2 - 1
        loops.off_diagonal_squares(cholesky.invert_factor(L, compiled=True), after)
        L *= root
        variance[used] = (excess / (1 + excess) - after[1]) / d
        if len(others := np.flatnonzero(self.sites[:, latent] == 0)):
            variance[others] -= squared_norms(cholesky.multiply(L, cross[others]))
        return L, np.maximum(variance, 0), np.log1p(excess).sum()

    def apply(self, U: Array) -> Array:
        out = np.zeros(U.shape)
        for latent, (W, used) in enumerate(zip(self.whiteners, self.used, strict=True)):
            out[used, latent] = W @ U[used, latent].astype(W.dtype) @ W
        return out

    def adjoint(self, alpha: Array, resources: Resources) -> Array:
        G, rows = alpha @ alpha.T, np.arange(len(alpha))
        products = resources.map(lambda W: W.T @ W, self.whiteners)
        for product, used in zip(products, self.used, strict=True):
            G[np.ix_(rows[used], rows[used])] -= product
        return G / 2

    def predict(self, cross: Array, prior: Array) -> Array:
        explained = [
            squared_norms(cholesky.multiply(W, np.array(_columns(cross, used), W.dtype)))
            for W, used in zip(self.whiteners, self.used, strict=True)
        ]
        return np.maximum(prior[:, None] - np.column_stack(explained), 0)


def _columns(K: Array, used: Array | slice) -> Array:
    return K if isinstance(used, slice) else K.take(used, axis=1)


class Coupled(Dense):
    """W = diag(d) - d d' / sum(d) in each row, the shape of the softmax's own curvature.

    Its variances omit a shift that is common to all classes, which no probability depends on.
    """

    def __init__(self, K: Array, sites: Array, resources: Resources) -> None:
        super().__init__(K, sites)
        apart = Factorised(K, sites, resources)
        self.E = np.empty((sites.shape[1], *K.shape), K.dtype)
        F, classes = np.empty_like(self.E), range(len(self.E))
        W = apart.whiteners
        resources.run(lambda c: np.matmul(W[c].T, W[c], out=self.E[c]), classes)
        total = sites.sum(axis=1)
        scale = (total**-0.5).astype(K.dtype)  # E's sum is near diag(total)
        L = cholesky.factor_with_jitter(lambda: self.E.sum(axis=0) * scale * scale[:, None])[0]
        log_determinant = apart.log_determinant + cholesky.log_determinant(L)
        self.whitener = cholesky.invert_factor(L) * scale

        def whiten(c: int) -> None:
            np.divide(self.E[c], sites[:, c, None].astype(K.dtype), out=F[c])
            cholesky.multiply(self.whitener, F[c])

        resources.run(whiten, classes)
        self.variances = V = self._join(F, apart.variances)
        traces = np.vdot(sites, diagonal(V)) - np.vecdot(np.matvec(V, sites), sites) @ (1 / total)
        self.complexity = (log_determinant - traces) / 2

    @staticmethod
    def _join(F: Array, apart: Array) -> Array:
        rows = F.transpose(1, 0, 2)
        V = (rows @ rows.mT).astype(float)
        diagonal(V)[:] += apart
        return V

    def apply(self, U: Array) -> Array:
        apart = np.matvec(self.E, np.ascontiguousarray(U.T, self.K.dtype))
        return (apart - self.E @ (self.whitener @ apart.sum(axis=0) @ self.whitener)).T

    def precise(self, latent: Array) -> Array:
        d = self.sites
        return d * (latent - (np.vecdot(d, latent) / d.sum(axis=1))[:, None])

    def target(self, rows: Bound) -> Array:
        """The d whose W has about the right diagonal. Matching it exactly is less stable."""
        wanted, d = diagonal(rows.W), rows.g
        others = 1 - np.eye(d.shape[1])  # 1 - p is summed from the others, or it would cancel
        for _ in range(11):
            d = wanted * d.sum(axis=1, keepdims=True) / (d @ others + 1e-200) + 1e-100
        return d

    def adjoint(self, alpha: Array, resources: Resources) -> Array:
        def shared(E: Array) -> Array:
            F = cholesky.multiply(self.whitener, E.copy())
            return F @ F.T - E

        return (alpha @ alpha.T + sum(resources.map(shared, list(self.E)))) / 2

    def predict(self, cross: Array, prior: Array) -> Array:
        F = cross.astype(self.K.dtype) @ self.E
        apart = np.maximum(prior - np.vecdot(F, cross), 0).T
        cholesky.multiply(self.whitener, F.reshape(-1, len(self.K)))
        return self._join(F, apart)


class Full(Dense):
    """Any W, and any covariance between the classes' functions, in O((n classes)^3)."""

    def __init__(self, K: Array, sites: Array, resources: Resources, between: Any = None) -> None:
        super().__init__(K, sites)
        n, C = sites.shape[:2]
        self.between = np.eye(C) if between is None else between
        roots = cholesky.symmetric_roots(sites)
        sides = (roots @ cholesky.square_root(self.between)).reshape(n * C, C)

        def build() -> Array:
            B = sides @ sides.T
            B.reshape(n, C, n, C)[:] *= K[:, None, :, None]
            diagonal(B)[:] += 1
            return B

        with resources.threaded_blas(n * C):
            L = cholesky.factor_with_jitter(build)[0]
            log_determinant = cholesky.log_determinant(L)
            inverse = cholesky.invert_factor(L).reshape(n * C, n, C).transpose(1, 2, 0)
            self.whitener = roots @ inverse  # (n, C, n C), with M its product with its transpose
            self.variances = self.predict(K, K.diagonal())
        self.complexity = (log_determinant - np.vdot(sites, self.variances)) / 2

    def latent(self, x: Array) -> Array:
        return super().latent(x) @ self.between

    def apply(self, U: Array) -> Array:
        return self.whitener @ np.tensordot(U, self.whitener, 2)

    def adjoint(self, alpha: Array, resources: Resources) -> Array:
        root = cholesky.square_root(self.between)
        whitener = (root.T @ self.whitener).reshape(len(alpha), -1)
        return (alpha @ self.between @ alpha.T - whitener @ whitener.T) / 2

    def class_adjoint(self, alpha: Array) -> Array:
        """The bound's derivative by the covariance between classes."""
        spread = np.tensordot(self.K, self.whitener, 1)
        return (alpha.T @ self.K @ alpha - (self.whitener @ spread.mT).sum(axis=0)) / 2

    def predict(self, cross: Array, prior: Array) -> Array:
        whitened = self.between @ np.tensordot(cross, self.whitener, 1)
        return prior[:, None, None] * self.between - whitened @ whitened.mT


FORMS: dict[str, Any] = {"full": Full, "coupled": Coupled, "factorised": Factorised}
