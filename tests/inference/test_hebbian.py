import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from mercer import KernelPCA
from mercer.engine.resources import SERIAL
from mercer.inference.spectral import hebbian
from mercer.inference.spectral.gram import Centred
from mercer.inference.spectral.hebbian_steps import DECAY
from mercer.kernels import RBF

X = load_digits().data[:300]
KERNEL = RBF(30.0, 1.0)


def centred(n):
    H = np.eye(n) - 1 / n
    return H @ KERNEL(X[:n]) @ H


def published(K, A, gains, order):
    """The paper's updates, a step at a time, with whole matrices."""
    B, rho, n = np.zeros_like(A), np.zeros(len(A)), len(K)
    values = np.linalg.norm(A @ K, axis=1) / np.linalg.norm(A, axis=1)
    for t, p in enumerate(order):
        y, u, e = A @ K[p], B @ K[p], np.eye(n)[p]
        Gamma = np.outer(y, e) - np.tril(np.outer(y, y)) @ A
        decay = 1 if gains.schedule == "constant" else gains.tau * n / (t + gains.tau * n)
        rates = (
            gains.eta0
            * decay
            * {"et": np.linalg.norm(values) / values, "et*": 1 / values}.get(
                gains.schedule.replace("smd", "et"), np.ones(len(A))
            )
        )
        if gains.meta:
            rho += gains.mu * np.vecdot(Gamma @ K, B)
            rates = rates * np.exp(rho)
            change = (
                np.outer(u, e)
                - np.tril(np.outer(y, y)) @ B
                - np.tril(np.outer(u, y) + np.outer(y, u)) @ A
            )
            B = DECAY * B + rates[:, None] * (Gamma + DECAY * change)
        A = A + rates[:, None] * Gamma
    return A, B, rho


@pytest.mark.parametrize("schedule", hebbian.SCHEDULES)
@pytest.mark.parametrize("block", [1, 7, 60])
def test_blocks_take_the_published_steps(schedule, block, rng):
    K, A, order = centred(60), rng.normal(size=(4, 60)) / 15, rng.permutation(60)
    K /= K.diagonal().mean()
    gains = hebbian.Gains(schedule, 0.05, 0.7, 0.3)
    start = hebbian.State(A, A @ K, np.zeros((4 * gains.meta, 60)), np.zeros(4))
    found = hebbian.advance(
        Centred(KERNEL, X[:60], SERIAL, single=False), start, gains, order, block
    )
    A, B, rho = published(K, A, gains, order)
    assert_allclose(found.A, A, atol=1e-12)
    assert_allclose(found.Z, A @ K, atol=1e-12)
    assert_allclose(found.B, B[: len(found.B)], atol=1e-12)
    assert_allclose(found.rho, rho, atol=1e-12)
    assert rho.any() == gains.meta


@pytest.mark.parametrize("schedule", hebbian.SCHEDULES)
def test_each_schedule_converges_with_tuned_gains(schedule):
    model = KernelPCA(5, kernel=KERNEL, solver="hebbian", schedule=schedule, tol=0, max_iter=30)
    model.set_params(track_error=True).fit(X)
    exact = np.linalg.eigvalsh(centred(300))[::-1]
    assert_allclose(model.errors_ / (1 + model.excess_errors_), np.linalg.norm(exact[5:]))
    assert len(model.errors_) == 30
    assert model.excess_errors_.min() > 0
    assert model.excess_errors_[-1] < (1 if schedule == "constant" else 0.01)
    assert_allclose(model.eigenvalues_, exact[:5], rtol=0.1 if schedule == "constant" else 0.01)
    assert_allclose(model.transform(X), model.eigenvectors_ * model.eigenvalues_**0.5, atol=1e-9)


def test_the_kernels_scale_changes_nothing():
    one, other = (
        KernelPCA(
            3, kernel=RBF(30.0, variance), solver="hebbian", schedule="smd", tol=0, max_iter=5
        ).fit_transform(X)
        for variance in (1.0, 2.0**20)
    )
    assert_allclose(other, 1024 * one, atol=1e-6)


def test_an_overflow_lowers_the_gain():
    model = KernelPCA(5, kernel=KERNEL, solver="hebbian", eta0=1e4).fit(X)
    assert model.eta0_ < 100
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(centred(300))[:-6:-1], rtol=0.01)


def test_too_few_passes_warn():
    with pytest.warns(ConvergenceWarning, match="short of tol"):
        KernelPCA(5, solver="hebbian", max_iter=2).fit(X)
