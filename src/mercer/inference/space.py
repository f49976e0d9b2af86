"""A kernel's free parameters as coordinates for the optimiser, with a weak prior on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mercer.arrays import Array
from mercer.kernels import Kernel
from mercer.linalg.trust_region import Point

RANGE = np.log(1e8)  # how far a parameter may move
ARD_COLUMNS = 512  # wider data gets a scale per column only with ard=True


@dataclass(frozen=True)
class KernelSpace:
    """Logarithms of the parameters relative to `start`, so a search is the same in any units.

    The prior is Gaussian, with `spread` about the start, and `column_spread` for one column's
    scale about those of the others. `extra` coordinates of the model's own follow the kernel's.
    """

    start: Kernel
    tied: frozenset[str] = frozenset()  # parameters whose columns all move by one factor
    extra: int = 0
    spread: float = 6.0
    column_spread: float = 1.5
    variance_rise: float = 1e4  # with the least noise, all the range that float64 resolves
    extra_spread: float = 6.0

    @cached_property
    def places(self) -> dict[str, Array]:
        """Each free parameter's coordinate, or those of its columns."""
        places, used = {}, 0
        for name, value in self.start.free().items():
            places[name] = used + np.arange(np.size(value)) * (name not in self.tied)
            used = places[name][-1] + 1
        return places

    @cached_property
    def firsts(self) -> Array:
        """For each of the kernel's coordinates, the first entry of its gradient that it moves."""
        places = np.concatenate([np.empty(0, dtype=int), *self.places.values()])
        return np.flatnonzero(np.diff(places, prepend=-1))

    @cached_property
    def precision(self) -> Array:
        precision = np.eye(len(self.origin())) / self.spread**2
        precision[len(self.firsts) :] *= (self.spread / self.extra_spread) ** 2
        for name, places in self.places.items():
            if name not in self.tied:
                average = np.full((len(places), len(places)), 1 / len(places))
                apart = (np.eye(len(places)) - average) / self.column_spread**2
                together = average / (len(places) * self.spread**2)
                precision[np.ix_(places, places)] = apart + together
        return precision

    def origin(self) -> Array:
        return np.zeros(len(self.firsts) + self.extra)

    def bounds(self) -> tuple[Array, Array]:
        upper = self.origin() + RANGE
        for name, places in self.places.items():
            if name.endswith("variance"):
                upper[places] = np.log(self.variance_rise)
        return self.origin() - RANGE, upper

    def at(self, position: Array) -> Kernel:
        factors = np.exp(position)
        values = {
            name: start * factors[places] if np.ndim(start) else start * float(factors[places[0]])
            for (name, start), places in zip(
                self.start.free().items(), self.places.values(), strict=True
            )
        }
        return self.start.with_values(values)

    def stretch(self, position: Array, factor: float, contrast: float = 1) -> Array:
        """Multiply the length scales, and the differences between columns' scales."""
        position = position.copy()
        for name, places in self.places.items():
            if name.endswith("lengthscale"):
                middle = position[places].mean()
                position[places] = middle + np.log(factor) + contrast * (position[places] - middle)
        return position

    def gather(self, derivatives: Array) -> Array:
        """From derivatives by each entry of `free()` along the last axis, those by coordinate."""
        if len(self.firsts) == derivatives.shape[-1]:
            return derivatives
        return np.add.reduceat(derivatives, self.firsts, axis=-1)

    def untied(self, position: Array, like: Kernel) -> tuple[Self, Array]:
        """The same point, in a space with a coordinate for each value that `like` has."""
        start = self.start.with_values(shaped_like(self.start, like, list(self.places)))
        space = replace(self, start=start, tied=frozenset())
        moved = space.origin()
        for name, places in space.places.items():
            moved[places] = position[self.places[name]]
        return space, moved

    def penalty(self, position: Array) -> float:
        return float(position @ self.precision @ position / 2)

    def with_prior(self, position: Array, evidence: Point | None) -> Point | None:
        if evidence is None or not np.isfinite(evidence.value + evidence.curvature.sum()):
            return None
        return Point(
            evidence.value - self.penalty(position),
            evidence.gradient - self.precision @ position,
            evidence.curvature + self.precision,
        )


def shaped_like(kernel: Kernel, model: Kernel, names: list[str]) -> dict[str, Any]:
    """These parameters of `kernel`, each with as many values as it has in `model`."""
    values, shapes = kernel.get_params(), model.get_params()
    return {name: values[name] * np.ones_like(shapes[name]) for name in names}


def undecided_scales(shared: Kernel, columns: Kernel) -> list[str]:
    """The parameters that have one value in `shared`, and a value per column in `columns`."""
    apart = columns.free()
    return [name for name, value in shared.free().items() if np.size(value) < np.size(apart[name])]


def given_scales(kernel: Kernel) -> list[str]:
    """The free parameters that have a unit, and a starting value from the user."""
    return [
        name
        for name, value in kernel.free().items()
        if value is not None and name.endswith(("lengthscale", "variance"))
    ]
