"""Learn the kernel, the tasks' covariance and their noise, on targets of about unit variance.

B = W W' + diag(own). Each task's numbers are a shared value and a deviation from it, whose prior
lets tasks with few rows borrow from the others.
"""

from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from mercer.arrays import Array
from mercer.engine.partition import local_blocks
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.progress import Report
from mercer.inference.sources import add
from mercer.inference.space import RANGE, KernelSpace
from mercer.inference.tasks.evidence import Block, TaskModel, evidence
from mercer.kernels import Kernel
from mercer.linalg import lbfgs

STRUCTURES = ("learned", "independent", "pooled", "combined")
WHOLE_ROWS, BLOCK_ROWS, MOST_BLOCKS = 1500, 400, 40
MOST_STEPS, LEAST_RISE = 200, 0.3  # nats for 2,000 observations
SHARED_SPREAD = 3.0
# Of the deviations in log noise, log own variance and W: for tasks of one kind, and for others.
SPREADS = {True: (0.3, 0.5, 0.2), False: (2.0, 2.0, 1.0)}


@dataclass(frozen=True)
class Space:
    """A position holds the kernel's coordinates, and three parts: noise, own variance and W."""

    kernel: Kernel
    noise: Array
    own: Array
    W: Array
    given: Array | float  # a part of B that is kept
    learns: tuple[bool, ...]  # the kernel; then for each part, the shared value and the deviations
    alike: bool

    @cached_property
    def kernels(self) -> KernelSpace:
        return KernelSpace(self.kernel, spread=SHARED_SPREAD)

    @cached_property
    def sizes(self) -> list[int]:
        return [len(self.kernels.origin()), 1, len(self.noise), 1, len(self.own), 1, self.W.size]

    @cached_property
    def precision(self) -> Array:
        """Of the prior, beside that of the kernel's own."""
        spreads = np.array([[SHARED_SPREAD] * 3, SPREADS[self.alike]]).T.ravel()
        return np.repeat([0, *spreads**-2], self.sizes)

    def parts(self, position: Array) -> tuple[Array, Array, Array, Array]:
        kernel, a, noise, b, own, c, W = np.split(position, np.cumsum(self.sizes)[:-1])
        W = np.exp(c) * (self.W + W.reshape(self.W.shape))
        return kernel, self.noise * np.exp(a + noise), self.own * np.exp(b + own), W

    def at(self, position: Array) -> TaskModel:
        kernel, noise, own, W = self.parts(position)
        return TaskModel(self.kernels.at(kernel), self.given + W @ W.T + np.diag(own), noise)

    def objective(
        self, blocks: list[Block], resources: Resources, position: Array
    ) -> tuple[float, Array]:
        inner, (kernel, noise, own, W) = SERIAL if blocks[1:] else resources, self.parts(position)
        if np.abs(position).max() > RANGE or (self.learns[1] and noise.min() < 1e-8):
            return -np.inf, position
        each = resources.map(partial(evidence, self.at(position), resources=inner), blocks)
        value, by_kernel, by_B, by_noise = reduce(add, each)
        by_own, by_W, size = by_B.diagonal() * own, 2 * by_B @ W, np.exp(position[-1 - W.size])
        by_kernel = by_kernel - self.kernels.precision @ kernel
        gradient = np.r_[
            by_kernel,
            by_noise.sum(),
            by_noise,
            by_own.sum(),
            by_own,
            np.vdot(by_W, W),
            size * by_W.ravel(),
        ]
        value -= self.kernels.penalty(kernel) + self.precision @ position**2 / 2
        return value, (gradient - self.precision * position) * np.repeat(self.learns, self.sizes)


def learn(space: Space, rows: Block, resources: Resources, report: Report, seed: int) -> TaskModel:
    position, rng = np.zeros(sum(space.sizes)), np.random.default_rng(seed)
    if not np.repeat(space.learns, space.sizes).any():
        return space.at(position)
    most = min(WHOLE_ROWS, int((resources.memory / 64) ** 0.5))
    whole = len(rows.data) <= (most // 2 if rows.task is None else most)
    stopped = False

    def tell(observed: float, step: lbfgs.Step) -> bool:
        nonlocal stopped
        detail = f"log evidence {step.value / observed:.4f} a row"
        return (stopped := report("learning the kernel", detail))

    for _ in range(1 if whole else 2):  # blocks favour the scales that formed them
        size = min(BLOCK_ROWS, most // resources.threads)
        blocks = [rows] if whole else _blocks(space.at(position), rows, size, rng)
        counts = np.sum([_counts(block, len(space.noise)) for block in blocks], axis=0)
        position = lbfgs.climb(
            partial(space.objective, blocks, resources),
            position,
            partial(np.multiply, 1 / (space.precision + _curvature(space, counts))),
            MOST_STEPS,
            least_gain=1e-3,
            least_rise=LEAST_RISE * max(1, counts.sum() / 2000),
            report=partial(tell, counts.sum()),
        ).position
        if stopped:
            break
    return space.at(position)


def freedom(space: Space, rows: Block) -> float:
    """About how many parameters the rows settle, and not the prior."""
    curvature = _curvature(space, _counts(rows, tasks := len(space.noise)))
    settled = curvature / (curvature + space.precision) @ np.repeat(space.learns, space.sizes)
    return min(float(settled), space.sizes[0] + tasks + tasks * (tasks + 1) / 2)  # all there are


def _counts(block: Block, tasks: int) -> Array:
    if block.task is None:
        return np.full(tasks, block.data.distinct.sum())
    return np.bincount(block.task, block.data.distinct, tasks)


def _curvature(space: Space, counts: Array) -> Array:
    """A guess at the evidence's, from each task's number of observations."""
    total, kernel = counts.sum(), np.full(space.sizes[0], counts.sum() ** 0.5)
    each = np.repeat(counts**0.5 * 3, space.W.shape[1])
    return (
        1 + np.r_[kernel, total / 3, counts / 3, total**0.5, counts**0.5 / 2, 3 * total**0.5, each]
    )


def _blocks(model: TaskModel, rows: Block, size: int, rng: np.random.Generator) -> list[Block]:
    """Of nearby inputs; or of whole tasks, where those are small."""
    data, task = rows
    if task is not None and np.median(np.bincount(task)) < size / 4:
        order = np.argsort(rng.permutation(len(model.B))[task], kind="stable")
        parts = np.array_split(order, -(-len(order) // size))[:MOST_BLOCKS]
    else:
        most = MOST_BLOCKS if task is not None else max(4, MOST_BLOCKS // (2 * len(model.B)))
        parts = local_blocks(model.kernel.coordinates(data.X), size, most, rng)
    return [Block(data[part], None if task is None else task[part]) for part in parts]
