"""The commands on a Dask cluster. Each file is read by a worker, and its rows stay there."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from mercer.arrays import Array
from mercer.estimators import lazy
from mercer.io.folders import in_folder, read_tables, table_files

SAMPLED_ROWS = 50_000
WAITING = 4  # files under way for each thread of the cluster


class Files:
    """The tables under a path, which the workers must see under the same name."""

    def __init__(self, client: Any, path: Path, wanted: Sequence[str], reading: dict[str, Any]):
        self.client, self.wanted, self.reading = client, wanted, reading
        self.paths = [each.resolve() for each in table_files(path)]

    def each(self, task: Callable[[pd.DataFrame], Any]) -> list[Any]:
        """The task's delayed result on each table."""
        from dask import delayed

        sent = lazy.message(task)
        return [delayed(_run)(sent, path, self.wanted, self.reading) for path in self.paths]

    def results(self, task: Callable[[pd.DataFrame], Any]) -> Iterator[Any]:
        """In order, with few waiting at a time."""
        pending: deque[Any] = deque()
        most = WAITING * max(1, sum(self.client.nthreads().values()))
        for node in (nodes := self.each(task)):
            with lazy.large_messages():
                pending.append(self.client.compute(node))
            while len(pending) > most * (node is not nodes[-1]):
                if (result := pending.popleft().result()) is not None:
                    yield result

    def on_sample(self, task: Callable[[pd.DataFrame], Any]) -> Any:
        """The task's result on some rows of every table, which one worker joins."""
        from dask import delayed

        count = -(-SAMPLED_ROWS // len(self.paths))
        pieces = self.each(lambda table: table.sample(min(count, len(table)), random_state=0))

        def joined(*tables: pd.DataFrame) -> Any:
            pairs = [pair for pair in zip(tables, paths, strict=True) if pair[0] is not None]
            if not pairs:
                raise ValueError("the tables have no rows")
            return task(pd.concat(in_folder(*pair, pairs[0][0].columns) for pair in pairs))

        paths = self.paths
        return lazy.compute(delayed(joined)(*pieces))[0]

    def arrays(self, task: Callable[[pd.DataFrame], tuple[Array, ...]]) -> tuple[list[Any], int]:
        """The task's arrays, joined over the tables, and how many rows those had.

        The workers keep the arrays, and read a table again if they lose its part.
        """
        import dask.array as da
        from dask import delayed, persist

        def outline(found: Any) -> tuple[int, list[Any]]:
            rows, *arrays = found or (0,)
            return rows, [(each.shape, each.dtype) for each in arrays if len(each)]

        with lazy.large_messages():
            parts = persist(*self.each(lambda table: (len(table), *task(table))))
        rows, outlines = zip(*lazy.compute(*map(delayed(outline), parts)), strict=True)
        blocks = [
            [da.from_delayed(part[place], *form) for place, form in enumerate(forms, 1)]
            for part, forms in zip(parts, outlines, strict=True)
            if forms
        ]
        if not blocks:
            raise ValueError("no row has a target")
        return [da.concatenate(each) for each in zip(*blocks, strict=True)], sum(rows)


@contextmanager
def connected(address: str, path: Path, wanted: Sequence[str], **reading: Any) -> Iterator[Files]:
    try:
        from dask.distributed import Client, KilledWorker
    except ImportError:
        raise ValueError('--scheduler needs an extra: pip install "mercer[dask]"') from None
    if not wanted and "verbatim" not in reading:
        raise ValueError("--scheduler takes tables with named columns, and not LIBSVM files")
    with Client(address) as client:
        try:
            yield Files(client, path, wanted, reading)
        except KilledWorker as error:
            raise ValueError(
                f"workers keep dying; split the table into smaller files. {error}"
            ) from None


def _run(task: bytes, path: Path, wanted: Sequence[str], reading: dict[str, Any]) -> Any:
    """None for a table with no rows."""
    table = read_tables(path, wanted, **reading)
    try:
        return pickle.loads(task)(table) if len(table) else None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
