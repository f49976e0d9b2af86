"""Compiled loops around LAPACK, where calls from Python would cost more than the arithmetic."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from mercer.arrays import Array
from mercer.compiling import OPTIONS, loop

LEAF = 32
U, L, R, N = b"ULRN"


def _foreign_call(context: Any, routine: Any, addresses: Any) -> Any:
    """Call the routine at an address with a tuple of addresses."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = context.get_value_type(types.voidptr)
        kind = ir.FunctionType(ir.VoidType(), [pointer] * len(addresses))
        values = [builder.extract_value(arguments[1], index) for index in range(len(addresses))]
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        builder.call(function, [builder.inttoptr(value, pointer) for value in values])

    return types.void(routine, addresses), generate


_call: Any = intrinsic(_foreign_call)


@njit(inline="always")
def _at(array: Array, offset: int) -> int:
    return np.int64(array.ctypes.data) + offset * array.itemsize  # type: ignore[return-value]


@loop(OPTIONS)
def invert_triangle(trmm: int, W: Array, letters: Array, sizes: Array, signs: Array) -> None:
    """Invert the lower triangle in place, and clear the rest: small leaves, then pairs of them.

    OpenBLAS inverts small triangles at a fraction of the rate at which it multiplies them. The
    last three arguments are room for its scalars.
    """
    order, row = len(W), np.empty(LEAF, W.dtype)
    for i in range(order):
        start, pivot = np.uint64(i // LEAF * LEAF), 1 / W[i, i]
        for j in range(LEAF):
            row[j] = 0
        for k in range(i % LEAF):
            above, entry = start + np.uint64(k), W[i, start + np.uint64(k)]
            for j in range(min(LEAF, order - i // LEAF * LEAF)):
                row[j] += entry * W[above, start + np.uint64(j)]
        for j in range(i % LEAF):
            W[i, start + np.uint64(j)] = -pivot * row[j]
        W[i, i] = pivot
        for j in range(order - i - 1):
            W[i, np.uint64(i + 1 + j)] = 0
    letters[0], letters[1], letters[2], letters[3] = U, N, L, R
    signs[0], signs[1], sizes[2] = -1, 1, order
    upper, plain, lead, size = _at(letters, 0), _at(letters, 1), _at(sizes, 2), LEAF
    while size < order:
        for first in range(0, order - size, 2 * size):
            second = first + size
            sizes[0], sizes[1] = size, min(size, order - second)
            shape = (upper, plain, plain, _at(sizes, 0), _at(sizes, 1))
            corner = (_at(W, second * order + first), lead)
            for side in range(2):
                triangle = (_at(signs, side), _at(W, (first + side * size) * (order + 1)), lead)
                _call(trmm, (_at(letters, 2 + side),) + shape + triangle + corner)  # noqa: RUF005
        size *= 2


@loop(OPTIONS)
def whiten_each(potrf: int, C: Array, vectors: Array, letters: Array, sizes: Array) -> bool:
    """Factor the leading k x k of each C[b] = L L', and put L^-1 v in place of its vectors."""
    size, lead = vectors.shape[2], C.shape[2]
    letters[0], sizes[0], sizes[1] = U, size, lead
    for b in range(len(C)):
        matrix = _at(C, b * lead * lead)
        _call(potrf, (_at(letters, 0), _at(sizes, 0), matrix, _at(sizes, 1), _at(sizes, 2)))
        if sizes[2]:
            return False
        for v in range(vectors.shape[1]):
            for i in range(size):
                total = 0.0
                for j in range(i):
                    total += C[b, i, j] * vectors[b, v, j]
                vectors[b, v, i] = (vectors[b, v, i] - total) / C[b, i, i]
    return True


@loop(OPTIONS)
def factor_scaled(
    potrf: int, K: Array, root: Array, shift: float, L: Array, letters: Array, sizes: Array
) -> bool:
    """Write the factor of shift I + diag(root) K diag(root) into L's lower triangle."""
    for i in range(len(K)):
        for j in range(i + 1):
            L[i, j] = root[i] * K[i, j] * root[j]
        L[i, i] += shift
    letters[0], sizes[0] = U, len(K)
    _call(potrf, (_at(letters, 0), _at(sizes, 0), _at(L, 0), _at(sizes, 0), _at(sizes, 1)))
    return sizes[1] == 0 and np.isfinite(L[-1, -1])


@loop(OPTIONS)
def substitute(L: Array, x: Array) -> None:
    """Overwrite x with (L L')^-1 x."""
    for i in range(len(L)):
        total = L.dtype.type(0)
        for j in range(i):
            total += L[i, j] * x[j]
        x[i] = (x[i] - total) / L[i, i]
    for i in range(len(L) - 1, -1, -1):
        x[i] = value = x[i] / L[i, i]
        for j in range(i):
            x[j] -= L[i, j] * value


@loop(OPTIONS)
def off_diagonal_squares(L: Array, sums: Array) -> None:
    """Add the squares within the strict lower triangle to sums[0] by row, and sums[1] by column."""
    for i in range(len(L)):
        total = 0.0
        for j in range(i):
            square = np.float64(L[i, j]) ** 2
            total += square
            sums[1, j] += square
        sums[0, i] += total


@loop(OPTIONS)
def lanczos_steps(K: Array, basis: Array, images: Array, start: int, stop: int, band: int) -> None:
    """Fill these rows of the basis, each from the image `band` rows back, and their images."""
    size, vector = len(K), np.empty(len(K), K.dtype)
    for row in range(start, stop):
        new = basis[row]
        for j in range(size if row > band else 0):
            new[j] = images[row - band, j]
        for _ in range(2):
            for earlier in range(row):
                share = 0.0
                for j in range(size):
                    share += basis[earlier, j] * new[j]
                for j in range(size):
                    new[j] -= share * basis[earlier, j]
            square = 0.0
            for j in range(size):
                square += new[j] ** 2
            for j in range(size):
                vector[j] = new[j] = new[j] / np.sqrt(square)
        for i in range(0, size, 2):  # two rows share each load of the vector
            other, first, second = min(i + 1, size - 1), K.dtype.type(0), K.dtype.type(0)
            for j in range(size):
                first, second = first + K[i, j] * vector[j], second + K[other, j] * vector[j]
            images[row, i], images[row, other] = first, second
