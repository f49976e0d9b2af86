"""The moves by which learning searches: climbs on blocks of rows, and jumps between optima."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.partition import local_blocks
from mercer.engine.resources import Resources
from mercer.inference.observations import Observations
from mercer.inference.progress import Report
from mercer.inference.regression.objective import MEAN, Model, Objective, Space
from mercer.kernels import Radial
from mercer.linalg.trust_region import Point, maximise

FIRST_ROWS = 200
SEARCH = (256, 16)  # rows in a block, and the most blocks
MEAN_EVIDENCE = 5.0  # nats by which another prior mean must beat the training mean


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
        posterior, prior = self._precisions(self.point)
        return (
            self.point.value - (np.linalg.slogdet(posterior)[1] - np.linalg.slogdet(prior)[1]) / 2
        )

    def freedom(self) -> float:
        """How many parameters the rows settle, and not the prior (MacKay, 1992)."""
        if self.point is None:
            return 0.0
        posterior, prior = self._precisions(self.point)
        return max(len(prior) - float(np.linalg.solve(posterior, prior).trace()), 0.0)

    def _precisions(self, point: Point) -> tuple[Array, Array]:
        return point.curvature[:MEAN, :MEAN], self.space.kernels.precision[:MEAN, :MEAN]


def final_tolerance(rows: int) -> float:
    """The gain in nats not worth another step: too small to show in predictions."""
    return float(np.interp(rows, [100, 500, 1000, 100_000], [0.1, 0.5, 0.5, 50]))


@dataclass
class Search:
    data: Observations
    counts: Array
    given_mean: bool
    resources: Resources
    report: Report
    rng: np.random.Generator
    stopped: bool = False

    def settle(self, fit: Fit, blocks: list, tolerance: float) -> Fit:
        return self.free_mean(self.climb(fit, blocks, tolerance), blocks, tolerance)

    def scan(self, fit: Fit, blocks: list, rows: int) -> Fit:
        """With few columns a start can miss fast variation, and take it for noise.

        Tries scales down to the spacing of this many rows.
        """
        finest = 4 * rows ** (-1 / self.data.X.shape[1])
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
        if point is None or self.given_mean or not space.learn_kernel:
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
