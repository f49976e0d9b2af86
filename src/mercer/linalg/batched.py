"""Many small Cholesky solves in one compiled loop."""

from typing import Any

import numpy as np
from numba import njit

from mercer.arrays import Array
from mercer.linalg.lapack import routine

OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "fastmath": {"contract", "reassoc"}}


def whiten_each(C: Array, vectors: Array) -> bool:
    """Factor the leading k x k of each C[b] = L L', and put L^-1 v in place of its vectors.

    C is (batch, > k, > k) and `vectors` is (batch, any, k). False if a factor does not exist.
    """
    return _whiten_each(routine("dpotrf", 5), C, vectors)


@njit(**OPTIONS)
def _whiten_each(potrf: Any, C: Array, vectors: Array) -> bool:
    size = vectors.shape[2]
    upper = np.array([ord("U")], np.uint8)
    order, lead = np.array([size], np.int32), np.array([C.shape[2]], np.int32)
    status = np.zeros(1, np.int32)
    for b in range(len(C)):
        potrf(
            upper.ctypes.data,
            order.ctypes.data,
            C[b].ctypes.data,
            lead.ctypes.data,
            status.ctypes.data,
        )
        if status[0]:
            return False
        for v in range(vectors.shape[1]):
            for i in range(size):
                total = 0.0
                for j in range(i):
                    total += C[b, i, j] * vectors[b, v, j]
                vectors[b, v, i] = (vectors[b, v, i] - total) / C[b, i, i]
    return True
