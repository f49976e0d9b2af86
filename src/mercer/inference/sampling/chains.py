"""Run chains side by side until they agree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array
from mercer.engine.resources import Resources
from mercer.inference.progress import Report
from mercer.inference.sampling.diagnostics import diagnose

# Given how much it may tune itself, a chain takes a sweep: its state, and the quantities watched.
Chain = Callable[[float], tuple[Array, Array]]

SOUND_R_HAT, SOUND_SIZE = 1.05, 100
WARM_UP, FIRST_LOOK, BLOCK, KEPT = 30, 80, 10, 400


class Schedule(NamedTuple):
    chains: int
    most_sweeps: int  # of each
    seed: int
    resources: Resources
    report: Report


class Run(NamedTuple):
    states: Array  # (chains, draws, ...), evenly spaced after the warm-up
    r_hat: float  # the worst of the quantities watched
    effective_size: float
    sweeps: int

    @property
    def sound(self) -> bool:
        return self.r_hat <= SOUND_R_HAT and self.effective_size >= SOUND_SIZE


def run(start: Callable[[np.random.Generator], Chain], schedule: Schedule) -> Run:
    """Each look drops the first quarter of the sweeps, and at least those that tuned the moves."""
    chains = [start(rng) for rng in np.random.default_rng(schedule.seed).spawn(schedule.chains)]
    states: list[list[Array]] = [[] for _ in chains]
    watched: list[list[Array]] = [[] for _ in chains]
    done, spacing, most = 0, 1, schedule.most_sweeps
    warm_up, look = min(WARM_UP, most // 2), min(FIRST_LOOK, most)

    def advance(index: int) -> None:
        for sweep in range(done, min(done + BLOCK, look)):
            state, quantities = chains[index]((sweep < warm_up) * 2 / (sweep + 4) ** 0.5)
            watched[index].append(quantities)
            if sweep % spacing == 0:
                states[index].append(state)

    while True:
        schedule.resources.run(advance, range(len(chains)))
        done = min(done + BLOCK, look)
        stop = schedule.report("sampling", f"sweep {done}") and done >= 8
        if done < look and not stop:
            continue
        first = max(min(warm_up, done // 2), done // 4)
        r_hat, size = diagnose(np.array(watched)[:, first:])
        kept: Array = np.array(states)[:, first // spacing :]
        found = Run(kept, float(r_hat.max()), float(size.min()), done)
        if found.sound or stop or done == most:
            return found
        look = min(look + look // 3, most)
        if len(states[0]) * len(chains) > 2 * KEPT and len(states[0]) > 16:
            spacing, states[:] = 2 * spacing, [each[::2] for each in states]
