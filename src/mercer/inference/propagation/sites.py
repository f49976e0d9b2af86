"""Quadratic stand-ins for factors, which add, and the Gaussian that their sum stands for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer.arrays import Array
from mercer.linalg import cholesky


@dataclass(frozen=True)
class Site:
    """w'P w / 2 - h'w. Leading axes hold independent blocks: P is (..., d, d) and h (..., d)."""

    P: Array
    h: Array

    @classmethod
    def standard(cls, *shape: int) -> "Site":
        return cls(np.broadcast_to(np.eye(shape[-1]), (*shape, shape[-1])), np.zeros(shape))

    @classmethod
    def expanded(cls, w: Array, gradient: Array, hessian: Array) -> "Site":
        """That with a factor's gradient and Hessian at w."""
        return cls(hessian, np.matvec(hessian, w) - gradient)

    def __add__(self, other: "Site") -> "Site":
        return Site(self.P + other.P, self.h + other.h)

    def __sub__(self, other: "Site") -> "Site":
        return Site(self.P - other.P, self.h - other.h)

    def __mul__(self, factor: float) -> "Site":
        return Site(factor * self.P, factor * self.h)

    def at(self, w: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        pull = np.matvec(self.P, w)
        return float(np.vdot(w, pull / 2 - self.h)), pull - self.h

    @cached_property
    def whitener(self) -> Array:
        """L^-1, with L L' = P. Raises LinAlgError unless P is positive definite."""
        W = np.array(self.P, order="C")
        for block in W.reshape(-1, *W.shape[-2:]):
            if not cholesky.factor(block):
                raise np.linalg.LinAlgError("the precision is not positive definite")
            cholesky.invert_factor(block)
        return W

    def solve(self, vector: Array) -> Array:
        return np.vecmat(np.matvec(self.whitener, vector), self.whitener)

    @cached_property
    def mean(self) -> Array:
        return self.solve(self.h)

    def covariance(self) -> Array:
        return self.whitener.mT @ self.whitener

    @cached_property
    def explained(self) -> Array | None:
        """For one block: a lower-triangular T with T'T = I - P^-1, unless rounding hides it."""
        size = self.P.shape[-1]
        L = ((1 + 1e-12) * np.eye(size) - self.covariance().reshape(size, size))[::-1, ::-1].copy()
        return np.tril(L).T[::-1, ::-1] if cholesky.factor(L) else None

    def log_determinant(self) -> float:
        return -2 * float(np.log(cholesky.diagonal(self.whitener)).sum())

    def variance(self, Phi: Array) -> Array:
        """Of Phi w: (rows,), or (rows, blocks)."""
        blocks = self.whitener.reshape(-1, *self.P.shape[-2:])
        whitened = (cholesky.multiply(W, Phi.copy()) for W in blocks)
        return np.column_stack([np.vecdot(V, V) for V in whitened]).reshape(
            len(Phi), *self.h.shape[:-1]
        )
