"""Learn the kernel, the noise and the mean from one target, at a cost that n does not raise.

A few hundred random rows give a first fit. Blocks of nearby rows, which show the short-range
structure that a random subset misses, then refine it as they grow.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, is_dense
from mercer.engine.partition import local_blocks
from mercer.engine.resources import Resources
from mercer.inference.objective import MEAN, Model, Objective, Space
from mercer.inference.observations import Observations
from mercer.inference.progress import Report
from mercer.kernels import Kernel, Radial
from mercer.kernels.summary import Summary
from mercer.linalg.trust_region import Point, maximise

FIRST_ROWS = 200
RANDOM_ROWS = 1200  # up to here, growing random subsets serve in place of local blocks
WHOLE_ROWS = 2000  # up to here, learning ends on the exact evidence of all rows
# Rows in a block, and the most blocks: to find the optimum, to follow it, and to finish.
SEARCH, FOLLOW, FINISH = (256, 16), (256, 64), (800, 20)
ARD_COLUMNS = 256  # wider data gets a scale per column only with ard=True
ROWS_PER_SCALE = 5  # with this many, the prior keeps a scale per column from overfitting
MEAN_EVIDENCE = 5.0  # nats by which another prior mean must beat the training mean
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
        leaves = self.kernel.leaves().values()
        given = all(getattr(leaf, name) is not None for leaf in leaves for name in leaf.learned)
        return given and self.noise is not None and not (self.optimize and self.kernel.free())


class Fit(NamedTuple):
    space: Space
    position: Array
    point: Point | None = None

    @property
    def model(self) -> Model:
        return self.space.at(self.position)

    def score(self) -> float:
        """Laplace's approximation to the evidence, with the parameters integrated out."""
        if self.point is None:
            return -np.inf
        posterior, prior = self.point.curvature[:MEAN, :MEAN], self.space.precision[:MEAN, :MEAN]
        return (
            self.point.value - (np.linalg.slogdet(posterior)[1] - np.linalg.slogdet(prior)[1]) / 2
        )


def learn(
    request: Request, data: Observations, resources: Resources, report: Report, seed: int
) -> Model:
    mean = float(data.mean()[0]) if request.mean is None else request.mean
    variance = float(data.variance()[0] + (data.mean()[0] - mean) ** 2) or mean**2 or 1.0
    counts = data.counts()
    noise = request.noise
    if noise is None and not request.optimize and data.known.any():
        noise = 0.0
    summary = Summary.of(data.X, data.y[:, 0], variance, request.names)
    summary = replace(summary, ard=data.X.shape[1] <= ARD_COLUMNS)
    kernel = request.kernel.resolve(summary, request.names)

    typical = variance * data.weight.sum() / counts.sum()  # the noise is stated at weight 1
    start = Model(kernel, typical / 10 if noise is None else noise, mean)
    learn_kernel = request.optimize and bool(kernel.free())
    if len(data) < 3 or not (learn_kernel or noise is None):
        return start
    floored = start._replace(noise=max(start.noise, LEAST_NOISE * typical))
    space = Space(floored, variance**0.5, learn_kernel, noise is None)
    search = Search(request, data, counts, resources, report, np.random.default_rng(seed))
    model = search.refine(search.begin(space, summary)).model
    return model if noise is None else model._replace(noise=noise)


def final_tolerance(rows: int) -> float:
    """The gain in nats not worth another step: too small to show in predictions."""
    return float(np.interp(rows, [100, 500, 1000, 100_000], [0.1, 0.5, 0.5, 50]))


