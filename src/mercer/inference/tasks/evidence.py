"""The evidence of a block of rows, and its gradient by the kernel, B and each task's noise."""

from functools import partial, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from mercer.arrays import Array
from mercer.engine.matrix import THREADED_ENTRIES, KernelMatrix
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.observations import Observations
from mercer.inference.regression.evidence import gaussian_evidence
from mercer.kernels import Kernel
from mercer.linalg import cholesky

FEW_TASKS = 6  # so many Cholesky inverses cost less than one eigendecomposition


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


class Solved(NamedTuple):
    """The rotated tasks, each with its C = value K + diag(1 / weight)."""

    evidence: float
    alpha: Array  # C^-1 y
    inverse: Array  # the sum of value C^-1; its lower triangle is enough
    traces: Array  # (2, tasks), of C^-1 K and of C^-1 diag(1 / weight)


def evidence(
    model: TaskModel, block: Block, resources: Resources
) -> tuple[float, Array, Array, Array]:
    """The value, and its gradients by the kernel's log parameters, by B and by log noise."""
    data, task = block
    matrix = KernelMatrix(model.kernel, data.X, None, resources)
    with resources.threaded_blas(len(data)):
        K = matrix.dense()
        found = (
            _kronecker(model, K, block, resources) if task is None else _stacked(model, K, block)
        )
    value, by_K, by_B, by_noise = found
    # The scatter among merged rows speaks of the noise alone.
    noise, spare = (
        model.noise if task is None else model.noise[task, None],
        data.distinct[:, None] - 1,
    )
    value -= np.sum(spare * np.log(2 * np.pi * noise) + data.scatter / noise) / 2
    excess = (data.scatter / noise - spare) / 2
    by_noise += excess.sum(axis=0) if task is None else np.bincount(task, excess[:, 0], len(by_B))
    return value, matrix.derivatives(by_K, np.zeros(len(data)))[0], by_B, by_noise


def _stacked(model: TaskModel, K: Array, block: Block) -> tuple[float, Array, Array, Array]:
    (data, task), count = block, len(model.B)
    assert task is not None
    between, noise = model.B[task].take(task, axis=1), model.noise[task] / data.weight
    value, alpha, inverse = _solve(K * between, noise, data.y)
    G = _lower(alpha * alpha.T, inverse)
    members = sparse.csr_array(
        (np.ones(len(task)), (task, np.arange(len(task)))), (count, len(task))
    )
    by_B = members @ (members @ (G * K)).T
    by_noise = np.bincount(task, G.diagonal() * noise, count)
    return value, np.multiply(G, between, out=G), (by_B + by_B.T) / 2, by_noise


def _kronecker(
    model: TaskModel, K: Array, block: Block, resources: Resources
) -> tuple[float, Array, Array, Array]:
    """Every task has every input, so the tasks rotate into independent ones."""
    data, (values, R) = block.data, Rotation.of(model)
    solve = partial(_factorised, resources) if len(values) <= FEW_TASKS else _diagonalised
    value, alpha, G, traces = solve(K, data.weight, values, data.y @ R)
    value, A = value - len(K) * np.log(model.noise).sum() / 2, alpha @ R.T
    by_B = A.T @ K @ A - R * traces[0] @ R.T
    by_noise = model.noise * ((1 / data.weight) @ A**2 - R**2 @ traces[1])
    return value, _lower(alpha * values @ alpha.T, G), by_B / 2, by_noise / 2


def _factorised(resources: Resources, K: Array, weight: Array, values: Array, Y: Array) -> Solved:
    def solve(task: int) -> Solved:
        value, alpha, inverse = _solve(values[task] * K, 1 / weight, Y[:, [task]])
        diagonal = inverse.diagonal()
        traces = 2 * np.vdot(inverse, K) - diagonal @ K.diagonal(), diagonal @ (1 / weight)
        inverse *= values[task]
        return Solved(value, alpha, inverse, np.vstack(traces))

    workers = resources if K.size >= THREADED_ENTRIES else SERIAL
    value, alpha, inverse, traces = zip(*workers.map(solve, range(len(values))), strict=True)
    return Solved(sum(value), np.hstack(alpha), reduce(iadd, inverse), np.hstack(traces))


def _diagonalised(K: Array, weight: Array, values: Array, Y: Array) -> Solved:
    d, U = spectrum(K, weight)
    E, weighted = 1 / (np.outer(d, values) + 1), U * weight[:, None]
    G, traces = weighted * (E @ values) @ weighted.T, np.array([d @ E, E.sum(axis=0)])
    return Solved(*in_spectrum(d, U, weight, values, Y), G, traces)


def _solve(C: Array, noise: Array, y: Array) -> tuple[float, Array, Array]:
    """With `noise` added to C: the evidence, C^-1 y, and C^-1's lower triangle in C's place."""
    cholesky.diagonal(C)[:] += noise
    if not cholesky.factor(C):
        raise np.linalg.LinAlgError(cholesky.INDEFINITE)
    alpha = cholesky.solve(C, y)
    return gaussian_evidence(cholesky.log_determinant(C), y, alpha), alpha, cholesky.invert(C)


def _lower(fit: Array, inverse: Array) -> Array:
    """The triangle that serves for (fit - inverse) / 2 against a symmetric matrix."""
    G = np.tril(np.subtract(fit, inverse, out=fit))
    cholesky.diagonal(G)[:] /= 2
    return G


def in_spectrum(d: Array, U: Array, weight: Array, values: Array, Y: Array) -> tuple[float, Array]:
    """The rotated tasks' evidence, and each one's C^-1 y."""
    E, weighted = 1 / (np.outer(d, values) + 1), U * weight[:, None]
    alpha = weighted @ (weighted.T @ Y * E)
    return gaussian_evidence(-np.log(E).mean(axis=1).sum() - np.log(weight).sum(), Y, alpha), alpha


def spectrum(K: Array, weight: Array) -> tuple[Array, Array]:
    """d and U, with U' W U = I and (W U)' K (W U) = diag(d), for the diagonal W of weights."""
    root = np.sqrt(weight)
    scaled = root[:, None] * K
    scaled *= root
    d, vectors = eigh(scaled.T, overwrite_a=True, check_finite=False, driver="evd")
    return np.maximum(d, 0), np.divide(vectors, root[:, None], out=vectors)
