"""Rows that are visited a tile at a time, so that a method need not know where they lie."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from mercer.arrays import spans
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations

Result = TypeVar("Result")
Change = Callable[[Observations], Observations]

TILE_ROWS = 2048


class Source(Protocol):
    """Tasks must be pure: a cluster may run one twice."""

    rows: int

    def total(
        self, task: Callable[[Observations], tuple[Any, ...]], numbers: int
    ) -> tuple[Any, ...]:
        """The sums of the task's results over all tiles. It holds this many `numbers` a row."""

    def sample(self, count: int, seed: int, change: Change | None = None) -> "Source":
        """About so many random rows, or all if there are no more, each changed once and kept."""

    def at_once(self, task: Callable[[Observations, Resources], Result]) -> Result:
        """The task's result on all rows together. For a sample."""


@dataclass
class Held:
    """Rows in this process."""

    data: Observations
    resources: Resources

    def __post_init__(self) -> None:
        self.rows = len(self.data)

    def tiles(self, numbers: int) -> list[slice]:
        room = self.resources.memory // (16 * self.resources.threads * numbers)
        return spans(self.rows, max(16, min(TILE_ROWS, room)))

    def total(
        self, task: Callable[[Observations], tuple[Any, ...]], numbers: int
    ) -> tuple[Any, ...]:
        return reduce(
            add, self.resources.map(lambda rows: task(self.data[rows]), self.tiles(numbers))
        )

    def sample(self, count: int, seed: int, change: Change | None = None) -> "Held":
        data, rng = self.data, np.random.default_rng(seed)
        if count < self.rows:
            data = data[np.sort(rng.choice(self.rows, count, replace=False))]
        return Held(change(data) if change else data, self.resources)

    def at_once(self, task: Callable[[Observations, Resources], Result]) -> Result:
        return task(self.data, self.resources)


def add(*parts: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(reduce(lambda a, b: a + b, terms) for terms in zip(*parts, strict=True))
