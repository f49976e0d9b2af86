"""Learn the kernel, the noise and the mean from one target, at a cost that n does not raise.

A few hundred random rows give a first fit. Blocks of nearby rows, which show the short-range
structure that a random subset misses, then refine it as they grow.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.inference.progress import Report
from mercer.inference.regression.first_fit import first_fit
from mercer.inference.regression.objective import Model, Space
from mercer.inference.regression.search import FIRST_ROWS, SEARCH, Fit, Search, final_tolerance
from mercer.inference.space import ARD_COLUMNS
from mercer.kernels import Kernel
from mercer.kernels.summary import Summary

RANDOM_ROWS = 1200  # up to here, growing random subsets serve in place of local blocks
WHOLE_ROWS = 2000  # up to here, learning ends on the exact evidence of all rows
FOLLOW, FINISH = (256, 64), (800, 20)  # rows in a block, and the most blocks
LEAST_NOISE = 1e-8  # of the target's variance


class Request(NamedTuple):
    """What the user gave. None stands for a number that comes from the data."""

    kernel: Kernel
    noise: float | None
    mean: float | None
    optimize: bool
    names: Sequence[str] | None = None  # of the columns
    whole: bool = False  # end on the exact evidence at any size

    def settled(self) -> bool:
        """Whether every number of the kernel and the noise is given, and is to be kept."""
        given = self.kernel.is_complete()
        return given and self.noise is not None and not (self.optimize and self.kernel.free())


def learn(
    request: Request,
    data: Observations,
    resources: Resources,
    report: Report,
    seed: int,
    rows: int | None = None,
) -> tuple[Model, float]:
    """The model, and how many of its parameters the rows settled.

    All of the data gives the start, and its leading `rows` the search.
    """
    mean = float(data.mean()[0]) if request.mean is None else request.mean
    variance = float(data.variance()[0] + (data.mean()[0] - mean) ** 2) or mean**2 or 1.0
    counts = data.counts()
    noise = request.noise
    if noise is None and not request.optimize and data.known.any():
        noise = 0.0
    summary = Summary.of(data.X, data.y[:, 0], variance)
    summary = replace(summary, ard=data.X.shape[1] <= ARD_COLUMNS)
    kernel = request.kernel.resolve(summary, request.names)

    typical = variance * data.weight.sum() / counts.sum()  # the noise is stated at weight 1
    start = Model(kernel, typical / 10 if noise is None else noise, mean)
    learn_kernel = request.optimize and bool(kernel.free())
    if len(data) < 3 or not (learn_kernel or noise is None):
        return start, 0.0
    floored = start._replace(noise=max(start.noise, LEAST_NOISE * typical))
    space = Space(floored, variance**0.5, learn_kernel, noise is None)
    search = Search(
        data[:rows],
        counts[:rows],
        request.mean is not None,
        resources,
        report,
        np.random.default_rng(seed),
    )
    fit = first_fit(search, space, request.kernel, summary, request.names)
    fit = _refine(search, fit, request.whole)
    return fit.model if noise is None else fit.model._replace(noise=noise), fit.freedom()


def _refine(search: Search, fit: Fit, whole: bool) -> Fit:
    n, largest = len(search.data), search.largest_block()
    if n <= 1.5 * FIRST_ROWS:
        finish = search.free_mean if fit.point else search.settle
        return finish(fit, [slice(n)], final_tolerance(n))
    if n <= min(RANDOM_ROWS, largest):
        blocks = [slice(n // 2 if n > 3.5 * FIRST_ROWS else n)]
        fit = search.scan(fit, blocks, blocks[0].stop)
        if n > 3.5 * FIRST_ROWS:
            fit = search.settle(fit, blocks, 2.0)
        return search.settle(fit, [slice(n)], final_tolerance(n))
    blocks = search.blocks(fit, *SEARCH)
    fit = search.retry_shorter(search.settle(search.scan(fit, blocks, n), blocks, 1.0))
    # Blocks favour the scales that formed them, so they are formed again until those rest.
    for _ in range(4 if n > WHOLE_ROWS else 0):
        before, fit = fit, search.settle(fit, search.blocks(fit, *FOLLOW), 2.0)
        moved = fit.position - before.position
        if fit.point is None or moved @ fit.point.curvature @ moved / 2 < 0.01 * min(n, 16_000):
            break
    size, most = FINISH
    if n > 1.5 * size:
        blocks = search.blocks(fit, min(size, largest), most)
        fit = search.settle(fit, blocks, final_tolerance(min(n, size * most)))
    if whole or n <= min(WHOLE_ROWS, largest):
        return search.settle(fit, [slice(n)], final_tolerance(n))
    if n <= 2 * WHOLE_ROWS:
        return search.settle(
            fit, search.blocks(fit, min(WHOLE_ROWS, largest), most), final_tolerance(n)
        )
    return fit
