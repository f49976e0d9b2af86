"""What the GPLVM and the dynamical model share in learning: coordinates, and rounds of L-BFGS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import Resources
from mercer.inference.inducing.basis import pivots
from mercer.inference.latent.evidence import Evidence, Process
from mercer.inference.progress import Report
from mercer.inference.space import KernelSpace
from mercer.kernels import Kernel, Radial
from mercer.kernels.summary import Summary

State = TypeVar("State")

EXACT_ROWS = 250


class Effort(NamedTuple):
    inducing: int  # how many, where the model is sparse
    exact: bool  # whether it is to end as the exact model
    tol: float  # a round must gain this much for each cell of the table
    most_steps: int
    seed: int
    resources: Resources
    report: Report

    def inducing_inputs(self, kernel: Kernel, X: Array, share: float) -> Array | None:
        """A share of the inducing inputs; more than all of them means the final model."""
        if self.exact and (share > 1 or len(X) <= EXACT_ROWS):
            return None
        count = max(int(min(share, 1) * self.inducing), min(self.inducing, 20))
        return pivots(kernel, X, count, self.seed, self.resources)


def usual_inducing(rows: int, dimensions: int, most: int) -> int:
    return min(int(1.6 * max(dimensions, 2) * max(rows, 1000) ** 0.5), most)


def latent_kernel(given: Kernel, X: Array, lengthscale: float, learned: bool) -> Kernel:
    """Fill in a kernel on latents. Unless length scales are `learned`, the latents stretch."""
    kernel = given.resolve(Summary.of(X, X[:, 0], 1.0))
    for leaf, own in zip(kernel.leaves().values(), given.leaves().values(), strict=True):
        if isinstance(own, Radial) and own.lengthscale is None:
            leaf.set_params(
                lengthscale=np.full(X.shape[1], lengthscale) if own.ard else lengthscale
            )
        if "lengthscale" in leaf.learned and not learned:
            leaf.fixed = tuple({*leaf.fixed, "lengthscale"})
    return kernel


@dataclass(frozen=True)
class Numbers:
    """Coordinates of a process's kernel parameters, and of its noise above a floor."""

    start: Process
    width: int
    floor: float

    @cached_property
    def kernels(self) -> KernelSpace:
        return KernelSpace(self.start.kernel, extra=1, spread=1.0, extra_spread=2.0)

    @cached_property
    def excess(self) -> float:
        return max(self.start.noise - self.floor, self.floor / 10)

    def scales(self) -> Array:
        """A guess at each one's inverse curvature."""
        (_, _, X, Z), kernels = self.start, self.kernels
        freedom = min(len(X), 100) if Z is None else len(Z)
        curvature = kernels.origin() + self.width * freedom / 6
        for name, places in kernels.places.items():
            curvature[places] *= 1 if name.endswith("variance") else 30
        curvature[-1] = self.width * len(X) / 2 * (self.excess / (self.floor + self.excess)) ** 2
        return 1 / (curvature + 1)

    def at(self, position: Array, X: Array, Z: Array | None) -> Process:
        noise = self.floor + self.excess * float(np.exp(position[-1]))
        return Process(self.kernels.at(position), noise, X, Z)

    def pulled(self, position: Array, noise: float, found: Evidence) -> tuple[float, Array]:
        """The evidence and its gradient, less a penalty on straying far in one round."""
        by_noise = found.numbers[-1] * (1 - self.floor / noise)
        gradient = np.append(self.kernels.gather(found.numbers[:-1]), by_noise)
        return (
            found.value - self.kernels.penalty(position),
            gradient - self.kernels.precision @ position,
        )


def rounds(
    state: State,
    improve: Callable[[State, float, int], tuple[State, float]],
    steps: int,
    rows: int,
    effort: Effort,
) -> tuple[State, int, float]:
    """The state, the steps taken and the last gain.

    `improve` takes a share of the inducing inputs and a number of steps, and gives the value for
    each cell. The first rounds are rough, and an exact model is sparse until that has settled.
    """
    shares, taken, last, gain = [0.4, 0.4, 0.7, 1.0], 0, -np.inf, np.inf
    stopped = False
    while taken < effort.most_steps:
        share = shares.pop(0) if len(shares) > 1 else shares[0]
        count = min(steps, effort.most_steps - taken)
        if taken + count == effort.most_steps or stopped:
            share = 1.0 + effort.exact
        state, value = improve(state, share, 0 if stopped else count)
        if stopped:
            return state, taken, 0.0
        taken, last, gain = taken + count, value, value - last
        stopped = effort.report("learning", f"step {taken}, {value:.4f} for each cell")
        if share >= 1 and gain < effort.tol:
            if share > 1 or not effort.exact or rows <= EXACT_ROWS:
                break
            shares = [2.0]
    return state, taken, gain
