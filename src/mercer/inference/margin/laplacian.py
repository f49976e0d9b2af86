"""The Laplacian SVM (Belkin, Niyogi and Sindhwani, 2006): an SVM on a kernel that a graph bends.

With features p(x) = chol(K_ZZ)^-1 k(Z, x) on landmarks Z, and G = I + 2 beta P'L P, the kernel is
k(x, z) - p(x)'(I - G^-1) p(z). That is exact if every row is a landmark.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, spans
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.distinct import Distinct
from mercer.inference.margin import dual, width
from mercer.inference.margin.expansion import Expansion
from mercer.inference.margin.graph import Graph
from mercer.kernels import Kernel, Tile
from mercer.linalg.preconditioner import landmark_whitener

JITTER, STRIP_ROWS = 1e-9, 1024
BETAS = (0.01, 0.1, 1.0, 10.0, 100.0)  # to choose from; too few labels to choose by get the last
FAINT = 0.01  # times 1 / C: a change in the kernel that the margin does not notice
LANDMARKS, FINE_LANDMARKS = 500, 1500  # more help only a short kernel to follow a strong graph


class Bent(Kernel):
    """k(x, z) - u(x)'u(z) on the labelled rows, which it knows by their numbers."""

    matrix: KernelMatrix
    U: Array

    def block(self, rows: Any, columns: Any) -> Array:
        return self.matrix.block(rows, columns) - self.U[rows] @ self.U[columns].T

    def tile(self, X: Rows, Z: Rows) -> Tile:
        no_adjoint: Any = None
        return Tile(self.block(X[:, 0], Z[:, 0]), no_adjoint, no_adjoint)


class Fit(NamedTuple):
    expansion: Expansion
    rows: Array  # that it uses
    beta: float
    C: float
    gap: float
    steps: int


def fit(
    kernel: Kernel,
    X: Rows,
    data: Distinct,
    C: float | None,
    graph: Graph,
    betas: Sequence[float],
    count: int,
    settings: dual.Settings,
) -> Fit:
    """With the best of the `betas`. Rows are in random order, and label -1 is none."""
    resources, known = settings.resources, np.flatnonzero(data.label >= 0)
    label, weight, size = data.label[known], data.weight[known], min(count, len(data.label))
    resources.require(
        8 * size * ((4 + 2 * resources.threads) * size + len(known)),
        f"a graph on {size:,} landmarks",
        "lower n_landmarks",
    )
    early = np.isin(np.arange(len(data.label)), known[: size // 2])
    landmarks = np.argsort(~early, kind="stable")[:size]
    settings.report("building the graph", f"{len(early):,} rows, {size:,} landmarks")
    roughness, T = _directions(kernel, X, X[landmarks], graph, resources)
    U = KernelMatrix(kernel, X[known], X[landmarks], resources) @ T
    plain = KernelMatrix(kernel, X[known], compiled=True)

    def shrinkage(beta: float) -> Array:
        return np.sqrt(2 * beta * roughness / (1 + 2 * beta * roughness))

    def cost(beta: float) -> float:
        return C or 10 * (1 + 3 * beta)  # the graph shrinks the kernel

    def loss(beta: float) -> float:
        rows = slice(width.SAMPLE)
        K = Bent(plain, U[rows] * shrinkage(beta)).block(rows, rows)
        return width.left_out_loss(K, label[rows], weight[rows], cost(beta))

    beta = min(betas, key=loss) if len(betas) > 1 else betas[0]
    T, U = T * shrinkage(beta), np.multiply(U, shrinkage(beta), out=U)
    if size < len(early):
        felt = _felt(U, FAINT / (cost(beta) * weight.mean()))
        T, U = T[:, felt], U[:, felt]
    matrix = KernelMatrix(Bent(plain, U), np.arange(len(known))[:, None], None, resources)
    c, intercepts, gap, steps = _against_the_rest(matrix, label, cost(beta) * weight, settings)
    coefficients = np.zeros((len(early), *c.shape[1:]))
    coefficients[known] = c
    coefficients[landmarks] -= T @ (U.T @ c)
    used = np.flatnonzero(coefficients.reshape(len(early), -1).any(axis=1))
    expansion = Expansion(kernel, X[used], coefficients[used], intercepts)
    return Fit(expansion, data.rows[used], beta, cost(beta), gap, steps)


def _felt(U: Array, negligible: float) -> Array:
    """All directions but the faintest, whose sum changes the kernel by this little."""
    sizes = np.einsum("ij,ij->j", U, U) / len(U)
    order = np.argsort(sizes)
    return order[np.searchsorted(np.cumsum(sizes[order[:-1]]), negligible) :]


def _against_the_rest(
    matrix: KernelMatrix, label: Array, bound: Array, settings: dual.Settings
) -> tuple[Array, Array, float, int]:
    """Coefficients, intercepts, the widest gap and the steps. Two classes need one problem."""
    gram, classes = dual.whole(matrix, settings.cache_bytes()), int(label.max()) + 1
    K = gram.block(gram.rows) if len(label) <= settings.working() else None
    coefficients, ends, steps = [], [], 0
    for index in range(classes == 2, classes):
        problem, effort = dual.Dual.hinge(label == index, bound), settings.effort(len(label))
        if K is None:
            dual.solve(gram, problem, settings.tol, effort)
        else:
            dual.solve_stored(K, problem, settings.tol, effort)
        coefficients.append(problem.c)
        ends.append(problem.ends())
        steps += effort.steps
    (top, bottom), chosen = np.transpose(ends), 0 if classes == 2 else slice(None)
    middle = (top + bottom) / 2
    return np.transpose(coefficients)[:, chosen], middle[chosen], float(max(top - bottom)), steps


def _directions(
    kernel: Kernel, X: Rows, Z: Rows, graph: Graph, resources: Resources
) -> tuple[Array, Array]:
    """The eigenvalues of P'L P, and T such that T'k(Z, x) is p(x) along their vectors."""
    L, size = graph.laplacian(kernel, X, resources), Z.shape[0]
    matrix = KernelMatrix(kernel, X, Z, resources)
    room = resources.memory // (64 * resources.threads * size * (graph.neighbours + 1))

    def share(rows: slice) -> Array:
        part = L[rows]
        near = np.union1d(part.indices, np.arange(rows.start, rows.stop))
        K = matrix.block(near, slice(None))
        first = int(np.searchsorted(near, rows.start))
        return K[first : first + part.shape[0]].T @ (part[:, near] @ K)

    S = sum(resources.map(share, spans(X.shape[0], min(STRIP_ROWS, room + 1))))
    with resources.threaded_blas(size):
        W = landmark_whitener(kernel, Z, JITTER)
        values, vectors = np.linalg.eigh(W @ S @ W.T)
        felt = values >= min(1e-10, values[-1])
        return np.maximum(values[felt], 0), W.T @ vectors[:, felt]
