import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import expit, log_softmax, softmax
from scipy.stats import norm

from mercer.likelihoods.links import LINKS
from mercer.likelihoods.softmax import average, bound, tilted_bound

MEAN = np.array([[1.0, 0, -1]])
V = np.array([[[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 3]]])
CASES = st.integers(2, 12), st.floats(-3, 4), st.integers(0, 100)


def gaussians(classes, log_variance, seed, rows=5):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(rows, classes, classes)) * (10**log_variance / classes) ** 0.5
    return rng.normal(size=(rows, classes)) * (1 + 10 ** (log_variance / 2)), root @ root.mT, root


def test_reference_values():
    found = bound(MEAN, V)
    assert found.h[0, 0] == pytest.approx(-0.782797, abs=1e-6)
    assert_allclose(found.g[0], [0.560011, 0.258480, 0.181509], atol=1e-6)
    assert_allclose(found.W[0].diagonal(), [0.180466, 0.152074, 0.102448], atol=1e-6)
    assert bound(MEAN, np.array([[2.0, 1, 3]])).h[0, 0] == pytest.approx(-0.849178, abs=1e-6)
    assert tilted_bound(MEAN, V, np.eye(1, 3))[0, 0] == pytest.approx(-1.294377, abs=1e-6)
    assert tilted_bound(MEAN, V, np.zeros((1, 3)))[0, 0] == pytest.approx(-1.368981, abs=1e-6)
    b = found.g
    for _ in range(200):
        b = (b + softmax(MEAN + V[0].diagonal() / 2 - b @ V[0], axis=1)) / 2
    assert tilted_bound(MEAN, V, b)[0, 0] == pytest.approx(-0.876689, abs=1e-6)


def test_one_latent_is_the_difference_of_two():
    one = bound(np.array([[1.0]]), np.array([[4.0]]))
    assert (one.h[0, 1], one.g[0, 1]) == pytest.approx((-0.646707, 0.650071), abs=1e-6)
    two = bound(np.array([[-0.5, 0.5]]), 2 * np.eye(2)[None])
    assert_allclose(two.h, one.h)
    assert two.W[0, 1, 1] == pytest.approx(one.W[0, 0], abs=1e-6)


@given(*CASES)
def test_identities_at_the_optimum(classes, log_variance, seed):
    m, V, _ = gaussians(classes, log_variance, seed)
    h, g, W, _ = bound(m, V)
    A = g[:, :, None] * (np.eye(classes) - g[:, None])
    assert_allclose(W.sum(axis=2), 0, atol=1e-9)
    assert_allclose(W + W @ V @ W, A, atol=1e-6)
    assert_allclose(bound(m + 7, V + 3).h, h, atol=1e-7)


@given(*CASES)
def test_the_bounds_are_in_order(classes, log_variance, seed):
    m, V, root = gaussians(classes, log_variance, seed)
    normals = np.random.default_rng(seed).normal(size=(classes, 4000))
    draws = log_softmax(m[:, :, None] + root @ np.hstack([normals, -normals]), axis=1)
    found = bound(m, V)
    assert np.all(found.h <= draws.mean(axis=2) + 0.06 * draws.std(axis=2))
    assert np.all(found.h <= log_softmax(m, axis=1) + 1e-9)
    assert np.all(tilted_bound(m, V, found.g) <= found.h + 1e-9)
    v = np.einsum("icc->ic", V)
    assert np.all(bound(m, v).h <= bound(m, v[:, :, None] * np.eye(classes)).h + 1e-9)


@pytest.mark.parametrize("full", [False, True])
def test_derivatives(full, rng):
    m, V, _ = gaussians(4, 1, 0)
    V = V if full else np.einsum("icc->ic", V)
    by_mean, by_variance = 1e-5 * rng.normal(size=m.shape), 1e-5 * rng.normal(size=V.shape)
    by_variance = by_variance + by_variance.mT if full else by_variance
    found = bound(m, V)
    change = bound(m + by_mean, V + by_variance).h - bound(m - by_mean, V - by_variance).h
    shared = np.vecdot(found.g, by_mean) + (found.W * by_variance).reshape(5, -1).sum(axis=1) / 2
    assert_allclose(change / 2, by_mean - shared[:, None], atol=1e-9)


def test_the_average_matches_plain_sampling(rng):
    m, V, root = gaussians(4, 0.7, 1)
    sampled = softmax(m[:, :, None] + root @ rng.normal(size=(4, 200_000)), axis=1).mean(axis=2)
    assert_allclose(average(m, V), sampled, atol=0.012)
    v = np.einsum("icc->ic", V)
    assert_allclose(average(m, v), average(m, v[:, :, None] * np.eye(4)))


@pytest.mark.parametrize(("name", "sigmoid"), [("logit", expit), ("probit", norm.cdf)])
def test_links(name, sigmoid):
    link, z = LINKS[name], np.linspace(-30, 8, 20)
    first, second, third = link.derivatives(z)
    up, down = link.derivatives(z + 1e-4), link.derivatives(z - 1e-4)
    slope = (link.log_density(z + 1e-4) - link.log_density(z - 1e-4)) / 2e-4
    assert_allclose(
        [first, second, third],
        [slope, (down[0] - up[0]) / 2e-4, (down[1] - up[1]) / 2e-4],
        atol=1e-6,
    )
    assert sigmoid(link.inverse(np.array(0.2))) == pytest.approx(0.2)
    for mean, std in [(0.3, 0.01), (-2, 1.4), (4, 1.6), (-20, 30)]:
        exact = quad(
            lambda u, mean=mean, std=std: sigmoid(mean + std * u) * norm.pdf(u),
            -9,
            9,
            points=[0.66],
        )[0]
        assert link.average(np.array([mean], float), np.array([std**2]))[0] == pytest.approx(
            exact, abs=1e-7
        )


def test_small_probabilities_are_not_lost(rng):
    m, v = np.array([[60.0, 0, -5]]), np.array([[120.0, 150, 100]])
    sampled = softmax(m + v**0.5 * rng.normal(size=(2_000_000, 3)), axis=1).mean(axis=0)
    assert sampled[1:].max() < 3e-4
    assert_allclose(average(m, v)[0], sampled, rtol=0.5)
