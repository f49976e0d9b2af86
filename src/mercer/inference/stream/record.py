"""The record of a stream. A batch makes a new record, so one that fails changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, Rows, is_dense
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import Resources
from mercer.inference.distinct import Distinct
from mercer.inference.margin import width
from mercer.inference.margin.graph import Graph
from mercer.inference.stream.belief import Belief, Examples, Margin
from mercer.inference.stream.calibration import Calibration
from mercer.inference.stream.drift import RECENT, Drift
from mercer.inference.stream.reservoir import Reservoir
from mercer.inference.stream.sketch import Sketch
from mercer.kernels import Kernel

BLOCK = 512  # larger batches are split


class Options(NamedTuple):
    kernel: Kernel  # as given
    method: str
    margin: Margin
    graph: Graph
    every_graph: bool  # also of batches in which every row has a label
    landmarks: int
    names: Sequence[str] | None
    seed: int
    resources: Resources


@dataclass(frozen=True)
class Stream:
    """Classes are numbered as they arrive."""

    belief: Belief
    calibration: Calibration
    tallies: Array  # (4, classes): rows, weight, recent rows, and labelled rows since it came
    reservoir: Reservoir = field(default_factory=Reservoir)
    drift: Drift | None = None  # of dense rows
    sketch: Sketch | None = None
    waiting: Examples | None = None  # for a graph
    rows: int = 0
    chosen_at: int = 0  # the rows outside the largest class when the kernel was last chosen
    gap: float = 0.0  # of the last batch

    @property
    def kernel(self) -> Kernel:
        return self.belief.kernel

    def scores(self, X: Rows, resources: Resources) -> Array:
        """Margins, moved so that the probabilities are the softmax of the slope times them."""
        belief, calibration = self.belief, self.calibration
        sums = belief.fitted.sums(X, belief.average, resources)
        return sums + belief.average_bias + calibration.offsets / calibration.slope

    def counting(self, batch: Examples, classes: int) -> "Stream":
        """With room for the batch's classes, and its rows in the tallies."""
        stream = self
        if (more := classes - stream.tallies.shape[1]) > 0:
            stream = replace(
                stream,
                belief=stream.belief.widened(classes),
                calibration=stream.calibration.widened(classes),
                tallies=np.pad(stream.tallies, ((0, 0), (0, more))),
            )
        known, tallies = batch.label >= 0, stream.tallies.copy()
        counts = np.bincount(batch.label[known], minlength=classes)
        tallies[2] *= np.exp(-counts.sum() / RECENT)
        tallies[:3] += counts, np.bincount(batch.label[known], batch.weight[known], classes), counts
        return replace(stream, tallies=tallies, rows=stream.rows + len(known))


def start(batch: Examples, classes: int, options: Options) -> Stream:
    kernel = choose_kernel(batch, options, tuned=options.method != "averaged")
    belief = Belief.prior(kernel, batch.X, classes)
    sketch = Sketch.empty(belief) if options.method == "approximate" else None
    drift = Drift.of(batch.X) if options.method == "averaged" and is_dense(batch.X) else None
    tallies = np.zeros((4, classes))
    return Stream(belief, Calibration.prior(classes), tallies, drift=drift, sketch=sketch)


def penalty(kernel: Kernel, batch: Examples, options: Options) -> Array | None:
    graph, wanted = options.graph, options.every_graph or batch.label.min() < 0
    if not (graph.beta and wanted and len(batch.label) > 1):
        return None
    return 2 * graph.beta * graph.laplacian(kernel, batch.X, options.resources).toarray()


def cross_validated(
    kernel: Kernel, batch: Examples, classes: int, shares: Array | None, options: Options
) -> Calibration:
    """No earlier model can score the first rows, so each third is scored by the other two."""
    X, label, weight = batch.take(np.flatnonzero(batch.label >= 0)[:BLOCK])
    if len(label) < 6:
        return Calibration.prior(classes)
    K, scores = KernelMatrix(kernel, X, compiled=True).dense(), np.zeros((len(label), classes))
    fold, margin = (
        np.argsort(np.argsort(label, kind="stable")) % 3,
        options.margin._replace(spread=1.0),
    )
    for held in (fold == index for index in range(3)):
        start = np.zeros((np.sum(~held), classes))
        c, bias, _ = margin.solve(K[np.ix_(~held, ~held)], start, label[~held], weight[~held])
        scores[held] = K[np.ix_(held, ~held)] @ c + bias
    return Calibration.prior(classes).told(scores, label, weight, shares)


def choose_kernel(batch: Examples, options: Options, tuned: bool) -> Kernel:
    order = np.arange(len(batch.label))
    data = Distinct(order, np.where(tuned, batch.label, -1), batch.weight, order)
    return width.resolve(
        options.kernel, options.margin.C, batch.X, data, options.names, options.seed
    )[0]
