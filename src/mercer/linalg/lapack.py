"""LAPACK and BLAS routines by address.

SciPy's wrappers hold the interpreter lock and copy row-major input, so threads gain nothing from
them. A row-major lower triangle is LAPACK's column-major upper one.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def routine(name: str, arguments: int) -> Any:
    modules: tuple[Any, Any] = cython_blas, cython_lapack
    capsule = (modules[0].__pyx_capi__ | modules[1].__pyx_capi__)[name]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(_pointer(capsule, _name(capsule)))


def call(name: str, *arguments: Any, info: bool = False) -> int:
    """Call a float64 routine. A 2-D array stands for its address and its leading dimension."""
    status = ctypes.c_int()
    passed: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if argument.dtype != float or (argument.shape[1] > 1 and argument.strides[1] != 8):
                raise TypeError("LAPACK needs float64 rows that are contiguous")
            lead = max(argument.strides[0] // 8, argument.shape[1], 1)
            passed += [argument.ctypes.data, ctypes.byref(ctypes.c_int(lead))]
        elif isinstance(argument, bytes):
            passed.append(argument)
        else:
            kind = ctypes.c_double if isinstance(argument, float) else ctypes.c_int
            passed.append(ctypes.byref(kind(argument)))
    passed += [ctypes.byref(status)] * info
    routine("d" + name, len(passed))(*passed)
    return status.value
