"""The threads, the memory and the device that one call may use."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil

from mercer.engine.device import using
from mercer.engine.threads import blas, pool

Item = TypeVar("Item")
Result = TypeVar("Result")

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
LEAST_MEMORY = 16 * 10**6
THREAD_MEMORY = 16 * 10**6  # tiles and their temporaries


@dataclass(frozen=True)
class Resources:
    """Get one from `reserve`. The default is one thread, for work inside a task."""

    memory: int = LEAST_MEMORY
    threads: int = 1
    pool: ThreadPoolExecutor | None = None

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Results in order, so that sums do not depend on timing. Few are pending at a time."""
        if self.pool is None or len(items) < 2:
            yield from map(task, items)
            return
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self.pool.submit(copy_context().run, task, item))
                if len(pending) > 2 * self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def run(self, task: Callable[[Item], Any], items: Sequence[Item]) -> None:
        deque(self.map(task, items), maxlen=0)

    def require(self, size: float, work: str, advice: str) -> None:
        if size > self.memory:
            raise ValueError(
                f"{work} needs {describe(size)} of memory, and the budget is "
                f"{describe(self.memory)}: raise `memory`, or {advice}"
            )

    @contextmanager
    def threaded_blas(self, order: int) -> Iterator[None]:
        """Lend the threads to BLAS for dense algebra, if a matrix of this order gains by it."""
        if self.threads == 1 or order < 1200:
            yield
            return
        blas().allow(self.threads)
        try:
            yield
        finally:
            blas().allow(1)


SERIAL = Resources()


@contextmanager
def reserve(
    memory: float | str | None = None, n_jobs: int | None = None, device: str | None = None
) -> Iterator[Resources]:
    """A thread pool, a budget and a device, with BLAS held to one thread until the block ends."""
    budget = parse_memory(memory)
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    # Once glibc has freed a block this large, it reuses smaller ones and does not fault them in
    # anew: a third of the time of a small tile.
    np.empty(THREAD_MEMORY, np.uint8)
    available = blas().hold()
    try:
        wanted = available if n_jobs is None else n_jobs if n_jobs > 0 else available + 1 + n_jobs
        threads = max(1, min(wanted, budget // (2 * THREAD_MEMORY)))
        with using(device, budget):
            yield Resources(budget, threads, pool(threads) if threads > 1 else None)
    finally:
        blas().release()


def parse_memory(memory: float | str | None) -> int:
    """Bytes, from a number or text such as "2GB" or "512 MiB". None is half of the machine's."""
    if memory is None:
        return _installed_memory() // 2
    size = float(memory) if isinstance(memory, Real) else 0.0
    if match := re.fullmatch(r"(\d+\.?\d*) *([kmgt]?)(i?)b?", str(memory).strip().lower()):
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    if not LEAST_MEMORY <= size < float("inf"):
        raise ValueError(
            f'memory must be bytes or text such as "2GB", and at least {describe(LEAST_MEMORY)}, '
            f"not {memory!r}"
        )
    return int(size)


def describe(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


@cache
def _installed_memory() -> int:
    limits = [path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if path.exists()]
    return min([psutil.virtual_memory().total, *(int(text) for text in limits if text.isdigit())])
