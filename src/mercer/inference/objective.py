"""What learning maximises: the evidence of some blocks of rows, and a weak prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import SERIAL, Resources
from mercer.inference.evidence import block_evidence
from mercer.inference.observations import Observations
from mercer.kernels import Kernel
from mercer.linalg.trust_region import Point

# Standard deviations of the prior, in logarithms: of a parameter about its start, and of one
# column's scale about those of the others.
PRIOR_SPREAD = 6.0
COLUMN_SPREAD = 1.5
RANGE = np.log(1e8)  # how far a parameter may move
NOISE_RANGE = np.log(1e7)
VARIANCE_RISE = np.log(1e4)  # with the least noise, that is all the range that float64 resolves
NOISE, MEAN = -2, -1  # the coordinates that follow the kernel's


class Model(NamedTuple):
    kernel: Kernel
    noise: float
    mean: float


@dataclass(frozen=True)
class Space:
    """Coordinates for the optimiser: logarithms of the parameters relative to `start`.

    The mean moves in multiples of `unit`. Nothing has a unit, so the search is the same in any.
    """

    start: Model
    unit: float
    learn_kernel: bool
    learn_noise: bool
    mean_range: tuple[float, float] = (0.0, 0.0)
    tied: frozenset[str] = frozenset()  # parameters whose columns all move by one factor

    @cached_property
    def places(self) -> dict[str, Array]:
        """Each free parameter's coordinate, or those of its columns."""
        places, used = {}, 0
        for name, value in self.start.kernel.free().items():
            places[name] = used + np.arange(np.size(value)) * (name not in self.tied)
            used = places[name][-1] + 1
        return places

    @cached_property
    def firsts(self) -> Array:
        """For each coordinate, the first entry of the evidence's gradient that it moves."""
        places = np.concatenate([np.empty(0, dtype=int), *self.places.values()])
        owners = np.append(places, places.max(initial=-1) + np.array([1, 2]))
        return np.flatnonzero(np.diff(owners, prepend=-1))

    @cached_property
    def precision(self) -> Array:
        precision = np.eye(len(self.firsts)) / PRIOR_SPREAD**2
        for name, places in self.places.items():
            if name not in self.tied:
                average = np.full((len(places), len(places)), 1 / len(places))
                apart = (np.eye(len(places)) - average) / COLUMN_SPREAD**2
                together = average / (len(places) * PRIOR_SPREAD**2)
                precision[np.ix_(places, places)] = apart + together
        return precision

    def origin(self) -> Array:
        return np.zeros(len(self.firsts))

    def bounds(self) -> tuple[Array, Array]:
        upper = self.origin() + RANGE * self.learn_kernel
        upper[NOISE] = NOISE_RANGE * self.learn_noise
        lower = -upper
        for name, places in self.places.items():
            if name.endswith("variance"):
                upper[places] = np.minimum(upper[places], VARIANCE_RISE)
        lower[MEAN], upper[MEAN] = self.mean_range
        return lower, upper

    def shift(
        self, position: Array, lengthscale: float, noise: float, contrast: float = 1
    ) -> Array:
        """Multiply the length scales, the noise, and the differences between columns' scales."""
        position = position.copy()
        position[NOISE] += np.log(noise)
        for name, places in self.places.items():
            if name.endswith("lengthscale"):
                middle = position[places].mean()
                position[places] = (
                    middle + np.log(lengthscale) + contrast * (position[places] - middle)
                )
        return np.clip(position, *self.bounds())

    def at(self, position: Array) -> Model:
        factors = np.exp(position)
        kernel, noise, mean = self.start
        values = {
            name: start * factors[places] if np.ndim(start) else start * float(factors[places[0]])
            for (name, start), places in zip(
                kernel.free().items(), self.places.values(), strict=True
            )
        }
        return Model(
            kernel.with_values(values),
            noise * float(factors[NOISE]),
            mean + self.unit * float(position[MEAN]),
        )


@dataclass(frozen=True)
class Objective:
    space: Space
    blocks: list[tuple[Observations, Array]]  # rows, and how many observations each stands for
    resources: Resources

    def value(self, position: Array) -> float:
        point = self.evidence(position, derivatives=False)
        return -np.inf if point is None else point.value - self.penalty(position)

    def __call__(self, position: Array) -> Point | None:
        point = self.evidence(position, derivatives=True)
        if point is None or not np.isfinite(point.value + point.curvature.sum()):
            return None
        precision = self.space.precision
        return Point(
            point.value - self.penalty(position),
            point.gradient - precision @ position,
            point.curvature + precision,
        )

    def penalty(self, position: Array) -> float:
        return float(position @ self.space.precision @ position / 2)

    def evidence(self, position: Array, derivatives: bool) -> Point | None:
        model, unit = self.space.at(position), self.space.unit
        groups = self.space.firsts[:NOISE] if derivatives else None
        inner = self.resources if len(self.blocks) == 1 else SERIAL
        results = self.resources.map(
            lambda block: block_evidence(*model, unit, *block, inner, groups), self.blocks
        )
        points = [point for point in results if point is not None]
        if len(points) < len(self.blocks):
            return None
        return Point._make(map(sum, zip(*points, strict=True)))
