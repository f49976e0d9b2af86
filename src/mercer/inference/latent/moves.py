"""Markov chains over the latents of an exact GPLVM, with its kernel and noise held."""

from functools import partial
from itertools import combinations

import numpy as np

from mercer.arrays import Array
from mercer.compiling import OPTIONS, loop
from mercer.engine.matrix import KernelMatrix
from mercer.engine.neighbours import Neighbours
from mercer.engine.resources import SERIAL
from mercer.inference.latent.decoder import NUDGE
from mercer.inference.latent.evidence import Outputs, Process, evidence, precision
from mercer.inference.propagation.sites import Site
from mercer.inference.sampling import chains
from mercer.inference.sampling.hamiltonian import Hamiltonian
from mercer.linalg import cholesky

WIDE_STEP, WIDE_SHARE, WATCHED_ROWS = 0.2, 0.25, 8


def sample(process: Process, outputs: Outputs, schedule: chains.Schedule) -> chains.Run:
    return chains.run(partial(Chain, process, outputs), schedule)


def information(process: Process, width: int) -> Array:
    """Fisher's, about all latents, with the prior's: (n q, n q)."""
    kernel, noise, X, _ = process
    P = precision(KernelMatrix(kernel, X).dense(), noise)[0]
    slopes = [
        (KernelMatrix(kernel, X + h, X).dense() - KernelMatrix(kernel, X - h, X).dense())
        / (2 * NUDGE)
        for h in NUDGE * np.eye(X.shape[1])
    ]
    solved, H = [each @ P for each in slopes], np.empty(X.shape * 2)
    for a, b in np.ndindex(len(slopes), len(slopes)):
        H[:, a, :, b] = solved[a] * solved[b].T + P * (solved[a] @ slopes[b].T)
    return width * H.reshape(X.size, X.size) + np.eye(X.size)


class Chain:
    """A sweep proposes a local move for each row, and then a global one for all.

    The chain drifts from where its moves were shaped, so they are shaped again, ever more rarely.
    """

    def __init__(self, process: Process, outputs: Outputs, rng: np.random.Generator) -> None:
        self.process, self.outputs, self.rng, self.sweeps = process, outputs, rng, 0
        rows = np.arange(0, len(process.X), len(process.X) // WATCHED_ROWS + 1)
        self.pairs = Neighbours(process.X).query(process.X[rows], 2)
        self.hamiltonian = Hamiltonian(np.empty(0), step=0.1)
        self.shape_moves()

    def __call__(self, tuning: float) -> tuple[Array, Array]:
        """It watches the log density and neighbours' distances: far groups may lie anywhere."""
        self.sweeps += 1
        X = self.move_all(self.move_each(self.process.X), max(tuning, 2 / (self.sweeps + 4) ** 0.7))
        self.process = self.process._replace(X=X)
        if int(self.sweeps**0.5) ** 2 == self.sweeps:
            self.shape_moves()
        distances = np.linalg.norm(X[self.pairs[:, 0]] - X[self.pairs[:, 1]], axis=1)
        return X, np.append(self.log_density(X.ravel())[0], distances)

    def shape_moves(self) -> None:
        X, H = self.process.X, information(self.process, self.outputs.width)
        n, q = X.shape
        own = H.reshape(n, q, n, q)[np.arange(n), :, np.arange(n)]
        self.steps = 2.4 / q**0.5 * Site(own, X).whitener
        # Rotating all latents changes nothing, and would turn them away from this curvature.
        for a, b in combinations(range(q), 2):
            turn = np.zeros((n, q))
            turn[:, a], turn[:, b] = X[:, b], -X[:, a]
            H += 1e6 * np.outer(turn, turn) / (np.vdot(turn, turn) + 1e-300)
        self.hamiltonian.root = Site(H, X.ravel()).whitener

    def log_density(self, position: Array) -> tuple[float, Array]:
        X = position.reshape(self.process.X.shape)
        found = evidence(self.process._replace(X=X), self.outputs, SERIAL)
        return found.value - position @ position / 2, found.inputs.ravel() - position

    def move_all(self, X: Array, tuning: float) -> Array:
        return self.hamiltonian.move(self.log_density, X.ravel(), self.rng, tuning).reshape(X.shape)

    def move_each(self, X: Array) -> Array:
        """Most steps suit a row's own spread. Some are wide, and may reach another fold."""
        (kernel, noise, _, _), rng, Y = self.process, self.rng, self.outputs.Y.copy()
        P, normal = precision(KernelMatrix(kernel, X).dense(), noise)[0], rng.normal(size=X.shape)
        for column, rows, L in self.outputs.gaps(P):  # drawn afresh, given the rest
            root = cholesky.invert_factor(L)
            Y[rows, column] = (rng.normal(size=len(rows)) - root @ (P[rows] @ Y[:, column])) @ root
        wide = rng.random((len(X), 1)) < WIDE_SHARE
        offered = X + np.where(wide, WIDE_STEP * normal, np.vecmat(normal, self.steps))
        needed = np.log(rng.random(len(X))) + (np.vecdot(offered, offered) - np.vecdot(X, X)) / 2
        cross, among = (
            KernelMatrix(kernel, offered, X).dense(),
            KernelMatrix(kernel, offered).dense(),
        )
        taken = offer_each(P, cross, among, Y, float(self.outputs.width), noise, needed)
        return np.where(taken[:, None], offered, X)


@loop(OPTIONS)
def offer_each(
    P: Array, cross: Array, among: Array, Y: Array, width: float, noise: float, needed: Array
) -> Array:
    """Move each row in turn if the evidence gains what is `needed`, and keep P the precision.

    `cross` holds the offers' kernel values with the rows, and `among` those with each other.
    """
    taken = np.zeros(len(P), np.bool_)
    for i in range(len(P)):
        p, k = P[i].copy(), cross[i]
        k[i] = 0
        b = P @ k - p * (p @ k / p[i])
        b[i] = -1
        variance, old, new = among[i, i] + noise - k @ b, p @ Y, b @ Y
        if variance <= 0:
            continue
        gain = old @ old / p[i] - new @ new / variance - width * np.log(variance * p[i])
        if gain / 2 > needed[i]:
            taken[i] = True
            for row in range(len(P)):
                leaving, coming = p[row] / p[i], b[row] / variance
                for column in range(len(P)):
                    P[row, column] += coming * b[column] - leaving * p[column]
                cross[row, i] = among[row, i]
    return taken
