"""A fitted GPLVM, in the data's own units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.arrays import Array, spans
from mercer.engine.resources import Resources
from mercer.inference.latent import filling
from mercer.inference.latent.decoder import BATCH_ROWS, Anchors, Decoder, encode
from mercer.inference.latent.evidence import Outputs, Process, evidence
from mercer.inference.latent.units import Units


@dataclass(frozen=True)
class Embedding:
    units: Units
    decoder: Decoder
    anchors: Anchors
    process: Process
    seen: Array | None  # which training cells were no gaps
    known: Array  # the anchors' rows

    @classmethod
    def of(cls, units: Units, process: Process, outputs: Outputs, resources: Resources) -> Self:
        decoder = Decoder.of(process, evidence(process, outputs, resources))
        anchors = Anchors.of(decoder, process.X, resources)
        known = outputs.with_gaps(slice(len(anchors.X))).copy()
        return cls(units, decoder, anchors, process, outputs.seen, known)

    def encode(self, Y: Array, resources: Resources) -> Array:
        parts = self.units.batches(Y)
        return np.concatenate(
            [encode(self.decoder, self.anchors, part, resources) for part in parts]
        )

    def mean(self, X: Array, resources: Resources) -> Array:
        return self.units.undo(_batched(self.decoder.mean, X, resources))

    def variance(self, X: Array, resources: Resources) -> Array:
        """Of each column's function, in the model's unit. Fewer cells leave a column vaguer."""
        out = np.empty((len(X), self.decoder.weights.shape[1]))
        if self.seen is None:
            out[:] = _batched(self.decoder.variance, X, resources)[:, None]
            return out
        patterns, kinds = np.unique(self.seen.T, axis=0, return_inverse=True)
        for kind, seen in enumerate(patterns):
            own = self.process._replace(X=self.process.X[seen])
            found = evidence(own, Outputs.of(np.zeros((len(own.X), 1))), resources)
            out[:, kinds == kind] = _batched(Decoder.of(own, found).variance, X, resources)[:, None]
        return out

    def fill(self, Y: Array, resources: Resources) -> tuple[Array, Array]:
        """Each cell's mean and standard deviation, given those of its row that are known."""
        mean, variance = filling.fill(
            self.process, self.decoder, self.anchors, self.known, self.units.apply(Y), resources
        )
        return self.units.undo(mean), self.units.sizes(np.sqrt(variance))


def _batched(function: Callable[[Array], Array], X: Array, resources: Resources) -> Array:
    return np.concatenate(
        list(resources.map(function, [X[rows] for rows in spans(len(X), BATCH_ROWS)]))
    )
