"""The kernel Hebbian algorithm and its gains (Guenter, Schraudolph and Vishwanathan, 2007).

During a block of steps the rows of A and B stay in the span of the old ones and of the block's
unit vectors. So the steps run exactly on a problem of that size, and matrix products do the rest.
The mixing of the old rows is put off for several blocks, while it can be inverted safely.
K' is divided by its mean diagonal, which frees the gains of the kernel's scale.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from mercer.arrays import Array, spans
from mercer.inference.spectral.components import Pairs, Settings, best_pairs
from mercer.inference.spectral.gram import Gram
from mercer.linalg import cholesky

SCHEDULES = ("constant", "t", "et", "et*", "smd", "smd*")
BLOCK_STEPS, TUNING_STEPS = 192, 2000
LADDER = [digit * 10.0**power for power in range(2, -12, -1) for digit in (5, 2, 1)]
BACKING = {"constant": 4, "t": 1, "et": 1, "et*": 0}  # rungs below the first gain that is stable
CALM = 1.0  # how far meta-descent may move a log gain in the first pass
LARGEST = 1e30  # a norm beyond this has overflowed


class Gains(NamedTuple):
    schedule: str = "et*"
    eta0: float | None = None  # None is tuned
    tau: float = 1.0  # in passes
    mu: float | None = None

    @property
    def meta(self) -> bool:
        return self.schedule.startswith("smd")

    def at(self, passes: Array, values: Array) -> Array:
        """(steps, r), after these numbers of passes, with these estimates of the eigenvalues."""
        decay = (
            np.ones_like(passes) if self.schedule == "constant" else self.tau / (passes + self.tau)
        )
        if self.schedule in ("constant", "t"):
            values = np.ones_like(values)
        elif not self.schedule.endswith("*"):
            values = values / np.linalg.norm(values)
        return np.outer(decay, (self.eta0 or 0.0) / values)


@dataclass(frozen=True)
class State:
    A: Array
    Z: Array
    B: Array  # no rows without meta-descent
    rho: Array
    passes: int = 0


class Run(NamedTuple):
    pairs: Pairs
    gains: Gains  # as tuned, and as lowered after any overflow
    errors: list[float]  # after each pass, if they were measured


def advance(
    gram: Gram, state: State, gains: Gains, order: Array, block: int = BLOCK_STEPS
) -> State | None:
    """Steps on these rows, from the start of a pass. None if they overflow."""
    from mercer.inference.spectral.hebbian_steps import steps

    unit, panels, r = gram.trace() / gram.size, gram.matrix.panels(), len(state.A)
    both, Z, rho = np.vstack([state.A, state.B]), state.Z.copy(), state.rho.copy()
    # An eigenvalue that is nearly 0 would get a gain without limit.
    values = np.linalg.norm(Z, axis=1) / np.linalg.norm(state.A, axis=1)
    values, old = np.maximum(values, 1e-6 * values.max()), len(both)

    overlaps, T = Z @ both.T, np.eye(old)  # the true rows are T times those in `both` and Z

    def products(panel: tuple[slice, Array]) -> Array:
        columns, R = panel
        with np.errstate(all="ignore"):
            return both[r:, columns].astype(R.dtype) @ R.T / unit

    def add(panel: tuple[slice, Array]) -> None:
        columns, R = panel
        with np.errstate(all="ignore"):
            Z[:, columns] += (added[:r] / unit).astype(R.dtype) @ R

    def settle(columns: slice) -> None:
        with np.errstate(all="ignore"):
            both[:, columns], Z[:, columns] = T @ both[:, columns], T[:r, :r] @ Z[:, columns]

    parts = spans(len(order), block)
    # The threads are ahead with the next block's tiles while this one's steps run.
    stream = gram.resources.map(
        lambda job: gram.block(order[job[0]], job[1]), list(product(parts, panels))
    )
    for part in parts:
        rows, tiles = order[part], [(columns, next(stream)) for columns in panels]
        # The rows of W K' W' for A and for the block, where W is A, B and the block's unit rows
        G = np.zeros((r + len(rows), old + len(rows)))
        G[:r, old:] = T[:r, :r] @ Z[:, rows]
        for columns, R in tiles:
            inside = np.flatnonzero((columns.start <= rows) & (rows < columns.stop))
            G[r:, old + inside] = R[:, rows[inside] - columns.start] / unit
        if gains.meta:
            images = np.vstack([Z[:, rows], sum(gram.resources.map(products, tiles))])
            G[:r, :old], G[r:, :old] = overlaps, (T @ images).T
        small = np.eye(old, old + len(rows))
        rates = gains.at(state.passes + np.arange(part.start, part.stop) / gram.size, values)
        steps(small[:r], small[r:], G[:r], rho, G[r:], rates, gains.mu or 0.0)
        if not np.abs(small).max() < LARGEST:
            return None
        overlaps, T, added = G[:r] @ small.T, small[:, :old] @ T, small[:, old:]
        if part.stop < len(order) and (inverse := _safe_inverse(T, r)) is not None:
            added = inverse @ added
        else:
            gram.resources.run(settle, panels)
            T = np.eye(old)
        gram.resources.run(add, tiles)
        both[:, rows] += added
    gram.passes += 1
    return (
        State(both[:r], Z, both[r:], rho, state.passes + 1) if np.abs(Z).max() < LARGEST else None
    )


def _safe_inverse(T: Array, r: int) -> Array | None:
    """Of the lower triangle, unless putting it off would cost digits. B can spare more than A."""
    if not T.diagonal().all():
        return None
    sizes = np.maximum(np.abs(inverse := cholesky.invert_factor(T.copy())), np.abs(T))
    return inverse if sizes[:r].max() < 8 and sizes.max() < 1e5 else None


def _lower(value: float | None, rungs: int = 1) -> float:
    steps = [value or 0.0] + [rung for rung in LADDER if rung < (value or 0)]
    if len(steps) <= rungs:
        raise ValueError('the Hebbian steps overflow at every gain; use solver="krylov"')
    return steps[rungs]


def tune(gram: Gram, state: State, gains: Gains, order: Array) -> Gains:
    """Algorithm 2: go down the ladder until the steps do not overflow, and then a little more."""
    if gains.eta0 is None:
        plain = gains._replace(schedule=gains.schedule.replace("smd", "et"), eta0=LADDER[0])
        while advance(gram, replace(state, B=state.B[:0]), plain, order[:TUNING_STEPS]) is None:
            plain = plain._replace(eta0=_lower(plain.eta0))
        gains = gains._replace(eta0=_lower(plain.eta0, BACKING[plain.schedule]))
    if gains.meta and gains.mu is None:
        for mu in LADDER:
            # Too large a meta-gain need not overflow: it can also freeze the gains.
            after = advance(gram, state, gains := gains._replace(mu=mu), order[:TUNING_STEPS])
            if after is not None and np.abs(after.rho).max() < CALM * min(
                1, TUNING_STEPS / gram.size
            ):
                break
    return gains


def solve(
    gram: Gram,
    count: int,
    gains: Gains,
    settings: Settings,
    measure: Callable[[Array], float] | None = None,
) -> Run:
    """It has converged when a pass moves no eigenvalue by the square of the tolerance."""
    n, rng = gram.size, np.random.default_rng(settings.seed)
    A = rng.standard_normal((count, n)) / (count * n) ** 0.5
    Z, unit = gram.multiply(A), gram.trace() / n
    if unit * n <= gram.noise:  # all rows are the same
        return Run(Pairs(np.empty(0), A[:0], Z[:0]), gains, [])
    state = State(A, Z / unit, np.zeros((count * gains.meta, n)), np.zeros(count))
    gains = tune(gram, state, gains, rng.permutation(n))
    errors: list[float] = []
    earlier, pairs = state, _rotate(state, unit, gram.noise)
    while state.passes < settings.most_passes:
        if (new := advance(gram, state, gains, rng.permutation(n))) is None:
            # The last pass may have been on its way to overflow too.
            state, errors = earlier, errors[: earlier.passes]
            gains = gains._replace(eta0=_lower(gains.eta0), mu=gains.mu and _lower(gains.mu))
            continue
        earlier, state, before = state, new, pairs.values
        pairs = _rotate(state, unit, gram.noise)
        if len(before) == len(pairs.values):
            pairs = pairs._replace(reached=float(np.abs(pairs.values / before - 1).max() ** 0.5))
        if measure:
            errors.append(measure(state.Z * unit**0.5))
        stop = settings.report("solving", f"pass {state.passes}, residual {pairs.reached:.3g}")
        if stop or pairs.reached < settings.tol:
            break
    return Run(pairs, gains, errors)


def _rotate(state: State, unit: float, noise: float) -> Pairs:
    """The best components within the span of A, for the matrix in its own scale."""
    lengths = np.sqrt(np.vecdot(state.A, state.A))[:, None]
    A, Z = state.A / lengths, state.Z * (unit / lengths)
    values, vectors = np.linalg.eigh(Z @ A.T)
    kept = values > max(noise, 1e-10 * values[-1])
    S = (vectors[:, kept] / np.sqrt(values[kept])).T
    return best_pairs(S, A, Z, len(S))._replace(reached=np.inf)
