"""When Numba is used, and its options. Each wrapper that is left out shortens the first run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

EXACT: dict[str, Any] = {"cache": True, "nogil": True, "no_cfunc_wrapper": True}
OPTIONS: dict[str, Any] = EXACT | {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}
# For what only loops call
INNER: dict[str, Any] = OPTIONS | {"cache": False, "no_cpython_wrapper": True}

_spared = ContextVar("spared", default=False)


def loop(options: dict[str, Any]) -> Callable[[Any], Any]:
    """Numba's decorator. Where no folder can take its cache, each process compiles anew."""
    from numba import njit

    def compiled(function: Any) -> Any:
        try:
            return njit(**options)(function)
        except RuntimeError:
            uncached: Any = options | {"cache": False}
            return njit(**uncached)(function)

    return compiled


def wanted(dtype: Any) -> bool:
    """Whether to take a compiled loop where NumPy or LAPACK could do the same.

    In float32 it is always taken, since the two would round apart and give different models.
    """
    return dtype == np.float32 or not _spared.get()


@contextmanager
def sparing(brief: bool) -> Iterator[None]:
    """A process with one `brief` job would spend longer on loading such loops than they save."""
    token = _spared.set(brief)
    try:
        yield
    finally:
        _spared.reset(token)
