"""The sparse variational posterior: q(u) = N(x, Sigma) on the whitened inducing values.

Each form keeps `whitener`, with Sigma = whitener' whitener: one for each latent if it is
factorised, and one for all if it is full.
"""

from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, spans, squared_norms
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.classification.forms import Form
from mercer.inference.inducing.basis import Basis
from mercer.linalg import cholesky

STRIP_ROWS = 1024
SINGLE_ENTRIES = 10**6  # more features than this are kept in float32


class Features(NamedTuple):
    """Their products are the kernel's Nystroem approximation."""

    Phi: Array  # (n, inducing)
    rest: Array  # the prior variance that the inducing values leave
    nystroem: bool  # whether that approximation is the model, with no rest

    @classmethod
    def of(
        cls,
        basis: Basis,
        X: Rows,
        nystroem: bool = False,
        resources: Resources = SERIAL,
        single: bool = False,
    ) -> "Features":
        Phi = np.empty((X.shape[0], len(basis.W)), np.float32 if single else float)

        def write(rows: slice) -> Array:
            Phi[rows] = exact = basis.features(X[rows])
            return basis.kernel.diagonal(X[rows]) - squared_norms(exact)

        rest = np.concatenate(list(resources.map(write, spans(len(Phi), STRIP_ROWS))))
        return cls(Phi, np.maximum(rest, 0) * (not nystroem), nystroem)


class Sparse(Form):
    whitener: Array

    def __init__(self, features: Features, sites: Array, resources: Resources) -> None:
        self.Phi, self.sites, self.resources = features.Phi, sites, resources
        self.strips, self.nystroem = spans(len(sites), STRIP_ROWS), features.nystroem
        precision = self._data_precision()
        cholesky.diagonal(precision)[:] += 1
        factors = [cholesky.factor_with_jitter(each.copy)[0] for each in precision]
        log_determinant = sum(map(cholesky.log_determinant, factors))
        self.whitener = np.stack(list(resources.map(cholesky.invert_factor, factors)))
        traces = np.vdot(self.whitener, self.whitener) - self.whitener[..., 0].size
        self.complexity = (traces + log_determinant) / 2
        whitener = self.whitener.astype(self.Phi.dtype, copy=False)
        parts = resources.map(
            lambda rows: self.predict(whitener, self.Phi[rows], features.rest[rows]), self.strips
        )
        self.variances = np.concatenate(list(parts))

    def _data_precision(self) -> Array:
        raise NotImplementedError

    @staticmethod
    def predict(whitener: Array, Phi: Array, rest: Array) -> Array:
        raise NotImplementedError

    def spread(self, Phi: Array, W: Array) -> Array:
        """For each row, the sum over c and j of W[c, j] Sigma_cj phi."""
        raise NotImplementedError

    def latent(self, x: Array) -> Array:
        x = x.astype(self.Phi.dtype, copy=False)
        parts = self.resources.map(lambda rows: self.Phi[rows] @ x, spans(len(self.Phi), 8192))
        return np.concatenate(list(parts), dtype=float)

    def inner(self, x: Array, other: Array, latent: Array) -> float:
        return float(np.vdot(x, other))

    def direction(self, residual: Array, x: Array | float) -> Array:
        residual = residual.astype(self.Phi.dtype, copy=False)
        parts = self.resources.map(
            lambda rows: residual[rows].T @ self.Phi[rows], spans(len(self.Phi), 8192)
        )
        gradient = np.sum(list(parts), axis=0, dtype=float) - np.transpose(x)
        whitened = np.matvec(self.whitener, gradient.reshape(self.whitener.shape[:2]))
        return np.vecmat(whitened, self.whitener).reshape(gradient.shape).T

    def gradient(self, basis: Basis, X: Rows, x: Array, residual: Array, W: Array) -> Array:
        """The bound's, by the kernel's log parameters. W is the rows' own, and not the sites."""
        kernel = basis.kernel
        traces = (cholesky.diagonal(W) if W.ndim == 3 else W).sum(axis=1) * (not self.nystroem)

        def strip(rows: slice) -> tuple[Array, Array]:
            Phi = self.Phi[rows]
            H = residual[rows] @ x.T + traces[rows, None] * Phi - self.spread(Phi, W[rows])
            return KernelMatrix(kernel, X[rows], basis.Z).adjoint(H @ basis.W), Phi.T @ H

        gradient, core = (
            KernelMatrix(kernel, X).diagonal_adjoint(-traces / 2),
            np.zeros_like(basis.W),
        )
        for part, product in self.resources.map(strip, self.strips):
            gradient, core = gradient + part, core + product
        inducing = basis.W.T @ (core + core.T) @ basis.W / -4
        return gradient + KernelMatrix(kernel, basis.Z, None, self.resources).adjoint(inducing)


class SparseFactorised(Sparse):
    def _data_precision(self) -> Array:
        Phi = self.Phi
        self.thin = Phi.dtype != float

        def gram(d: Array) -> Array:
            used, total = np.flatnonzero(d), np.zeros((Phi.shape[1],) * 2)
            for rows in spans(len(used), 4 * STRIP_ROWS):
                scaled = Phi[used[rows]] * np.sqrt(d[used[rows], None], dtype=Phi.dtype)
                total += scaled.T @ scaled
            return total

        with self.resources.threaded_blas(len(Phi) if self.sites.shape[1] == 1 else 0):
            return np.stack(list(self.resources.map(gram, list(self.sites.T))))

    @staticmethod
    def predict(whitener: Array, Phi: Array, rest: Array) -> Array:
        columns = [squared_norms(cholesky.multiply(W, Phi.copy())) for W in whitener]
        return np.column_stack(columns) + rest[:, None]

    def spread(self, Phi: Array, W: Array) -> Array:
        total = np.zeros_like(Phi)
        for weights, whitener in zip(W.T, self.whitener.astype(Phi.dtype, copy=False), strict=True):
            total += (
                cholesky.multiply(whitener, Phi * weights[:, None].astype(Phi.dtype)) @ whitener
            )
        return total


class SparseFull(Sparse):
    def _data_precision(self) -> Array:
        W, Phi, C = self.sites, self.Phi, self.sites.shape[1]
        return np.block([[(Phi.T * W[:, c, j]) @ Phi for j in range(C)] for c in range(C)])[None]

    @staticmethod
    def whitened(whitener: Array, Phi: Array) -> Array:
        """(n, classes, classes * inducing): each row's covariance with u, where Sigma is I."""
        blocks = whitener[0].reshape(len(whitener[0]), -1, Phi.shape[1])
        return np.tensordot(Phi, blocks, (1, 2)).mT

    @staticmethod
    def predict(whitener: Array, Phi: Array, rest: Array) -> Array:
        B = SparseFull.whitened(whitener, Phi)
        return B @ B.mT + rest[:, None, None] * np.eye(B.shape[1])

    def spread(self, Phi: Array, W: Array) -> Array:
        B = W @ self.whitened(self.whitener, Phi)
        blocks = self.whitener[0].reshape(B.shape[2], B.shape[1], -1)
        return np.tensordot(B, blocks, ((2, 1), (0, 1)))


SPARSE_FORMS: dict[str, Any] = {"full": SparseFull, "factorised": SparseFactorised}
