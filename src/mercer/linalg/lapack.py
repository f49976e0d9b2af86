"""LAPACK and BLAS routines by address.

SciPy's wrappers hold the interpreter lock and copy row-major input, so threads gain nothing from
them. A row-major lower triangle is LAPACK's column-major upper one.
"""

import ctypes
from functools import cache, lru_cache
from typing import Any

from scipy.linalg import cython_blas, cython_lapack

PRECISIONS = {"f": ("s", ctypes.c_float), "d": ("d", ctypes.c_double)}

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def address(name: str) -> int:
    modules: tuple[Any, Any] = cython_blas, cython_lapack
    capsule = (modules[0].__pyx_capi__ | modules[1].__pyx_capi__)[name]
    return _pointer(capsule, _name(capsule))


@cache
def _routine(name: str, arguments: int) -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address(name))


def call(name: str, *arguments: Any, info: bool = False) -> int:
    """Call the routine in the precision of the last argument, which is an array.

    Each 2-D array stands for its address and its leading dimension.
    """
    dtype = arguments[-1].dtype
    prefix, real = PRECISIONS[dtype.char]
    passed: list[Any] = []
    for argument in arguments:
        kind = type(argument)
        if kind is int:
            passed.append(_integer(argument))
        elif kind is float:
            passed.append(ctypes.byref(real(argument)))
        elif kind is bytes:
            passed.append(argument)
        else:
            (lead, step), width = argument.strides, argument.shape[1]
            if argument.dtype != dtype or (width > 1 and step != dtype.itemsize):
                raise TypeError("LAPACK needs contiguous rows of one precision")
            passed += [argument.ctypes.data, _integer(max(lead // dtype.itemsize, width, 1))]
    status = ctypes.c_int()
    if info:
        passed.append(ctypes.byref(status))
    _routine(prefix + name, len(passed))(*passed)
    return status.value


@lru_cache(maxsize=256)
def _integer(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(value))
