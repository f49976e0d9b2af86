"""Sweeps over factors, each of which finds its own mode against all the others' sites."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mercer.arrays import Array
from mercer.inference.propagation.beliefs import Joint, Local, Variables
from mercer.inference.propagation.sites import Site


class Factor(Protocol):
    @property
    def variables(self) -> Variables: ...

    def match(self, cavity: Site, start: Array) -> tuple[Array, Site]:
        """The minimum of the factor plus the cavity, and the factor's expansion there."""


class Sweep(NamedTuple):
    belief: Joint | Local
    mean: Array
    variance: Array
    # For each factor, how far its own mode lies from the mean, in standard deviations. At 0 the
    # mean is the mode of the whole.
    disagreements: Array


def sweeps(
    factors: Sequence[Factor],
    prior: Callable[[], Joint | Local],
    parallel: bool,
    damping: float = 1.0,
) -> Iterator[Sweep]:
    """Without end. Raises LinAlgError if the sites no longer add up to a Gaussian."""
    belief, sites, mean = prior(), dict[int, Site](), prior().moments()[0]
    modes = [_chosen(mean, factor.variables) for factor in factors]
    while True:
        for index, factor in enumerate(factors):
            cavity, old = belief.marginal(factor.variables), sites.get(index)
            start = modes[index] if old else cavity.mean
            cavity = cavity - old if old else cavity
            modes[index], site = factor.match(cavity, start)
            site = belief.message(cavity, site) * damping
            sites[index] = site = site + old * (1 - damping) if old and damping < 1 else site
            if not parallel:
                belief.add(factor.variables, site - old if old else site, watched=True)
        belief = prior()  # summed anew, so that rounding cannot pile up
        for index, factor in enumerate(factors):
            belief.add(factor.variables, sites[index], watched=False)
        last, (mean, variance) = mean, belief.moments()
        # Under damping the sites lag, so the mean must also have come to rest.
        moved = np.abs(mean - last) * (1 / damping - 1)
        apart = [
            np.max(
                np.maximum(
                    np.abs(mode - _chosen(mean, factor.variables)), _chosen(moved, factor.variables)
                )
                / _chosen(variance, factor.variables) ** 0.5
            )
            for mode, factor in zip(modes, factors, strict=True)
        ]
        yield Sweep(belief, mean, variance, np.array(apart))


def _chosen(values: Array, variables: Variables) -> Array:
    return values if variables is None else values[variables]
