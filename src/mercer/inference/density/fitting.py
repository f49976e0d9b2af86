"""The settings under which the one sampler estimates a density, or classes from a few labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mercer.arrays import Array
from mercer.engine.resources import Resources
from mercer.inference.density import base, learning, sampler
from mercer.inference.density.learning import Problem
from mercer.inference.margin.graph import Graph
from mercer.inference.sampling.chains import Run, Schedule
from mercer.kernels import Kernel
from mercer.kernels.summary import Summary
from mercer.linalg.conjugate_gradients import conjugate_gradients

Fit = tuple[sampler.Draws, Run]


def density(
    given: Kernel, X: Array, names: Any, optimize: bool, features: int, schedule: Schedule
) -> Fit:
    """The base is close to the data already, and the function refines it."""
    proposals, count = base.blend(X, schedule.seed), max(6 * len(X), 600)
    problem = Problem(
        X, np.ones((1, len(X)), bool), (), proposals, -1.0, count, features, schedule.seed
    )
    return _fit(problem, _resolved(given, X, names, 0.5, 1.0), optimize * 1.5, schedule)


def classes(
    given: Kernel,
    X: Array,
    names: Any,
    label: Array,
    optimize: bool,
    features: int,
    schedule: Schedule,
) -> Fit:
    """The base is one Gaussian, so that it falls to the classes' functions to raise the islands.

    The density alone would choose a short and strong kernel, under which a class can change within
    an island. So the prior on the kernel's numbers is tight.
    """
    kernel, own = (
        _resolved(given, X, names, 0.8, 10.0),
        np.arange(label.max() + 1)[:, None] == label,
    )
    guesses = tuple(
        _spread(kernel, X, own, neighbours, schedule.resources)
        for neighbours in ((5, 25) if label.min() < 0 else ())
    )
    count = max(12 * len(X), 600)
    problem = Problem(
        X, own | (label < 0), guesses, base.gaussian(X), -4.0, count, features, schedule.seed
    )
    return _fit(problem, kernel, optimize * 0.25, schedule)


def _resolved(given: Kernel, X: Array, names: Any, reach: float, variance: float) -> Kernel:
    return given.resolve(replace(Summary.of(X, X[:, 0], variance), reach=reach), names)


def _fit(problem: Problem, kernel: Kernel, spread: float, schedule: Schedule) -> Fit:
    features, classes = problem.features, len(problem.allowed)
    needed = 8 * problem.rejections * features * (classes + 3 * schedule.resources.threads)
    needed += 64 * (classes * features) ** 2
    schedule.resources.require(needed, "this sampler", "lower n_inducing")
    if spread:
        mode = learning.learn(problem, kernel, spread, schedule.report)
    else:
        mode = problem.mode(kernel)
    return sampler.sample(problem, mode, schedule)


def _spread(kernel: Kernel, X: Array, own: Array, neighbours: int, resources: Resources) -> Array:
    """The labels, spread along the graph of neighbours. A row out of reach may have any class."""
    L = Graph(1.0, neighbours, None, False).laplacian(kernel, X, resources)
    system = L + sparse.eye_array(len(X)) / (4 * len(X) / own.sum()) ** 0.5 / 2
    sources, goal = own.T / own.sum(axis=1), np.full(len(own), 1e-9 / len(X))
    scores = conjugate_gradients(system.dot, np.copy, sources, goal).x.T
    return np.where(own.any(axis=0), own, scores == scores.max(axis=0))
