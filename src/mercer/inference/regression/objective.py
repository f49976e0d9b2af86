"""What learning maximises: the evidence of some blocks of rows, and a weak prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.observations import Observations
from mercer.inference.regression.evidence import block_evidence
from mercer.inference.space import KernelSpace
from mercer.kernels import Kernel
from mercer.linalg.trust_region import Point

NOISE_RANGE = np.log(1e7)
NOISE, MEAN = -2, -1  # the coordinates that follow the kernel's


class Model(NamedTuple):
    kernel: Kernel
    noise: float
    mean: float


@dataclass(frozen=True)
class Space:
    """The kernel's coordinates, the log noise relative to `start`, and the mean in `unit`s."""

    start: Model
    unit: float
    learn_kernel: bool
    learn_noise: bool
    mean_range: tuple[float, float] = (0.0, 0.0)
    tied: frozenset[str] = frozenset()  # parameters whose columns all move by one factor

    @cached_property
    def kernels(self) -> KernelSpace:
        return KernelSpace(self.start.kernel, self.tied, extra=2)

    def origin(self) -> Array:
        return self.kernels.origin()

    def bounds(self) -> tuple[Array, Array]:
        lower, upper = (bound * self.learn_kernel for bound in self.kernels.bounds())
        upper[NOISE] = NOISE_RANGE * self.learn_noise
        lower[NOISE] = -upper[NOISE]
        lower[MEAN], upper[MEAN] = self.mean_range
        return lower, upper

    def shift(
        self, position: Array, lengthscale: float, noise: float, contrast: float = 1
    ) -> Array:
        """Multiply the length scales, the noise, and the differences between columns' scales."""
        position = self.kernels.stretch(position, lengthscale, contrast)
        position[NOISE] += np.log(noise)
        return np.clip(position, *self.bounds())

    def at(self, position: Array) -> Model:
        return Model(
            self.kernels.at(position),
            self.start.noise * float(np.exp(position[NOISE])),
            self.start.mean + self.unit * float(position[MEAN]),
        )


@dataclass(frozen=True)
class Objective:
    space: Space
    blocks: list[tuple[Observations, Array]]  # rows, and how many observations each stands for
    resources: Resources

    def value(self, position: Array) -> float:
        point = self.evidence(position, derivatives=False)
        return -np.inf if point is None else point.value - self.space.kernels.penalty(position)

    def __call__(self, position: Array) -> Point | None:
        return self.space.kernels.with_prior(position, self.evidence(position, derivatives=True))

    def evidence(self, position: Array, derivatives: bool) -> Point | None:
        model, unit = self.space.at(position), self.space.unit
        kernels = self.space.kernels if derivatives else None
        inner = self.resources if len(self.blocks) == 1 else SERIAL
        results = self.resources.map(
            lambda block: block_evidence(*model, unit, *block, inner, kernels), self.blocks
        )
        points = [point for point in results if point is not None]
        if len(points) < len(self.blocks):
            return None
        return Point._make(map(sum, zip(*points, strict=True)))
