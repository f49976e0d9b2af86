"""The sums and samples of a `Source`, as Dask tasks."""

import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from mercer.arrays import is_dense, spans
from mercer.engine.resources import Resources, reserve
from mercer.inference.observations import Observations
from mercer.inference.sources import Change, Held, Result, add

SHARD_ROWS = 6500  # of a sample
FAN = 4  # partial sums that one task adds


@dataclass
class Cluster:
    """A `Source` of delayed partitions. Sums have a fixed order, so a retry changes nothing."""

    parts: list[Any]
    sizes: list[int]
    memory: float | str | None
    kept: bool = False  # whether it is a sample, whose shards are spread over the workers

    def __post_init__(self) -> None:
        self.rows = sum(self.sizes)

    def total(
        self, task: Callable[[Observations], tuple[Any, ...]], numbers: int
    ) -> tuple[Any, ...]:
        from dask import delayed

        sent = message(task)
        tasks = (partial(delayed(_total), part, sent, numbers, self.memory) for part in self.parts)
        sums = _spread(tasks) if self.kept else [make() for make in tasks]
        while len(sums) > 1:
            sums = [delayed(add)(*sums[group]) for group in spans(len(sums), FAN)]
        return compute(sums[0])[0]

    def sample(self, count: int, seed: int, change: Change | None = None) -> "Cluster":
        from dask import delayed, persist

        sizes: Any = np.diff(np.cumsum([0, *self.sizes]) * min(count, self.rows) // self.rows)
        taken = np.flatnonzero(sizes).tolist()
        pieces = [delayed(_drawn)(self.parts[i], int(sizes[i]), (seed, i)) for i in taken]
        groups = spans(len(taken), -(-len(taken) // (2 + sizes.sum() // SHARD_ROWS // 2 * 2)))
        sent = message(change)
        with large_messages():
            parts = persist(*_spread(partial(delayed(_joined), sent, *pieces[g]) for g in groups))
        sizes = [int(sizes[taken[group]].sum()) for group in groups]
        return Cluster(list(parts), sizes, self.memory, kept=True)

    def at_once(self, task: Callable[[Observations, Resources], Result]) -> Result:
        from dask import delayed

        rows = delayed(_joined)(message(None), *self.parts)
        return compute(delayed(_at_once)(rows, message(task), self.memory))[0]


def message(value: Any) -> Any:
    """One node of a graph, which Dask need not look into, and sends once to each worker."""
    import cloudpickle
    from dask import delayed

    return delayed(cloudpickle.dumps(value))


@contextmanager
def large_messages() -> Iterator[None]:
    """Dask takes a large graph for data that was sent by mistake. Here it is a model."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def compute(*nodes: Any) -> tuple[Any, ...]:
    import dask

    with large_messages():
        return dask.compute(*nodes)


def _spread(makers: Iterable[Callable[[], Any]]) -> list[Any]:
    """Tasks that prefer the workers in turn. Dask would send them all to where the model lies."""
    import dask

    try:
        from dask.distributed import get_client

        workers = sorted(get_client().nthreads())
    except (ImportError, ValueError):  # one of Dask's local schedulers
        workers = []
    tasks = []
    for make, worker in zip(makers, cycle(workers or [None])):
        with dask.annotate(workers=worker, allow_other_workers=True) if worker else nullcontext():
            tasks.append(make())
    return tasks


def _aligned(rows: Observations) -> Observations:
    """Rows that came from another worker may lie otherwise in memory, and so round otherwise."""
    parts = (getattr(rows, item.name) for item in fields(rows))
    return Observations(
        *(np.require(part, None, ["C", "A"]) if is_dense(part) else part for part in parts)
    )


def _total(rows: Observations, task: bytes, numbers: int, memory: Any) -> tuple[Any, ...]:
    with reserve(memory, 1) as resources:
        return Held(_aligned(rows), resources).total(pickle.loads(task), numbers)


def _at_once(rows: Observations, task: bytes, memory: Any) -> Any:
    with reserve(memory, 1) as resources:
        return pickle.loads(task)(_aligned(rows), resources)


def _drawn(rows: Observations, count: int, seed: tuple[int, int]) -> Observations:
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), count, replace=False))]


def _joined(change: bytes, *pieces: Observations) -> Observations:
    with reserve(None, 1):
        return (pickle.loads(change) or replace)(_aligned(Observations.join(pieces)))
