"""A uniform sample of each class's rows, to replay and to choose a kernel on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mercer.arrays import Array
from mercer.inference.stream.belief import Examples

ROWS, LEAST_EACH = 4000, 20
UNLABELLED = 1000
WAITING_ROWS, WAITING_BATCHES = 1000, 64


@dataclass(frozen=True)
class Reservoir:
    """Every row draws a random key, and each class keeps its lowest.

    Merging copies all rows, so newcomers wait in `parts` after the first until they are many.
    """

    parts: tuple[Examples, ...] = ()
    keys: tuple[Array, ...] = ()
    limits: Array | None = None  # on the keys, for each class and lastly for rows with no label

    def offered(self, batch: Examples, classes: int, rng: np.random.Generator) -> Self:
        limits = np.ones(classes + 1) if self.limits is None else self.limits
        if len(limits) <= classes:
            limits = np.insert(limits, -1, np.ones(classes + 1 - len(limits)))
        keys = rng.random(len(batch.label))
        rows = np.flatnonzero(keys < limits[batch.label])
        if len(rows) == 0:
            return self
        grown = type(self)((*self.parts, batch.take(rows)), (*self.keys, keys[rows]), limits)
        full = len(grown.keys) > WAITING_BATCHES or sum(map(len, grown.keys[1:])) > WAITING_ROWS
        return grown.merged() if full else grown

    def merged(self) -> Self:
        """One part, in the order of the keys."""
        assert self.limits is not None
        batch, keys, limits = (
            Examples.join(list(self.parts)),
            np.concatenate(self.keys),
            self.limits.copy(),
        )
        order = np.lexsort((keys, batch.label))
        label = batch.label[order]
        rank = np.arange(len(label)) - np.searchsorted(label, label)
        most = np.where(label < 0, UNLABELLED, max(LEAST_EACH, ROWS // max(len(limits) - 1, 1)))
        limits[label[rank == most]] = keys[order[rank == most]]
        kept = order[rank < most]
        kept = kept[np.argsort(keys[kept])]
        return replace(self, parts=(batch.take(kept),), keys=(keys[kept],), limits=limits)

    def holds_every_label(self) -> bool:
        return self.limits is not None and bool(np.all(self.limits[:-1] == 1))

    def draw(self, counts: Array, rng: np.random.Generator) -> Examples:
        """On average so many rows of each class, from the first part."""
        label = self.parts[0].label
        order = np.argsort(label + rng.random(len(label)))
        ordered = label[order]
        rank = np.arange(len(label)) - np.searchsorted(ordered, ordered)
        counts = np.floor(counts + rng.random(len(counts)))
        return self.parts[0].take(order[rank < np.append(counts, 0)[ordered]])
