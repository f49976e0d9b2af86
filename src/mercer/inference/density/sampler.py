"""Sample the functions together with the rejections that would have come with the data."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from mercer.arrays import Array, spans
from mercer.engine.resources import Resources
from mercer.inference.density.base import Mixture
from mercer.inference.density.learning import SINGLE, Mode, Problem
from mercer.inference.density.model import Accepted, Functions, chances, with_rejections
from mercer.inference.inducing.basis import Basis
from mercer.inference.sampling import chains
from mercer.inference.sampling.hamiltonian import Hamiltonian
from mercer.kernels import Kernel

KEPT, WATCHED_ROWS, NORMALISING_POWER = 200, 8, 13


class Draws(NamedTuple):
    """The posterior: kept states, and the mean acceptance Z under each."""

    kernel: Kernel
    Z: Array
    coefficients: Array  # (classes, states, len(Z))
    level: float  # of each class
    base: Mixture
    masses: Array  # (states,)

    def functions(self, X: Array, states: slice = slice(None)) -> Array:
        """(classes, states, rows)."""
        K = Basis(self.kernel, self.Z, self.Z[:0]).values(X)
        return self.coefficients[:, states] @ K.T + self.level

    def batches(self, X: Array) -> list[Array]:
        return [X[rows] for rows in spans(len(X), 2**16 // self.coefficients[..., 0].size + 64)]

    def log_density(self, X: Array, resources: Resources) -> Array:
        def part(X: Array) -> Array:
            ratio = (1 / self.masses) @ chances(self.functions(X)).sum(axis=0) / len(self.masses)
            return np.log(ratio + 1e-300) + self.base.log_density(X)

        return np.concatenate(list(resources.map(part, self.batches(X))))

    def probabilities(self, X: Array, resources: Resources) -> Array:
        parts = resources.map(lambda X: softmax(self.functions(X), 0).mean(axis=1), self.batches(X))
        return np.hstack(list(parts)).T

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows and their classes. Each row has a state of its own."""
        rows, labels = [], []
        for state, wanted in enumerate(
            rng.multinomial(count, np.full(len(self.masses), 1 / len(self.masses)))
        ):
            while wanted:
                X = self.base.draw(min(int(1.2 * wanted / self.masses[state]) + 8, 2**14), rng)
                p = chances(self.functions(X, slice(state, state + 1))[:, 0])
                label = np.sum(rng.random(len(X)) >= p.cumsum(axis=0), axis=0)
                accepted = np.flatnonzero(label < len(p))[:wanted]
                rows.append(X[accepted])
                labels.append(label[accepted])
                wanted -= len(accepted)
        order = rng.permutation(count)
        return np.concatenate(rows)[order], np.concatenate(labels)[order]


def rejections(
    functions: Functions, state: Array, base: Mixture, count: int, rng: np.random.Generator
) -> Array:
    """Gibbs's refresh: the kernel values of the first `count` draws that the generator rejects."""
    parts, found = [], 0
    while found < count:
        K = functions.values(base.draw(int(1.25 * (count - found)) + 16, rng), SINGLE)
        passing = expit(state[-1]) * chances(functions.at(state, K)).sum(axis=0)
        parts.append(K[np.flatnonzero(rng.random(len(K)) >= passing)[: count - found]])
        found += len(parts[-1])
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


class Chain:
    def __init__(self, problem: Problem, mode: Mode, rng: np.random.Generator) -> None:
        self.problem, self.data, self.rng = problem, mode.data, rng
        self.state = mode.state + rng.normal(size=len(mode.state)) @ mode.root
        self.hamiltonian = Hamiltonian(mode.root, 1.6 if len(problem.allowed) == 1 else 2.4)

    def __call__(self, tuning: float) -> tuple[Array, Array]:
        data, base, count = self.data, self.problem.base, self.problem.rejections
        K = rejections(data.functions, self.state, base, count, self.rng)
        self.state = self.hamiltonian.move(
            partial(with_rejections, data, K), self.state, self.rng, tuning
        )
        return self.state, _watched(data, self.state)


def _watched(data: Accepted, state: Array) -> Array:
    """The log density's mean, its value at a few rows, and each class's share of the rows."""
    g = data.functions.at(state, data.K)
    density = np.log(expit(state[-1]) * chances(g).sum(axis=0) + 1e-300)
    some = density[:: len(density) // WATCHED_ROWS + 1]
    return np.concatenate([[density.mean()], some, softmax(g, axis=0).mean(axis=1)[1:]])


def sample(problem: Problem, mode: Mode, schedule: chains.Schedule) -> tuple[Draws, chains.Run]:
    run = chains.run(partial(Chain, problem, mode), schedule)
    (kernel, Z, W), classes, level = mode.data.functions
    states = run.states.reshape(-1, run.states.shape[-1])
    states = states[np.linspace(0, len(states) - 1, min(KEPT, len(states))).astype(int), :-1]
    coefficients = (states.reshape(len(states), classes, -1) @ W).swapaxes(0, 1).copy()
    draws = Draws(kernel, Z, coefficients, level - np.log(classes), problem.base, np.empty(0))
    even = problem.base.even(NORMALISING_POWER, problem.seed + 1)
    totals = schedule.resources.map(
        lambda X: chances(draws.functions(X)).sum(axis=(0, 2)), draws.batches(even)
    )
    return draws._replace(masses=np.sum(list(totals), axis=0) / len(even)), run
