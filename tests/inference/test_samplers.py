"""Data and state are drawn from the model itself; a valid move leaves their distribution alone."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.signal import lfilter
from scipy.special import expit, logit

from mercer.engine.resources import SERIAL
from mercer.inference.density import model, sampler
from mercer.inference.density.base import Mixture
from mercer.inference.inducing.basis import Basis
from mercer.inference.latent import moves
from mercer.inference.latent.evidence import Outputs, Process
from mercer.inference.progress import silent
from mercer.inference.sampling import chains
from mercer.inference.sampling.diagnostics import diagnose
from mercer.inference.sampling.hamiltonian import Hamiltonian
from mercer.kernels import RBF

KERNEL = RBF(1.0, 1.5).resolve()
BASE = Mixture(np.ones(1), np.zeros((1, 1)), np.ones((1, 1, 1)))


def shifts(changes):
    """Each mean change, in standard errors."""
    return np.abs(np.mean(changes, axis=0)) / np.std(changes, axis=0) * len(changes) ** 0.5


def generated(functions, rng, draws=12):
    """A state, and the data and rejections that the generator gives under it."""
    while True:  # the sieve's prior is 1 / sieve; below this range nothing is accepted
        state = np.append(rng.normal(size=functions.size - 1), logit(np.exp(-8 * rng.random())))
        K = functions.values(BASE.draw(draws, rng))
        p = expit(state[-1]) * model.chances(functions.at(state, K))
        label = np.sum(rng.random(draws) >= p.cumsum(axis=0), axis=0)
        if 2 < np.sum(taken := label < len(p)) < draws:
            allowed = (np.arange(len(p))[:, None] == label) | (np.arange(draws) % 2 == 0)
            return state, model.Accepted(functions, K[taken], allowed[:, taken]), K[~taken]


def density_changes(classes, rng, extra=0):
    functions = model.Functions(Basis.of(KERNEL, np.array([[-1.0], [0.0], [1.0]])), classes, 0.0)
    move, changes = Hamiltonian(np.eye(functions.size), 0.9, 0.5), []

    def measures(state, data, K):
        g = functions.at(state, data.K)
        return [np.log(expit(state[-1])), g.mean(), np.mean(g**2), functions.at(state, K).mean()]

    for _ in range(700):
        state, data, K = generated(functions, rng)
        before, count = measures(state, data, K), len(K)
        for _ in range(2):
            K = sampler.rejections(functions, state, BASE, count + extra, rng)
            state = move.move(partial(model.with_rejections, data, K), state, rng, 0)
        changes.append(np.subtract(measures(state, data, K), before))
    return changes


@pytest.mark.parametrize("classes", [1, 2])
def test_the_density_samplers_moves_are_invariant(classes, rng):
    assert shifts(density_changes(classes, rng)).max() < 4


def test_that_test_sees_two_rejections_too_many(rng):
    assert shifts(density_changes(1, rng, extra=2)).max() > 4


@pytest.mark.parametrize("classes", [1, 3])
def test_the_density_targets_gradients(classes, rng):
    functions = model.Functions(Basis.of(KERNEL, rng.normal(size=(3, 1))), classes, -1.0)
    state, data, K = generated(functions, rng)
    for target in (partial(model.with_rejections, data, K), partial(model.averaged, data, K, 30)):
        slopes = approx_fprime(state, lambda state, target=target: target(state)[0])
        assert_allclose(target(state)[1], slopes, atol=1e-4)


def drawn_latents(rng, gaps):
    X = rng.normal(size=(5, 2))
    Y = np.linalg.cholesky(KERNEL(X) + 0.1 * np.eye(5)) @ rng.normal(size=(5, 4))
    Y[0, :gaps] = Y[2, :gaps] = np.nan
    return Process(KERNEL, 0.1, X, None), Outputs.of(Y)


@pytest.mark.parametrize(("move", "gaps"), [("each", 0), ("each", 2), ("all", 2)])
def test_the_latents_moves_are_invariant(move, gaps, rng):
    chain, changes = moves.Chain(*drawn_latents(rng, gaps), rng), []
    chain.hamiltonian = Hamiltonian(np.eye(10), 0.5, 0.2)
    for _ in range(500):
        chain.process, chain.outputs = drawn_latents(rng, gaps)
        X = chain.process.X
        moved = chain.move_all(X, 0) if move == "all" else chain.move_each(chain.move_each(X))
        measures = [(chain.log_density(Z.ravel())[0], np.sum(Z**2)) for Z in (X, moved)]
        changes.append(np.subtract(*measures))
    assert shifts(changes).max() < 4


@pytest.mark.parametrize("margin", [-1e-8, 1e-8])
def test_a_local_moves_ratio_is_the_change_in_the_evidence(margin, rng):
    (process, outputs), offered = drawn_latents(rng, 0), rng.normal(size=(5, 2))
    X, chain = process.X, moves.Chain(process, outputs, rng)
    # Each row is judged after those before it have moved, or have stayed.
    rows = np.tri(6, 5, -1) if margin < 0 else np.eye(6, 5, -1)
    states = [np.where(moved[:, None], offered, X) for moved in rows]
    values = np.array([chain.log_density(Z.ravel())[0] + np.sum(Z**2) / 2 for Z in states])
    gains = np.diff(values) if margin < 0 else values[1:] - values[0]
    P, cross = np.linalg.inv(KERNEL(X) + 0.1 * np.eye(5)), KERNEL(offered, X)
    taken = moves.offer_each(P, cross, KERNEL(offered), outputs.Y, 4.0, 0.1, gains + margin)
    assert taken.tolist() == [margin < 0] * 5


def test_the_diagnostics_of_autoregressions(rng):
    draws = lfilter([1], [1, -0.8], rng.normal(size=(4, 5000, 3)), axis=1)
    draws[0, :, 1] += 2
    draws[0, :, 2] *= 4
    r_hat, size = diagnose(draws)
    assert r_hat[0] < 1.01 < 1.1 < r_hat[1:].min()
    assert_allclose(size[0], 20_000 * (1 - 0.8) / (1 + 0.8), rtol=0.15)


@pytest.mark.parametrize(("memory", "sound"), [(0.0, True), (0.9, True), (1.0, False)])
def test_chains_run_until_they_are_sound_or_to_the_cap(memory, sound):
    def start(rng):
        state = np.zeros(1)

        def sweep(tuning):
            state[:] = memory * state + rng.normal()
            return state.copy(), state.copy()

        return sweep

    run = chains.run(start, chains.Schedule(4, 3000, 0, SERIAL, silent))
    assert run.sound == sound == (run.sweeps < 3000)
    assert (run.sweeps == chains.FIRST_LOOK) == (memory == 0)
    assert run.states[..., 0].size < 3 * chains.KEPT
