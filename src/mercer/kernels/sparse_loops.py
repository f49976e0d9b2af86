"""Compiled inner products of sparse rows.

A few rows of one side are spread into a dense panel. Each entry of a row of the other side then
adds one line of the panel to sums that stay in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from mercer.arrays import Array, Rows
from mercer.compiling import EXACT, loop

LINE_BYTES = 256  # half of the vector registers of AVX2


def products(A: Rows, B: Rows, rows: Any = slice(None), columns: Any = slice(None)) -> Array:
    """A[rows] B[columns]', for CSR matrices of one precision."""
    rows, columns = (
        np.arange(*chosen.indices(side.shape[0])) if isinstance(chosen, slice) else chosen
        for side, chosen in ((A, rows), (B, columns))
    )
    if len(rows) < len(columns) // 2:  # spreading a row costs more than passing it by a panel
        return np.ascontiguousarray(products(B, A, columns, rows).T)
    out = np.empty((len(rows), len(columns)), A.dtype)
    places = np.zeros(A.shape[1], np.int32)
    _products(A.data, A.indices, A.indptr, rows, B.data, B.indices, B.indptr, columns, places, out)
    return out


def compressed(X: Array) -> Rows:
    """As CSR, several times as fast as SciPy's conversion."""
    starts = np.append(0, np.cumsum(np.count_nonzero(X, axis=1)))
    starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
    data, indices = np.empty(starts[-1] + 1), np.empty(starts[-1] + 1, starts.dtype)
    _compress(X, data, indices)
    return sparse.csr_array((data[:-1], indices[:-1], starts), shape=X.shape)


@loop(EXACT)
def _compress(X: Array, data: Array, indices: Array) -> None:
    used = 0
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):  # no branch: a zero is written, and then written over
            data[used], indices[used] = X[i, k], k
            used += X[i, k] != 0


def _weighted_lines(
    context: Any, values: Any, indices: Any, start: Any, stop: Any, places: Any, panel: Any, to: Any
) -> Any:
    """Write the sum of values[p] * panel[places[indices[p]]] to the address `to`.

    LLVM keeps an array of sums in memory, so they are spelled out as one long vector.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def data(place: int) -> Any:
            array = context.make_array(signature.args[place])
            return array(context, builder, arguments[place]).data

        def entry(place: int, index: Any) -> Any:
            return builder.load(builder.gep(data(place), [index]))

        size, step = values.dtype.bitwidth // 8, cgutils.intp_t(1)
        line = ir.VectorType(context.get_value_type(values.dtype), LINE_BYTES // size)
        total = cgutils.alloca_once_value(builder, line(None))
        first = ir.VectorType(cgutils.int32_t, line.count)(None)
        with cgutils.for_range_slice(builder, arguments[2], arguments[3], step) as (p, _):
            factor = builder.insert_element(line(None), entry(0, p), cgutils.int32_t(0))
            lines = builder.bitcast(data(5), line.as_pointer())
            added = builder.load(builder.gep(lines, [entry(4, entry(1, p))]), align=size)
            added = builder.fmul(builder.shuffle_vector(factor, factor, first), added, flags=FUSED)
            builder.store(builder.fadd(builder.load(total), added, flags=FUSED), total)
        target = builder.inttoptr(arguments[6], line.as_pointer())
        builder.store(builder.load(total), target, align=size)

    return types.void(values, indices, types.intp, types.intp, places, panel, types.intp), generate


FUSED = ("contract",)
_add_lines: Any = intrinsic(_weighted_lines)


@loop(EXACT)
def _products(
    values: Array,
    indices: Array,
    starts: Array,
    rows: Array,
    other_values: Array,
    other_indices: Array,
    other_starts: Array,
    columns: Array,
    places: Array,
    out: Array,
) -> None:
    """`places` gives a column's line in the panel. Line 0, all zeros, serves those it lacks."""
    size, most = out.itemsize, 0
    lanes = LINE_BYTES // size
    for first in range(0, len(columns), lanes):
        chosen = columns[first : first + lanes]
        most = max(most, np.sum(other_starts[chosen + 1] - other_starts[chosen]))
    most = min(most, len(places)) + 1
    room = np.zeros((most + 1) * lanes, out.dtype)
    panel = room[-np.int64(room.ctypes.data) % 64 // size :]  # whole cache lines
    owners, tail = np.empty(most, np.int64), np.empty(lanes, out.dtype)
    used = 1
    for first in range(0, len(columns), lanes):
        count = min(lanes, len(columns) - first)
        for lane in range(count):
            row = columns[first + lane]
            for p in range(np.uint64(other_starts[row]), np.uint64(other_starts[row + 1])):
                k = np.uint64(other_indices[p])
                if places[k] == 0:
                    places[k], owners[used] = used, k
                    used += 1
                panel[np.uint64(places[k] * lanes + lane)] += other_values[p]
        for i, row in enumerate(rows):
            to = np.int64(out.ctypes.data) + (i * len(columns) + first) * size
            to = to if count == lanes else np.int64(tail.ctypes.data)
            _add_lines(values, indices, starts[row], starts[row + 1], places, panel, to)
            for lane in range(count % lanes):
                out[i, first + lane] = tail[lane]
        for entry in range(np.uint64(used * lanes)):
            panel[entry] = 0
        if most <= len(places):  # or every column has room to keep its line
            for line in range(1, used):
                places[owners[line]] = 0
            used = 1
