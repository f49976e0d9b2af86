"""One kernel PCA from rows: choose the solver and the precision."""

from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, Rows
from mercer.engine.resources import Resources
from mercer.inference.spectral import components, hebbian, landmarks
from mercer.inference.spectral.components import Components, Settings
from mercer.inference.spectral.gram import STORED_ROWS, Centred
from mercer.kernels import Kernel

SOLVERS = ("dense", "krylov", "hebbian")
DENSE_ROWS = 120
LANDMARK_ROWS, LANDMARK_COLUMNS = 25_000, 64  # from and up to which `auto` tries landmarks
MARGIN = 1000  # by which the least eigenvalue must exceed the rounding of float32


class Fit(NamedTuple):
    components: Components
    projections: Array
    solver: str
    passes: int
    reached: float = 0.0
    run: hebbian.Run | None = None
    least_error: float = 0.0  # of any components, if errors were tracked


def _krylov_memory(n: int, count: int) -> int:
    return 8 * n * 9 * min(n, max(2 * count, count + 32))


def choose_solver(solver: str, n: int, count: int, resources: Resources) -> str:
    needs = {
        "dense": 8 * n * (2 * n + 3 * count),
        "hebbian": 8 * n * (10 * count + hebbian.BLOCK_STEPS),
    }
    needs["krylov"] = _krylov_memory(n, count)
    if solver == "auto":
        small = n <= DENSE_ROWS or n <= 8 * count
        solver = "dense" if small and needs["dense"] <= resources.memory else "krylov"
    advice = (
        'use solver="krylov"' if needs["krylov"] <= resources.memory else "ask for fewer components"
    )
    resources.require(
        needs[solver], f'solver="{solver}" for {count} components of {n:,} rows', advice
    )
    return solver


def fit(
    kernel: Kernel,
    X: Rows,
    count: int,
    solver: str,
    gains: hebbian.Gains,
    track: bool,
    settings: Settings,
) -> Fit:
    n, resources = X.shape[0], settings.resources
    narrow = X.shape[1] <= LANDMARK_COLUMNS or n > 4 * LANDMARK_ROWS
    cramped = _krylov_memory(n, count) > resources.memory
    tried = solver == "auto" and (cramped or (n > LANDMARK_ROWS and narrow))
    if tried and (found := landmarks.solve(kernel, X, count, settings, cramped)):
        return Fit(*found[:2], "landmarks", 0, found[2])
    solver, run, least = choose_solver(solver, n, count, resources), None, 0.0
    single = n > (STORED_ROWS if solver == "hebbian" else DENSE_ROWS) and solver != "dense"
    gram = Centred(kernel, X, resources, single)
    if solver == "dense":
        settings.report("factorising", f"{n:,} rows")
        pairs = components.solve_dense(gram, count)
    elif solver == "hebbian":
        pairs = (
            run := hebbian.solve(gram, count, gains, settings, gram.error if track else None)
        ).pairs
    else:
        pairs = components.solve_krylov(gram, count, settings)
        if (
            gram.matrix.tiles.dtype != np.float64
            and np.sum(pairs.values > MARGIN * gram.noise) < count
        ):
            passes, gram = gram.passes, Centred(kernel, X, resources, single=False)
            gram.passes = passes
            pairs = components.solve_krylov(gram, count, settings)
    result, passes = components.record(gram, pairs, count), gram.passes
    if run is not None and track:
        exact = components.solve_krylov(gram, count, settings._replace(tol=1e-4, most_passes=100))
        least = max(gram.squared_norm - exact.values @ exact.values, 0) ** 0.5
    return Fit(result, result.projections.copy(), solver, passes, pairs.reached, run, least)
