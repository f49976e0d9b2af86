"""The worker threads, and the number of threads that BLAS may use meanwhile."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import psutil
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController


class Blas:
    """It has one setting for the process: the first caller lowers it, and the last restores it."""

    def __init__(self) -> None:
        controller = ThreadpoolController()
        self.libraries = controller.select(user_api="blas").lib_controllers
        # threadpoolctl lets one thread alone set OpenBLAS, until a `with` of its own ends there.
        # Calls in several threads overlap in any order, so an empty one ends each change.
        self.turn: Any = controller.select(user_api="none").limit()
        self.lock, self.callers = threading.Lock(), 0
        self.original: list[int] = []

    def hold(self) -> int:
        """Lower it to 1. Its own count reflects the machine, the environment and joblib's limit."""
        with self.lock:
            if self.callers == 0:
                self.original = [library.num_threads or 1 for library in self.libraries]
                self._set([1] * len(self.libraries))
            self.callers += 1
            return min(self.original) if self.original else psutil.cpu_count() or 1

    def release(self) -> None:
        with self.lock:
            self.callers -= 1
            if self.callers == 0:
                self._set(self.original)

    def allow(self, threads: int) -> None:
        with self.lock:
            self._set([threads] * len(self.libraries))

    def _set(self, counts: list[int]) -> None:
        with self.turn:
            for library, count in zip(self.libraries, counts, strict=True):
                library.set_num_threads(count)


_creating = threading.Lock()


def blas() -> Blas:
    with _creating:
        return _blas()


@cache
def _blas() -> Blas:
    return Blas()


@cache
def pool(threads: int) -> ThreadPoolExecutor:
    """Calls share it, since starting threads takes as long as a small prediction."""
    return ThreadPoolExecutor(threads, "mercer")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=pool.cache_clear)