@dataclass
class Search:
    request: Request
    data: Observations
    counts: Array
    resources: Resources
    report: Report
    rng: np.random.Generator
    stopped: bool = False

    def begin(self, space: Space, summary: Summary) -> Fit:
        """Fit the first rows from each plausible start, and keep the best."""
        n, width = self.data.X.shape
        first = [slice(n if n <= 1.5 * FIRST_ROWS else FIRST_ROWS)]
        tolerance = final_tolerance(n) if n <= 1.5 * FIRST_ROWS else 1.5
        if not space.learn_kernel:
            return self.climb(Fit(space, space.origin()), first, tolerance)

        def attempt(kernel: Kernel, tied: frozenset[str] = frozenset()) -> Fit:
            trial = replace(space, start=space.start._replace(kernel=kernel), tied=tied)
            return self.climb(self.scan(Fit(trial, trial.origin()), first), first, tolerance)

        given, names = self.request.kernel, self.request.names
        if self.given_scales():
            # Numbers in the wrong units leave no slope to follow, so the data's are tried too.
            fresh = given.with_values(dict.fromkeys(self.given_scales()))
            fresh = fresh.resolve(replace(summary, ard=False), names)
            shapes = space.start.kernel.free()
            values = {
                name: value * np.ones_like(shapes[name]) for name, value in fresh.free().items()
            }
            fits = [attempt(space.start.kernel), attempt(fresh.with_values(values))]
            return max(fits, key=lambda fit: fit.score() + (fit is fits[0]))

        shared = given.resolve(replace(summary, ard=False), names)
        columns = given.resolve(replace(summary, ard=True), names)
        undecided = frozenset(
            name
            for name, value in shared.free().items()
            if np.size(value) < np.size(columns.free()[name])
        )
        if not undecided or (width <= 32 and n >= ROWS_PER_SCALE * width):
            return attempt(columns)
        if width > ARD_COLUMNS and not is_dense(self.data.X):
            return attempt(shared)
        # One scale, either for raw columns that share a unit or for standardised ones.
        fit = max(attempt(shared), attempt(columns, undecided), key=Fit.score)
        if width > ARD_COLUMNS:
            return fit
        rows = [slice(min(n, self.largest_block(), 1000))]
        fit = self.climb(fit, rows, tolerance)
        kernel = fit.model.kernel
        spread = {
            name: kernel.free()[name] * np.ones_like(columns.free()[name]) for name in undecided
        }
        apart = replace(space, start=space.start._replace(kernel=kernel.with_values(spread)))
        position = np.append(apart.origin()[:-2], fit.position[-2:])
        return max(fit, self.climb(Fit(apart, position), rows, tolerance), key=Fit.score)

    def refine(self, fit: Fit) -> Fit:
        n, largest = len(self.data), self.largest_block()
        if n <= 1.5 * FIRST_ROWS:
            return self.free_mean(fit, [slice(n)], final_tolerance(n))
        if n <= min(RANDOM_ROWS, largest):
            blocks = [slice(n // 2 if n > 3.5 * FIRST_ROWS else n)]
            fit = self.scan(fit, blocks)
            if n > 3.5 * FIRST_ROWS:
                fit = self.settle(fit, blocks, 2.0)
            return self.settle(fit, [slice(n)], final_tolerance(n))
        blocks = self.blocks(fit, *SEARCH)
        fit = self.retry_shorter(self.settle(self.scan(fit, blocks), blocks, 1.0))
        # Blocks favour the scales that formed them, so they are formed again until those rest.
        for _ in range(4 if n > WHOLE_ROWS else 0):
            before, fit = fit, self.settle(fit, self.blocks(fit, *FOLLOW), 2.0)
            moved = fit.position - before.position
            if fit.point is None or moved @ fit.point.curvature @ moved / 2 < 0.01 * min(n, 16_000):
                break
        size, most = FINISH
        if n > 1.5 * size:
            blocks = self.blocks(fit, min(size, largest), most)
            fit = self.settle(fit, blocks, final_tolerance(min(n, size * most)))
        if self.request.whole or n <= min(WHOLE_ROWS, largest):
            return self.settle(fit, [slice(n)], final_tolerance(n))
        if n <= 2 * WHOLE_ROWS:
            return self.settle(
                fit, self.blocks(fit, min(WHOLE_ROWS, largest), most), final_tolerance(n)
            )
        return fit

    def settle(self, fit: Fit, blocks: list, tolerance: float) -> Fit:
        return self.free_mean(self.climb(fit, blocks, tolerance), blocks, tolerance)

    def scan(self, fit: Fit, blocks: list) -> Fit:
        """With few columns a start can miss fast variation, and take it for noise."""
        n, width = self.data.X.shape
        finest = 4 * (n if fit.point else min(n, 1.5 * FIRST_ROWS)) ** (-1 / width)
        reaches = [reach for reach in 4.0 ** -np.arange(1, 12) if reach > finest / 4]
        if finest > 0.2 or not fit.space.learn_kernel or self.stopped:
            return fit
        starts = [fit.space.shift(fit.space.origin(), reach, 1.0) for reach in reaches]
        objective = self.objective(fit, blocks)
        return Fit(fit.space, max([fit.position, *starts], key=objective.value))

    def retry_shorter(self, fit: Fit) -> Fit:
        """Real tables often have a second optimum, where the shortest scales are far shorter."""
        if not fit.space.learn_kernel or self.stopped:
            return fit
        other = Fit(fit.space, fit.space.shift(fit.position, 1 / 8, 1 / 4, contrast=2.0))
        for tolerance in (1.5, 1.0):
            blocks = self.blocks(other, *SEARCH)
            other = self.climb(other, blocks, tolerance)
        objective = self.objective(fit, blocks + self.blocks(fit, *SEARCH))  # fair to both
        return max(fit, other, key=lambda fit: objective.value(fit.position))

    def free_mean(self, fit: Fit, blocks: list, tolerance: float) -> Fit:
        """Let the prior mean move within the target's range, if the evidence insists."""
        space, point = fit.space, fit.point
        if point is None or self.request.mean is not None or not space.learn_kernel:
            return fit
        if any(space.mean_range):
            return fit
        # Every block sees the same offset of the function from its prior mean: count it once.
        if (
            point.gradient[MEAN] ** 2 / 2
            < MEAN_EVIDENCE * len(blocks) * point.curvature[MEAN, MEAN]
        ):
            return fit
        low, high = (
            np.array([self.data.y.min(), self.data.y.max()]) - space.start.mean
        ) / space.unit
        return self.climb(
            Fit(replace(space, mean_range=(low, high)), fit.position), blocks, tolerance
        )

    def climb(self, fit: Fit, blocks: list, tolerance: float) -> Fit:
        if self.stopped:
            return fit
        objective = self.objective(fit, blocks)
        rows = sum(len(block) for block, _ in objective.blocks)

        def report(value: float) -> bool:
            detail = f"{rows:,} rows, log evidence {value / rows:.4f} a row"
            self.stopped = self.report("learning the kernel", detail)
            return self.stopped

        found = maximise(objective, fit.position, fit.space.bounds(), tolerance, report)
        return Fit(fit.space, *found)

    def objective(self, fit: Fit, blocks: list) -> Objective:
        chosen = [(self.data[rows], self.counts[rows]) for rows in blocks]
        return Objective(fit.space, chosen, self.resources)

    def blocks(self, fit: Fit, size: int, most: int) -> list:
        kernel = fit.model.kernel
        blocks: list = local_blocks(kernel.coordinates(self.data.X), size, most, self.rng)
        # A slow or periodic part shows only in rows that lie far apart.
        return blocks if isinstance(kernel, Radial) else [*blocks, slice(size)]

    def largest_block(self) -> int:
        """Half of the budget holds one block for each thread."""
        return int((self.resources.memory / (16 * self.resources.threads)) ** 0.5)

    def given_scales(self) -> list[str]:
        return [
            name
            for name, value in self.request.kernel.free().items()
            if value is not None and name.endswith(("lengthscale", "variance"))
        ]
