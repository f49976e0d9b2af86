"""Cholesky factors of row-major matrices, in place. Only the lower triangle is read.

If the call has a device, large ones are computed there. A matrix that is there already stays.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mercer import compiling
from mercer.arrays import Array, require_fit
from mercer.engine import device
from mercer.linalg.lapack import PRECISIONS, address, call

JITTERS = (0.0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4, 1e-3)  # relative to the mean of the diagonal
COMPILED_ORDER = 100
INDEFINITE = "the kernel matrix is not positive definite: check the kernel's formula"


def factor(C: Array) -> bool:
    """Overwrite C's lower triangle with L, where L L' = C. False if C is not positive definite."""
    require_fit(C.shape, (len(C),) * 2)
    if routine := _remote("factor", C):
        return routine(C)
    return call("potrf", b"U", len(C), C, info=True) == 0 and math.isfinite(C[-1, -1])


def factor_with_jitter(build: Callable[[], Array], size: float = 0.0) -> tuple[Array, float]:
    """The factor of the matrix that `build` gives, and what had to be added to its diagonal.

    If the matrix is a difference, `size` is that of the terms whose rounding it carries.
    """
    for step in JITTERS:
        C = build()
        jitter = step * max(float(C.trace()) / len(C), size)
        diagonal(C)[:] += jitter
        if factor(C):
            return C, jitter
        del C
    raise ValueError(INDEFINITE)


def factor_scaled(K: Array, root: Array) -> Array:
    """The factor of I + diag(root) K diag(root), in K's precision."""
    require_fit(K.shape, root.shape * 2)
    if device.worth(K.size) or not compiling.wanted(K.dtype):
        return factor_with_jitter(
            lambda: (root[:, None] * K * root + np.eye(len(K))).astype(K.dtype)
        )[0]
    from mercer.linalg import loops

    L, potrf = np.empty_like(K), address(PRECISIONS[K.dtype.char][0] + "potrf")
    root = root.astype(K.dtype, copy=False)
    for step in JITTERS:
        shift = 1 + (step and step * float(root**2 @ K.diagonal()) / len(K))
        if loops.factor_scaled(potrf, K, root, float(shift), L, *_scalars()):
            return L
    raise ValueError(INDEFINITE)


def solve_vector(L: Array, vector: Array) -> Array:
    """As `solve`, compiled: for a small factor, calling LAPACK costs more than its arithmetic."""
    require_fit(L.shape, vector.shape * 2)
    if not compiling.wanted(L.dtype):
        return solve(L, vector[:, None])[:, 0]
    from mercer.linalg import loops

    loops.substitute(L, solution := vector.astype(L.dtype))
    return solution


def square_root(C: Array) -> Array:
    """R with R R' = C, for a covariance that may be singular, or indefinite by rounding."""
    L = np.array(C, order="C")
    if factor(L):
        return np.tril(L)
    values, vectors = np.linalg.eigh(C)
    return vectors * np.sqrt(np.maximum(values, 0))


def symmetric_roots(C: Array) -> Array:
    """The symmetric root of each covariance in a stack. It is smooth also where one is singular."""
    values, vectors = np.linalg.eigh(C)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :] @ vectors.mT


def correlation(C: Array) -> Array:
    root = np.maximum(C.diagonal(), 1e-300) ** -0.5
    return root[:, None] * C * root


def diagonal(C: Array) -> Array:
    """A writable view."""
    return np.einsum("...ii->...i", C) if isinstance(C, np.ndarray) else C.diagonal()


def multiply(W: Array, rows: Array) -> Array:
    """Overwrite each row b of `rows` with W b, for a lower-triangular W."""
    require_fit(W.shape, rows.shape[1:] * 2)
    if routine := _remote("multiply", rows):
        routine(W, rows)
    else:
        call("trmm", b"L", b"U", b"T", b"N", len(W), len(rows), 1.0, W, rows)
    return rows


def solve(L: Array, B: Array) -> Array:
    """(L L')^-1 B, for B of shape (n, k)."""
    require_fit(L.shape, (len(B),) * 2)
    if B.shape[1] > 64 and (routine := _remote("solve", L)):  # else the transfer costs more
        return routine(L, B)
    rows = np.array(B.T, L.dtype, order="C")
    if len(rows) > 1:
        call("potrs", b"U", len(L), len(rows), L, rows, info=True)
    else:  # three times as fast; a column's leading dimension serves as the increment
        for transposed in (b"T", b"N"):
            call("trsv", b"U", transposed, b"N", len(L), L, rows.reshape(-1, 1))
    return rows.T


def log_determinant(L: Array) -> float:
    return 2 * float(np.log(L.diagonal().astype(float)).sum())


def invert_factor(L: Array, compiled: bool = False) -> Array:
    """Overwrite L with L^-1, with zeros above the diagonal. `compiled` is as in `KernelMatrix`."""
    if routine := _remote("invert_factor", L):
        routine(L)
    elif (len(L) < COMPILED_ORDER and not compiled) or not compiling.wanted(L.dtype):
        call("trtri", b"U", b"N", len(L), L, info=True)
        call("laset", b"L", len(L) - 1, len(L) - 1, 0.0, 0.0, L[:, 1:])
    else:
        from mercer.linalg import loops

        trmm = address(PRECISIONS[L.dtype.char][0] + "trmm")
        loops.invert_triangle(trmm, L, *_scalars(), np.empty(2, L.dtype))
    return L


def invert(L: Array, compiled: bool = False) -> Array:
    """Overwrite L with the lower triangle of (L L')^-1, with zeros above the diagonal."""
    if routine := _remote("invert", L):
        routine(L)
    else:
        call("lauum", b"U", len(L), invert_factor(L, compiled), info=True)
    return L


def whiten_each(C: Array, vectors: Array) -> bool:
    """Factor the leading k x k of each C[b] = L L', and put L^-1 v in place of its vectors.

    C is (batch, > k, > k) and `vectors` is (batch, any, k). False if a factor does not exist.
    """
    from mercer.linalg import loops

    return loops.whiten_each(address("dpotrf"), C, vectors, *_scalars())


def _remote(name: str, matrix: Any) -> Any:
    """That routine on the device, if the matrix is there or is worth sending."""
    if not (
        found := device.worth(matrix.size) if isinstance(matrix, np.ndarray) else device.current()
    ):
        return None
    from mercer.engine.device import lapack

    return partial(getattr(lapack, name), found)


def _scalars() -> tuple[Array, Array]:
    """Room for LAPACK's letters and integers. Compiled code would free its own too early."""
    return np.empty(4, np.uint8), np.empty(3, np.int32)
