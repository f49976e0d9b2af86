"""The sums and samples of a `Source`, as Dask tasks."""

import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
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

    def __post_init__(self) -> None:
        self.rows = sum(self.sizes)

    def total(
        self, task: Callable[[Observations], tuple[Any, ...]], numbers: int
    ) -> tuple[Any, ...]:
        from dask import delayed

        sent = message(task)
        sums = [delayed(_total)(part, sent, numbers, self.memory) for part in self.parts]
        while len(sums) > 1:
            sums = [delayed(add)(*sums[group]) for group in spans(len(sums), FAN)]
        return compute(sums[0])[0]

    def sample(self, count: int, seed: int, change: Change | None = None) -> "Cluster":
        from dask import delayed

        sizes = np.diff(np.cumsum([0, *self.sizes]) * min(count, self.rows) // self.rows)
        taken = np.flatnonzero(sizes).tolist()
        pieces = [delayed(_drawn)(self.parts[i], int(sizes[i]), (seed, i)) for i in taken]
        groups = spans(len(taken), -(-len(taken) // (2 + sizes.sum() // SHARD_ROWS // 2 * 2)))
        sent = message(change)
        parts = _spread([delayed(_joined)(sent, *pieces[group]) for group in groups])
        return Cluster(parts, [int(sizes[taken[group]].sum()) for group in groups], self.memory)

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


def _spread(shards: list[Any]) -> list[Any]:
    """Kept, each on another worker if there are any. Tasks follow their data."""
    import dask

    try:
        from dask.distributed import get_client

        workers = sorted((client := get_client()).nthreads())
    except (ImportError, ValueError):  # one of Dask's local schedulers
        workers = []
    with large_messages():
        return [
            client.persist(shard, workers=[worker], allow_other_workers=True)
            for shard, worker in zip(shards, cycle(workers))
        ] or list(dask.persist(*shards))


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
