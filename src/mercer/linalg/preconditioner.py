"""An approximation of K + diag(noise): a Nystroem part, and the exact rest within local blocks."""

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.kernels import Kernel
from mercer.linalg import cholesky

LANDMARK_JITTER = 1e-9


def landmark_whitener(kernel: Kernel, landmarks: Rows) -> Array:
    """L^-1, with L L' = K(landmarks, landmarks). It turns kernel values into features."""

    def build() -> Array:
        K = KernelMatrix(kernel, landmarks).dense(lower=True)
        cholesky.diagonal(K)[:] += LANDMARK_JITTER * K.trace() / len(K)
        return K

    return cholesky.invert_factor(cholesky.factor_with_jitter(build)[0])


class Preconditioner:
    """Applies (F F' + D)^-1 by Woodbury's identity. The first `rank` rows are the landmarks.

    It holds n * (rank + block size) numbers.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Rows,
        noise: Array,
        rank: int,
        blocks: list[Array],
        resources: Resources,
    ) -> None:
        self.blocks, self.resources = blocks, resources
        landmarks = X[:rank]
        whitener = landmark_whitener(kernel, landmarks)

        def prepare(rows: Array) -> tuple[Array, Array, float, Array]:
            features = cholesky.multiply(whitener, KernelMatrix(kernel, X[rows], landmarks).dense())

            def build() -> Array:
                rest = KernelMatrix(kernel, X[rows]).dense()
                floor = 1e-12 * rest.trace() / len(rest)
                rest -= features @ features.T
                cholesky.diagonal(rest)[:] += noise[rows] + floor
                return rest

            L = cholesky.factor_with_jitter(build)[0]
            log_determinant = cholesky.log_determinant(L)
            W = cholesky.invert_factor(L)
            G = cholesky.multiply(W, np.ascontiguousarray(features.T))
            return W, G, log_determinant, G @ G.T

        self.parts: list[tuple[Array, Array]] = []
        self.log_determinant, core = 0.0, np.eye(rank)
        for W, G, log_determinant, gram in resources.map(prepare, blocks):
            self.parts.append((W, G))
            self.log_determinant += log_determinant
            core += gram
        core = cholesky.factor_with_jitter(core.copy)[0]
        self.log_determinant += cholesky.log_determinant(core)
        self.core = cholesky.invert_factor(core)  # L^-1, with L L' = I + F' D^-1 F

    def __call__(self, R: Array) -> Array:
        def forward(index: int) -> tuple[Array, Array]:
            W, G = self.parts[index]
            whitened = W @ R[self.blocks[index]]
            return whitened, G @ whitened

        def backward(index: int) -> None:
            W, G = self.parts[index]
            out[self.blocks[index]] = ((whitened[index].T - weights.T @ G) @ W).T

        indices = range(len(self.blocks))
        whitened, projections = zip(*self.resources.map(forward, indices), strict=True)
        weights = self.core.T @ (self.core @ sum(projections))
        out = np.empty(R.shape)
        self.resources.run(backward, indices)
        return out
