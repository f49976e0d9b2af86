"""Cholesky factors of row-major matrices, in place. Only the lower triangle is read."""

from collections.abc import Callable

import numpy as np

from mercer.arrays import Array
from mercer.linalg.lapack import call

JITTERS = (0.0, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4)  # relative to the mean of the diagonal
SMALLEST_SPLIT = 48
INDEFINITE = "the kernel matrix is not positive definite: check the kernel's formula"


def factor(C: Array) -> bool:
    """Overwrite C's lower triangle with L, where L L' = C. False if C is not positive definite."""
    return call("potrf", b"U", len(C), C, info=True) == 0 and bool(np.isfinite(C.trace()))


def factor_with_jitter(build: Callable[[], Array]) -> tuple[Array, float]:
    """The factor of the matrix that `build` gives, and what had to be added to its diagonal."""
    for step in JITTERS:
        C = build()
        jitter = step * C.trace() / len(C)
        diagonal(C)[:] += jitter
        if factor(C):
            return C, jitter
        del C
    raise ValueError(INDEFINITE)


def square_root(C: Array) -> Array:
    """R with R R' = C, for a covariance that may be singular, or indefinite by rounding."""
    L = np.array(C, order="C")
    if factor(L):
        return np.tril(L)
    values, vectors = np.linalg.eigh(C)
    return vectors * np.sqrt(np.maximum(values, 0))


def diagonal(C: Array) -> Array:
    """A writable view."""
    return np.einsum("...ii->...i", C)


def multiply(W: Array, rows: Array) -> Array:
    """Overwrite each row b of `rows` with W b, for a lower-triangular W."""
    call("trmm", b"L", b"U", b"T", b"N", len(W), len(rows), 1.0, W, rows)
    return rows


def solve(L: Array, B: Array) -> Array:
    """(L L')^-1 B, for B of shape (n, k)."""
    rows = np.array(B.T, order="C")
    call("potrs", b"U", len(L), len(rows), L, rows, info=True)
    return rows.T


def log_determinant(L: Array) -> float:
    return 2 * float(np.log(L.diagonal()).sum())


def invert_factor(L: Array) -> Array:
    """Overwrite L with L^-1, with zeros above the diagonal."""
    _invert_triangle(L)
    call("laset", b"L", len(L) - 1, len(L) - 1, 0.0, 0.0, L[:, 1:])
    return L


def invert(L: Array) -> Array:
    """Overwrite L with the lower triangle of (L L')^-1, with zeros above the diagonal."""
    call("lauum", b"U", len(L), invert_factor(L), info=True)
    return L


def _invert_triangle(L: Array) -> None:
    # OpenBLAS inverts small triangles at a fraction of the rate at which it multiplies them.
    if len(L) < 2 * SMALLEST_SPLIT:
        call("trtri", b"U", b"N", len(L), L, info=True)
        return
    half = len(L) // 16 * 8
    first, corner, second = L[:half, :half], L[half:, :half], L[half:, half:]
    _invert_triangle(first)
    _invert_triangle(second)
    call("trmm", b"L", b"U", b"N", b"N", half, len(second), -1.0, first, corner)
    call("trmm", b"R", b"U", b"N", b"N", half, len(second), 1.0, second, corner)
