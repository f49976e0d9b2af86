"""The update for real streams: averaged, on a budget of rows, with replay of lacking classes."""

from dataclasses import replace

import numpy as np

from mercer.arrays import Array, spans
from mercer.inference import widths
from mercer.inference.stream.belief import Belief, Examples
from mercer.inference.stream.record import (
    BLOCK,
    Options,
    Stream,
    choose_kernel,
    cross_validated,
    penalty,
)
from mercer.kernels import Kernel

GRAPH_ROWS = 64  # smaller ones wait for company
GROWTH, HASTE = 3, 1.2  # of the labels between two choices of the kernel; if a column has widened
CHANGE = 1.5  # a kernel whose numbers move by less stays
REPLAY = 3  # the most stored rows for each new one


def learn(stream: Stream, batch: Examples, options: Options) -> Stream:
    counts, rng = stream.tallies[0], np.random.default_rng([options.seed, stream.rows])
    drift = stream.drift and stream.drift.told(batch.X)
    reservoir = stream.reservoir.offered(batch, len(counts), rng)
    stream = replace(stream, reservoir=reservoir, drift=drift)
    if (others := int(counts.sum() - counts.max(initial=0))) == 0:  # nothing to tell apart yet
        return stream
    if (first := stream.chosen_at == 0) or _outgrown(stream, others, options.kernel):
        reservoir, drift = reservoir.merged(), drift and drift.mark()
        stream = replace(stream, reservoir=reservoir, drift=drift, chosen_at=others)
        kernel = choose_kernel(reservoir.parts[0], options, tuned=True)
        moved = _moved(stream.kernel, kernel, options.kernel)
        if first or (moved and reservoir.holds_every_label()):
            return _relearned(stream, kernel, options)
        if any(name in kernel.free() for name in moved):
            belief = stream.belief.projected(len(stream.belief.mean), options.resources, kernel)
            stream = replace(stream, belief=belief)
    if (wanted := _lacking(stream, int(np.sum(batch.label >= 0)))).any():
        if not np.isin(np.flatnonzero(wanted), reservoir.parts[0].label).all():
            stream = replace(stream, reservoir=reservoir.merged())
        batch = Examples.join([batch, stream.reservoir.draw(wanted, rng)])
    return _learned(stream, batch, options)


def _learned(stream: Stream, batch: Examples, options: Options, scored: bool = True) -> Stream:
    belief, waiting, M, resources = stream.belief, stream.waiting, None, options.resources
    known, tallies = batch.label >= 0, stream.tallies.copy()
    count = np.count_nonzero(known)
    if len(known) >= GRAPH_ROWS:
        M = penalty(belief.kernel, batch, options)
    elif options.graph.beta and (options.every_graph or count < len(known) or waiting):
        waiting = Examples.join([waiting, batch]) if waiting else batch.take(np.arange(len(known)))
        if len(waiting.label) >= GRAPH_ROWS:
            rows, waiting = waiting._replace(label=np.full(len(waiting.label), -1)), None
            past = penalty(belief.kernel, rows, options)
            belief = belief.learn(rows, past, options.margin, 0.0, resources, hold=True).belief
    tallies[3] += count
    rate = np.minimum(2 * count / (tallies[3] + count), 1) if count else 0.0
    belief, scores, _, gap = belief.learn(batch, M, options.margin, rate, resources, not count)
    if len(belief.mean) > options.landmarks:
        belief = belief.projected((options.landmarks + 1) // 2, resources)
    calibration = stream.calibration
    if scored and count:
        calibration = calibration.told(
            scores[known], batch.label[known], batch.weight[known], tallies[1]
        )
    return replace(
        stream, belief=belief, calibration=calibration, tallies=tallies, waiting=waiting, gap=gap
    )


def _relearned(stream: Stream, kernel: Kernel, options: Options) -> Stream:
    """Start again from the reservoir."""
    rows, tallies = stream.reservoir.parts[0], stream.tallies * [[1], [1], [1], [0]]
    blocks, classes = [rows.take(part) for part in spans(len(rows.label), BLOCK)], tallies.shape[1]
    calibration = cross_validated(kernel, rows, classes, tallies[1], options)
    belief = Belief.prior(kernel, rows.X, classes)
    stream = replace(stream, belief=belief, calibration=calibration, tallies=tallies, waiting=None)
    for block in blocks:
        stream = _learned(stream, block, options, scored=block is not blocks[0])
    return stream


def _lacking(stream: Stream, count: int) -> Array:
    """How many rows of each class to replay, if the recent ones are too unlike all so far."""
    shares, recent = stream.tallies[0] / stream.tallies[0].sum(), stream.tallies[2]
    expected, classes = shares * recent.sum(), len(shares)
    if np.sum((recent - expected) ** 2 / (expected + 1)) > classes + 4 * (2 * classes) ** 0.5:
        missing = shares * np.max(recent / (expected + 1e-9)) - recent / recent.sum()
        missing *= min(1, REPLAY / missing.sum())
    else:
        missing = np.zeros(classes)
    if stream.drift and stream.drift.shifted():
        missing += shares * (REPLAY - missing.sum())
    return count * missing


def _outgrown(stream: Stream, others: int, given: Kernel) -> bool:
    """Whether to choose the kernel's numbers again."""
    if others < HASTE * stream.chosen_at or not widths.left_out(given):
        return False
    together = not any(map(np.ndim, stream.kernel.free().values()))
    widened = stream.drift is not None and stream.drift.widened(together)
    return widened or others >= GROWTH * stream.chosen_at


def _moved(old: Kernel, new: Kernel, given: Kernel) -> list[str]:
    """The parameters, of those left out, that differ much."""
    before, after = old.get_params(), new.get_params()
    return [
        name
        for name in widths.left_out(given)
        if np.abs(np.log(after[name] / before[name])).max() > np.log(CHANGE)
    ]
