"""Laplace's approximation, and the iterative solver of the softmax model's mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.datasets import make_classification
from sklearn.gaussian_process import GaussianProcessClassifier, kernels

from mercer import GPClassifier
from mercer.engine.partition import overlapping_cells
from mercer.engine.resources import SERIAL
from mercer.inference.classification import held_out, iterative, pairs
from mercer.inference.classification.labelled import Labelled
from mercer.inference.space import KernelSpace
from mercer.kernels import RBF, Matern
from mercer.likelihoods.links import LINKS


def test_laplace_equals_scikit_learn(waves):
    data = waves(80, noise=0.5)
    X, y = data.X, data.y > 0
    theirs = GaussianProcessClassifier(9 * kernels.RBF(0.8), optimizer=None).fit(X, y)
    ours = GPClassifier(RBF(0.8, 9.0), optimize=False, method="laplace").fit(X, y)
    assert ours.log_evidence_ == pytest.approx(theirs.log_marginal_likelihood_value_, abs=1e-5)
    assert_allclose(
        ours.predict_latent(data.X_test), theirs.latent_mean_and_variance(data.X_test), atol=1e-4
    )
    assert_allclose(ours.predict_proba(data.X_test), theirs.predict_proba(data.X_test), atol=1e-3)
    learned = GPClassifier(RBF(ard=False), mean=0, method="laplace").fit(X, y)
    best = GaussianProcessClassifier(9 * kernels.RBF(0.8)).fit(X, y).log_marginal_likelihood_value_
    assert learned.log_evidence_ == pytest.approx(best, abs=0.3)


@pytest.mark.parametrize("link", LINKS)
def test_laplace_is_near_the_sampled_evidence(link, waves):
    data = waves(25, noise=0.5)
    model = GPClassifier(RBF(1.0, 1.0), optimize=False, method="laplace", link=link)
    found = model.fit(data.X, data.y > 0).compare_evidence()
    assert found.fitted == pytest.approx(found.sampled, abs=0.15)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("width", "tied"), [(3, False), (3, True), (40, False), (40, True)])
def test_the_gradient_of_a_blocks_evidence(link, width, tied, rng, monkeypatch):
    monkeypatch.setattr(pairs, "MODE_TOL", 1e-8)
    X = rng.normal(size=(40, width))
    data = Labelled(X, (X[:, 0] + rng.normal(size=40) > 0) * 1, rng.uniform(0.5, 2, 40), 2)
    kernel = Matern(rng.uniform(1, 2, width) * width**0.5, 5.0)
    space, blocks = (
        KernelSpace(kernel, frozenset(["lengthscale"] * tied)),
        [pairs.Block(data, 0.3, 2.0)],
    )
    step = 1e-4 * rng.normal(size=len(space.origin()))
    here, up, down = (
        pairs.evidence(blocks, space, x, LINKS[link], SERIAL) for x in (0 * step, step, -step)
    )
    assert here.gradient @ step == pytest.approx((up.value - down.value) / 2, rel=1e-4)
    assert np.linalg.eigvalsh(here.curvature)[0] > -1e-9


@pytest.mark.parametrize("classes", [2, 4])
def test_the_iterative_mode_against_a_general_optimiser(classes, rng):
    X, y = make_classification(120, 5, n_informative=3, n_classes=classes, random_state=0)
    kernel, weight, latents = (
        Matern(2.0, 20.0),
        rng.uniform(0.5, 3, 120),
        1 if classes == 2 else classes,
    )
    root, Y = np.linalg.cholesky(kernel(X)), np.eye(classes)[y]

    def loss(u):
        u = u.reshape(120, latents)
        f = np.hstack([np.zeros((120, classes - latents)), root @ u])
        gradient = u - root.T @ (weight[:, None] * (Y - softmax(f, axis=1)))[:, -latents:]
        return np.vdot(u, u) / 2 - weight @ np.vecdot(Y, log_softmax(f, axis=1)), gradient.ravel()

    u = minimize(loss, np.zeros(120 * latents), jac=True, method="L-BFGS-B", tol=1e-13).x
    model = GPClassifier(kernel, optimize=False, method="iterative", tol=1e-6).fit(X, y, weight)
    mean, variance = model.predict_latent(X)
    assert_allclose(mean.reshape(120, -1), root @ u.reshape(120, -1), atol=0.02)
    if classes == 2:
        exact = GPClassifier(kernel, optimize=False, method="laplace").fit(X, y, weight)
        ratio = variance / exact.predict_latent(X)[1]
        assert 0.99 < ratio.min() <= ratio.max() < 1.2
        assert model.log_evidence_ == pytest.approx(exact.log_evidence_, abs=0.1)


def test_a_kernel_matrix_beyond_the_budget_gives_the_same_model(waves):
    data = waves(3500, noise=0.6)
    whole, parts = (
        GPClassifier(Matern(1.5, 15.0), optimize=False, memory=memory).fit(data.X, data.y > 0)
        for memory in ("1GB", "16MB")
    )
    assert len(parts.posterior_.experts) == 1
    assert np.abs(whole.predict_proba(data.X_test) - parts.predict_proba(data.X_test)).mean() < 0.01


def test_cells_predict_nearly_as_one_model_does(waves, monkeypatch):
    data = waves(6000, noise=0.6)
    whole = GPClassifier().fit(data.X, data.y > 0)
    monkeypatch.setattr(iterative, "WHOLE_ROWS", 2000)
    monkeypatch.setattr(iterative, "CELL_ROWS", 1500)
    cells = GPClassifier().fit(data.X, data.y > 0)
    assert len(cells.posterior_.experts) > 3
    assert (
        np.abs(whole.predict_proba(data.X_test) - cells.predict_proba(data.X_test)).mean() < 0.015
    )
    assert cells.log_evidence_ == pytest.approx(whole.log_evidence_, rel=0.1)


def test_every_row_lies_in_the_cell_of_its_nearest_centre(rng):
    points = rng.normal(size=(500, 3)) + 1e6
    cells = overlapping_cells(points, points[:6])
    nearest = np.linalg.norm(points[:, None] - points[:6], axis=2).argmin(axis=1)
    assert all(row in cells[cell] for row, cell in enumerate(nearest))
    assert sum(map(len, cells)) == pytest.approx(650, abs=10)


@pytest.mark.parametrize("true", [0.5, 3.0])
def test_the_temperature_is_recovered(true, rng):
    f = 3 * rng.normal(size=(5000, 4))
    label = (f / true + rng.gumbel(size=f.shape)).argmax(axis=1)
    assert held_out.temperature(f, Labelled(f, label, np.ones(5000), 4)) == pytest.approx(
        true, rel=0.06
    )
