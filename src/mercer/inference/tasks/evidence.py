"""The evidence of a block of rows, and its gradient by the kernel, B and each task's noise."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer.arrays import Array
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.inference.regression.evidence import gaussian_evidence
from mercer.kernels import Kernel
from mercer.linalg import cholesky


class TaskModel(NamedTuple):
    """The covariance is B[t, u] k(x, z), and noise[t] for each observation."""

    kernel: Kernel
    B: Array
    noise: Array


class Block(NamedTuple):
    data: Observations  # `distinct` counts its observations
    task: Array | None  # of each row; None if y has a column for each task


class Rotation(NamedTuple):
    """Y R are independent tasks with a noise of 1 and kernels `values` times k."""

    values: Array
    R: Array

    @classmethod
    def of(cls, model: TaskModel) -> "Rotation":
        root = model.noise**-0.5
        values, vectors = np.linalg.eigh(root[:, None] * model.B * root)
        return cls(np.maximum(values, 1e-30), root[:, None] * vectors)


def evidence(
    model: TaskModel, block: Block, resources: Resources
) -> tuple[float, Array, Array, Array]:
    """The value, and its gradients by the kernel's log parameters, by B and by log noise."""
    data, task = block
    matrix = KernelMatrix(model.kernel, data.X, None, resources)
    with resources.threaded_blas(len(data)):
        solve = _kronecker if task is None else _stacked
        value, by_K, by_B, by_noise = solve(model, matrix.dense(), block)
    # The scatter among merged rows speaks of the noise alone.
    noise, spare = (
        model.noise if task is None else model.noise[task, None],
        data.distinct[:, None] - 1,
    )
    value -= np.sum(spare * np.log(2 * np.pi * noise) + data.scatter / noise) / 2
    excess = (data.scatter / noise - spare) / 2
    by_noise += excess.sum(axis=0) if task is None else np.bincount(task, excess[:, 0], len(by_B))
    return value, matrix.adjoint(by_K), by_B, by_noise


def _stacked(model: TaskModel, K: Array, block: Block) -> tuple[float, Array, Array, Array]:
    (data, task), count = block, len(model.B)
    assert task is not None
    between, noise = model.B[task].take(task, axis=1), model.noise[task] / data.weight
    L = K * between
    cholesky.diagonal(L)[:] += noise
    if not cholesky.factor(L):
        raise np.linalg.LinAlgError(cholesky.INDEFINITE)
    alpha = cholesky.solve(L, data.y)
    value = gaussian_evidence(cholesky.log_determinant(L), data.y, alpha)
    # This triangle serves for the symmetric (alpha alpha' - C^-1) / 2 against a symmetric matrix.
    G = cholesky.invert(L)
    cholesky.diagonal(G)[:] /= 2
    np.subtract(alpha * (alpha.T / 2), G, out=G)
    members = sparse.csr_array(
        (np.ones(len(task)), (task, np.arange(len(task)))), (count, len(task))
    )
    by_B = members @ (members @ (G * K)).T
    by_noise = np.bincount(task, G.diagonal() * noise, count)
    return value, np.multiply(G, between, out=G), (by_B + by_B.T) / 2, by_noise


def _kronecker(model: TaskModel, K: Array, block: Block) -> tuple[float, Array, Array, Array]:
    """Every task has every input, so two eigendecompositions serve: n^3 + tasks^3."""
    data, (values, R) = block.data, Rotation.of(model)
    d, U = spectrum(K, data.weight)
    E, Y = 1 / (np.outer(d, values) + 1), U.T @ (data.weight[:, None] * data.y) @ R
    A = (U * data.weight[:, None]) @ (Y * E) @ R.T
    determinant = (
        len(K) * np.log(model.noise).mean()
        - np.log(E).mean(axis=1).sum()
        - np.log(data.weight).sum()
    )
    value, weighted = gaussian_evidence(determinant, Y, Y * E), U * data.weight[:, None]
    by_K = A @ model.B @ A.T - weighted * (E @ values) @ weighted.T
    by_B = A.T @ K @ A - R * (d @ E) @ R.T
    by_noise = model.noise * ((1 / data.weight) @ A**2 - R**2 @ E.sum(axis=0))
    return value, by_K / 2, by_B / 2, by_noise / 2


def spectrum(K: Array, weight: Array) -> tuple[Array, Array]:
    """d and U, with U' W U = I and (W U)' K (W U) = diag(d), for the diagonal W of weights."""
    root = np.sqrt(weight)
    d, vectors = np.linalg.eigh(root[:, None] * K * root)
    return np.maximum(d, 0), vectors / root[:, None]
