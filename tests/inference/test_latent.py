import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from mercer.engine.resources import SERIAL
from mercer.inference.latent import dynamics, gplvm, ppca
from mercer.inference.latent.ascent import Numbers
from mercer.inference.latent.decoder import Decoder
from mercer.inference.latent.evidence import Outputs, Process, evidence
from mercer.kernels import RBF, Linear, Matern

KERNELS = [RBF(0.8, 1.3).resolve(), (Matern([0.7, 1.1]) + Linear(0.4)).resolve()]


def problem(rng, kernel, inducing=0, gaps=False):
    X, Y = rng.normal(size=(14, 2)), rng.normal(size=(14, 3))
    Y[rng.random(Y.shape) < 0.25 * gaps] = np.nan
    return Process(kernel, 0.2, X, rng.normal(size=(inducing, 2)) if inducing else None), Y


def value(process, Y, **options):
    return evidence(process, Outputs.of(Y, **options), SERIAL).value


def assert_gradient(objective, position, atol):
    steps = 1e-5 * np.eye(len(position))
    slopes = [(objective(position + h)[0] - objective(position - h)[0]) / 2e-5 for h in steps]
    assert_allclose(objective(position)[1], slopes, atol=atol, rtol=1e-6)


@pytest.mark.parametrize("gaps", [False, True])
def test_the_evidence_is_each_columns_density_and_bounds_the_sparse(gaps, rng):
    process, Y = problem(rng, KERNELS[1], gaps=gaps)
    C, seen = KERNELS[1](process.X) + 0.2 * np.eye(14), ~np.isnan(Y.T)
    densities = [
        multivariate_normal.logpdf(y[rows], cov=C[np.ix_(rows, rows)])
        for y, rows in zip(Y.T, seen, strict=True)
    ]
    assert_allclose(exact := value(process, Y), sum(densities))
    few, every = (value(process._replace(Z=process.X[:count]), Y) for count in (6, 14))
    assert few < every < exact
    assert gaps or abs(every - exact) < 1e-3


def test_wide_columns_are_compressed_without_loss(rng):
    process, Y = problem(rng, KERNELS[0])[0], rng.normal(size=(14, 40))
    assert_allclose(value(process, Y, compress=True), value(process, Y))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("inducing", [0, 5])
@pytest.mark.parametrize("kernel", KERNELS, ids=["rbf", "sum"])
def test_gradients_match_differences(kernel, inducing, gaps, rng):
    process, Y = problem(rng, kernel, inducing, gaps)
    frames = dynamics.Frames(Outputs.of(Y), np.arange(14) % 7 > 0)
    moving = process._replace(X=process.X[frames.after - 1])
    for posterior in (
        gplvm.Posterior(Numbers(process, 3, 0.01), frames.outputs, SERIAL),
        dynamics.Posterior(
            dynamics.System(process, moving, -process.X, np.ones(3)), frames, SERIAL
        ),
    ):
        position = posterior.origin() + 0.1 * rng.normal(size=len(posterior.origin()))
        assert_gradient(posterior, position, 0.02 if gaps and inducing else 1e-6)


@pytest.mark.parametrize("inducing", [0, 5])
def test_a_rows_misfit_has_the_fits_own_gradient(inducing, rng):
    process, Y = problem(rng, KERNELS[1], inducing)
    found = evidence(process, Outputs.of(Y), SERIAL)
    decoder = Decoder.of(process, found)
    assert_allclose(decoder.misfit(process.X, Y)[1], -found.inputs, atol=1e-7)
    Y[0, 1] = np.nan
    for objective in (lambda x: decoder.misfit(x, Y[:1]), decoder.vagueness):
        assert_gradient(lambda x, f=objective: [each[0] for each in f(x[None])], np.ones(2), 1e-6)


def test_the_dual_is_where_the_linear_gplvm_has_no_gradient(rng):
    Y = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 6)) + 0.3 * rng.normal(size=(20, 6))
    model = ppca.fit(Y := Y - Y.mean(axis=0), 2, dual=True)[0]
    process = Process(Linear(1.0).resolve(), model.noise, model.scores(Y) * model.stretch, None)
    found = evidence(process, Outputs.of(Y), SERIAL)
    assert_allclose(np.append(found.inputs, found.numbers), 0, atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_ppca_is_a_maximum_of_the_likelihood_of_the_cells_seen(gaps, rng):
    Y = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 5)) + 0.5 * rng.normal(size=(40, 5))
    Y = np.where(rng.random(Y.shape) < gaps, np.nan, Y - Y.mean(axis=0))
    model = ppca.fit(Y, 2, tol=1e-14)[0]

    def likelihood(position):
        W, mean = position[:10].reshape(2, 5), position[10:15]
        C, seen = W.T @ W + position[15] * np.eye(5), ~np.isnan(Y)
        pairs = zip(Y - mean, seen, strict=True)
        return sum(multivariate_normal.logpdf(y[s], cov=C[np.ix_(s, s)]) for y, s in pairs), 0

    position = np.r_[model.W.ravel(), model.offset, model.noise]
    assert_allclose(model.log_density(Y).sum(), likelihood(position)[0])
    assert_gradient(likelihood, position, 1e-3)
