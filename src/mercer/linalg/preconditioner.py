"""An approximation of K + diag(noise): a Nystroem part, and the exact rest within local blocks."""

from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine import device
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.kernels import Kernel
from mercer.linalg import cholesky


class Plan(NamedTuple):
    rank: int  # the first rows are the landmarks
    blocks: list[Array]
    single: bool  # float32, for a matrix that is well enough conditioned

    @property
    def jitter(self) -> float:
        """On the landmarks' kernel matrix, relative to its diagonal."""
        return 1e-5 if self.single else 1e-10


def landmark_whitener(kernel: Kernel, landmarks: Rows, jitter: float) -> Array:
    """L^-1, with L L' = K(landmarks, landmarks). It turns kernel values into features."""
    return cholesky.invert_factor(_landmark_factor(kernel, landmarks, jitter))


def _landmark_factor(kernel: Kernel, landmarks: Rows, jitter: float) -> Array:
    def build() -> Array:
        K = KernelMatrix(kernel, landmarks).dense(lower=True)
        cholesky.diagonal(K)[:] += jitter * K.trace() / len(K)
        return K

    return cholesky.factor_with_jitter(build)[0]


def useful_rank(kernel: Kernel, landmarks: Rows, rows: int, variance: float) -> int:
    """How many of these landmarks it takes until the rest of K is small beside `variance`.

    Each Cholesky pivot is what the landmarks before it leave unexplained at a random row, and
    about rows / rank rows share that remainder.
    """
    unexplained = _landmark_factor(kernel, landmarks, 1e-12).diagonal() ** 2
    for rank in range(256, len(unexplained) - 32, 32):
        if unexplained[rank : rank + 32].mean() * rows / rank < 0.3 * variance:
            return rank
    return len(unexplained)


class Preconditioner:
    """Applies (F F' + D)^-1 by Woodbury's identity. It holds n * (rank + block size) numbers.

    They are on the device, if the call has one.
    """

    def __init__(
        self, kernel: Kernel, X: Rows, noise: Array, plan: Plan, resources: Resources
    ) -> None:
        rank, blocks, landmarks = plan.rank, plan.blocks, X[: plan.rank]
        self.blocks, self.resources = blocks, resources
        self.dtype = np.dtype(np.float32 if plan.single else np.float64)
        error = 1e-6 * plan.single
        remote = device.worth(len(noise) * rank)
        self.put: Any = remote.put if remote else np.asarray
        whitener: Any = self.put(
            landmark_whitener(kernel, landmarks, plan.jitter).astype(self.dtype, copy=False)
        )

        def values(rows: Array, Z: Rows | None = None) -> Array:
            K = KernelMatrix(kernel, X[rows], Z, error=error)
            return self.put(K.resident() if remote else K.dense()).astype(self.dtype, copy=False)

        def prepare(rows: Array) -> tuple[Array, Array, float, Array]:
            features = cholesky.multiply(whitener, values(rows, landmarks))
            size = float(kernel.diagonal(X[rows]).mean())

            def build() -> Array:
                rest = values(rows)
                rest -= features @ features.T
                cholesky.diagonal(rest)[:] += noise[rows] + 100 * error * size
                return rest

            L = cholesky.factor_with_jitter(build, size)[0]
            log_determinant = cholesky.log_determinant(L)
            W = cholesky.invert_factor(L)
            G = cholesky.multiply(W, features.T.copy())
            return W, G, log_determinant, G @ G.T

        self.parts: list[tuple[Array, Array]] = []
        core: Any = self.put(np.eye(rank))
        self.log_determinant = 0.0
        for W, G, log_determinant, gram in resources.map(prepare, blocks):
            self.parts.append((W, G))
            self.log_determinant += log_determinant
            core += gram
        core = cholesky.factor_with_jitter(core.copy)[0]
        self.log_determinant += cholesky.log_determinant(core)
        self._core = cholesky.invert_factor(core)  # L^-1, with L L' = I + F' D^-1 F
        self.core = device.on_host(self._core)

    def __call__(self, R: Array) -> Array:
        scale = np.abs(R).max(axis=0, initial=1e-300)
        vectors = self.put((R / scale).T.astype(self.dtype))

        # A matrix product with so few vectors is slower than one pass for each.
        def forward(index: int) -> tuple[Array, Array]:
            W, G = self.parts[index]
            whitened = np.matvec(W, vectors[:, self.blocks[index]])
            return whitened, np.matvec(G, whitened).astype(float)

        def backward(index: int) -> None:
            W, G = self.parts[index]
            out[self.blocks[index]] = np.vecmat(whitened[index] - np.vecmat(weights, G), W).T

        indices = range(len(self.blocks))
        whitened, projections = zip(*self.resources.map(forward, indices), strict=True)
        weights = np.vecmat(np.matvec(self._core, sum(projections)), self._core).astype(self.dtype)
        out = np.empty(R.shape, like=vectors)
        self.resources.run(backward, indices)
        return device.on_host(out) * scale
