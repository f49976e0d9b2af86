"""Compiled loops that fuse distances with a radial profile. Rows come in length scales."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from mercer.arrays import Array
from mercer.compiling import OPTIONS, loop
from mercer.kernels import profiles, vectorised
from mercer.kernels.radial import FAR

PANEL = 512  # the most rows of B handled at once
FLAGS = {"contract", "reassoc", "nsz"}


class Loops(NamedTuple):
    fill: Any
    finish: Any
    stack: Any
    multiply: Any
    differentiate: Any


@njit(inline="always")
def _workspace(B: Array) -> tuple[Array, Array, Array]:
    width = (B.shape[1] + 3) // 4 * 4
    # The odd stride keeps a panel's rows out of each other's cache sets.
    panel, point = np.empty((width, PANEL + 16), B.dtype), np.empty(width, B.dtype)
    for k in range(B.shape[1], width):  # np.zeros takes a third of a second to compile
        point[k] = 0
        for j in range(PANEL):
            panel[k, j] = 0
    return panel, point, np.empty(PANEL, B.dtype)


@njit(inline="always")
def _transpose(B: Array, start: int, count: int, panel: Array) -> None:
    for j in range(count):
        for k in range(B.shape[1]):
            panel[k, j] = B[start + j, k]


@njit(inline="always")
def _distances(A: Array, i: int, panel: Array, count: int, point: Array, r2: Array) -> None:
    """r2[:count], from row i of A to the panel, four columns at a time."""
    for k in range(A.shape[1]):
        point[k] = A[i, k]
    for j in range(count):
        r2[j] = 0
    for k in range(0, len(point), 4):
        p0, p1, p2, p3 = point[k], point[k + 1], point[k + 2], point[k + 3]
        for j in range(count):
            a, b = p0 - panel[k, j], p1 - panel[k + 1, j]
            c, d = p2 - panel[k + 2, j], p3 - panel[k + 3, j]
            r2[j] += a * a + b * b + c * c + d * d


@njit(inline="always")
def _two_distances(points: Array, panel: Array, count: int, first: Array, second: Array) -> None:
    """As `_distances`, for two padded points that share each load of the panel."""
    for j in range(count):
        first[j] = second[j] = 0
    for k in range(0, points.shape[1], 4):
        p0, p1, p2, p3 = points[0, k], points[0, k + 1], points[0, k + 2], points[0, k + 3]
        q0, q1, q2, q3 = points[1, k], points[1, k + 1], points[1, k + 2], points[1, k + 3]
        for j in range(count):
            z0, z1, z2, z3 = panel[k, j], panel[k + 1, j], panel[k + 2, j], panel[k + 3, j]
            first[j] += (p0 - z0) ** 2 + (p1 - z1) ** 2 + (p2 - z2) ** 2 + (p3 - z3) ** 2
            second[j] += (q0 - z0) ** 2 + (q1 - z1) ** 2 + (q2 - z2) ** 2 + (q3 - z3) ** 2


@cache
def loops(profile: Any) -> Loops:
    """The loops for one profile. Each compiles on first use; mercer's own are kept on disk."""
    vectorised.register(profile)
    options: Any = OPTIONS | {"cache": profile.__module__ == profiles.__name__, "fastmath": FLAGS}

    def compiled(function: Any) -> Any:
        # Own cache files, or processes that compile at once could swap two profiles' code.
        function.__qualname__ = f"{profile.__name__}_{function.__name__}"
        return loop(options)(function)

    # Numba keys its cache on this file and on the closure, which must cover what is inlined.
    stamp = sum(Path(str(module.__file__)).stat().st_mtime for module in (profiles, vectorised))

    @compiled
    def fill(A: Array, B: Array, variance: Any, shape: Any, K: Array, slope: Array | None) -> Any:
        """Write K(A, B) into the leading columns of K, and its derivative by r2 into `slope`."""
        panel, point, r2 = _workspace(B)
        far = B.dtype.type(FAR)
        for start in range(0, len(B), PANEL):
            count = min(PANEL, len(B) - start)
            _transpose(B, start, count, panel)
            for i in range(len(A)):
                _distances(A, i, panel, count, point, r2)
                for j in range(count):
                    values = profile(min(r2[j], far), *shape)
                    K[i, np.uint64(start + j)] = variance * values[0]
                    if slope is not None:
                        slope[i, np.uint64(start + j)] = variance * values[1]
        return stamp

    @compiled
    def finish(
        K: Array, norms_a: Array, norms_b: Array, variance: Any, shape: Any, eps: Any, slope: Any
    ) -> Any:
        """Turn inner products into kernel values, in place, and write `slope` as `fill` does."""
        zero, far = K.dtype.type(0), K.dtype.type(FAR)
        for i in range(K.shape[0]):
            own = norms_a[i]
            for j in range(K.shape[1]):
                norms = own + norms_b[j]
                r2 = norms - K[i, j] - K[i, j]
                r2 = zero if r2 < eps * norms else min(r2, far)
                values = profile(r2, *shape)
                K[i, j] = variance * values[0]
                if slope is not None:
                    slope[i, j] = variance * values[1]
        return stamp

    @compiled
    def stack(A: Array, variance: Any, shape: Any, K: Array) -> Any:
        """Write the lower triangle of K(A[b], A[b]) into K[b], for at most PANEL rows each."""
        panel, point, r2 = _workspace(A[0])
        far, size = A.dtype.type(FAR), A.shape[1]
        for b in range(len(A)):
            rows = A[b]
            _transpose(rows, 0, size, panel)
            for i in range(size):
                count = min((i + 16) // 16 * 16, size)  # whole vectors are faster than a tail
                _distances(rows, i, panel, count, point, r2)
                for j in range(count):
                    K[b, i, j] = variance * profile(min(r2[j], far), *shape)[0]
        return stamp

    @compiled
    def multiply(A: Array, B: Array, shape: Any, V: Array, U: Array, KV: Array, KU: Array) -> Any:
        """KV += V f(A, B)' and KU += U f(A, B), with vectors in rows. U has V's rows or none."""
        panel, point, first = _workspace(B)
        points, second = np.zeros((2, len(point)), B.dtype), np.empty_like(first)
        zero, far = B.dtype.type(0), B.dtype.type(FAR)
        for start in range(0, len(B), PANEL):
            count = min(PANEL, len(B) - start)
            _transpose(B, start, count, panel)
            for i in range(0, len(A), 2):
                other = min(i + 1, len(A) - 1)  # an odd last row is its own, idle, partner
                for k in range(A.shape[1]):
                    points[0, k], points[1, k] = A[i, k], A[other, k]
                _two_distances(points, panel, count, first, second)
                for j in range(count):
                    a, b = min(first[j], far), min(second[j], far)
                    first[j], second[j] = profile(a, *shape)[0], profile(b, *shape)[0]
                for vector in range(len(V)):
                    total = partner = zero
                    u = U[vector, i] if len(U) else zero
                    w = U[vector, other] if len(U) and other > i else zero
                    for j in range(count):
                        column = np.uint64(start + j)
                        total += first[j] * V[vector, column]
                        partner += second[j] * V[vector, column]
                    for j in range(count if len(U) else 0):
                        KU[vector, np.uint64(start + j)] += first[j] * u + second[j] * w
                    KV[vector, i] += total
                    if other > i:
                        KV[vector, other] += partner
        return stamp

    @compiled
    def differentiate(
        A: Array, G: Array, v: Array, rows: Any, traces: Array, tangents: Array
    ) -> Any:
        """Over the lower triangle's `rows`, add to sum(G * D) and D v for each derivative D of f.

        The derivatives are by each column's log length scale, and lastly f itself.
        """
        panel, point, r2 = _workspace(A)
        value, slope, last = np.empty_like(r2), np.empty_like(r2), A.shape[1]
        zero, far = A.dtype.type(0), A.dtype.type(FAR)
        for start in range(0, rows[1], PANEL):
            _transpose(A, start, min(PANEL, rows[1] - start), panel)
            for i in range(max(rows[0], start), rows[1]):
                count, own = min(PANEL, i + 1 - start), v[i]
                _distances(A, i, panel, count, point, r2)
                for j in range(count):
                    values = profile(min(r2[j], far))
                    value[j], slope[j] = values[0], -(values[1] + values[1])
                for k in range(last):
                    trace, product, place = zero, zero, point[k]
                    for j in range(count):
                        column, gap = np.uint64(start + j), place - panel[k, j]
                        entry = slope[j] * gap * gap
                        trace += entry * G[i, column]
                        product += entry * v[column]
                        tangents[k, column] += entry * own
                    traces[k] += trace
                    tangents[k, i] += product
                trace = product = zero
                for j in range(count):
                    column = np.uint64(start + j)
                    trace += value[j] * G[i, column]
                    product += value[j] * v[column]
                    tangents[last, column] += value[j] * own
                traces[last] += trace
                tangents[last, i] += product
                if i < start + PANEL:  # the diagonal entry went in from both sides
                    tangents[last, i] -= value[count - 1] * own
        return stamp

    return Loops(fill, finish, stack, multiply, differentiate)
