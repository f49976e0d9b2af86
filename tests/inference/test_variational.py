"""The variational forms, against reference values, identities and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from mercer import GPClassifier
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import SERIAL
from mercer.inference.classification import checks, gains
from mercer.inference.classification.ascent import Ascent
from mercer.inference.classification.forms import FORMS, Full
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.sparse_forms import SPARSE_FORMS, Features
from mercer.inference.inducing.basis import Basis
from mercer.kernels import RBF, Linear, Matern

X4, Y4 = np.array([[-1.0], [0], [1], [2]]), np.array([0, 1, 2, 2])
IRIS = load_iris(return_X_y=True)
X, Y = IRIS[0][::6], IRIS[1][::6]
DATA = Labelled(X, Y, np.linspace(0.5, 2, len(Y)), 3)
MEAN = np.array([0.3, -0.1, -0.2])
BETWEEN = np.array([[1, -0.4, 0.1], [-0.4, 1.5, 0.6], [0.1, 0.6, 0.8]])


def fixed(kernel=None, **arguments):
    return GPClassifier(kernel or RBF(1.0, 4.0), optimize=False, tol=1e-9, **arguments)


def dense(kernel, form, data=DATA, mean=MEAN, *between):
    K = KernelMatrix(kernel, data.X).dense()
    ascent = Ascent(data, mean, 1e-12, SERIAL)
    return ascent.run(
        lambda sites: FORMS[form](K, sites, SERIAL, *between), K.diagonal(), form == "full"
    )


def sparse(kernel, Z, form, nystroem=False):
    basis = Basis.of(kernel, Z)
    features, ascent = Features.of(basis, X, nystroem), Ascent(DATA, MEAN, 1e-12, SERIAL)
    state = ascent.run(
        lambda sites: SPARSE_FORMS[form](features, sites, SERIAL),
        kernel.diagonal(X),
        form == "full",
    )
    return basis, features, state


def differences(value, kernel, step=1e-4):
    def moved(name, factor):
        return value(kernel.with_values({name: kernel.free()[name] * factor}))

    return [
        (moved(name, np.exp(step)) - moved(name, np.exp(-step))) / (2 * step)
        for name in kernel.free()
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"form": "full"}, -4.640268),
        ({"method": "variational"}, -4.640270),
        ({"form": "factorised"}, -4.991161),
        ({"inducing": [[-0.5], [1.5]], "form": "full"}, -5.265062),
        ({"inducing": [[-0.5], [1.5]]}, -5.606025),
    ],
)
def test_reference_bounds(arguments, expected):
    assert fixed(**arguments).fit(X4, Y4).log_evidence_ == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("form", "expected"), [("full", [-0.472058, -0.189071]), ("factorised", [-0.509737, -0.497298])]
)
def test_reference_gradients(form, expected):
    kernel = RBF(1.0, 4.0)
    state = dense(kernel, form, Labelled(X4, Y4, np.ones(4), 3), np.zeros(3))
    assert_allclose(
        KernelMatrix(kernel, X4).adjoint(state.form.adjoint(state.x, SERIAL)), expected, atol=1e-5
    )


def test_reference_prediction():
    model = fixed(form="full").fit(X4, Y4)
    mean, _ = model.predict_latent([[0.5]])
    assert_allclose(mean[0], [-0.931754, 0.415931, 0.515824], atol=1e-5)
    probabilities, lower = model.predict_proba([[0.5]]), np.exp(model.predict_bound([[0.5]]))
    assert_allclose(probabilities[0], [0.165, 0.404, 0.431], atol=0.004)
    assert np.all(lower < probabilities)
    assert_allclose(lower / lower.sum(), model.predict_proba([[0.5]], average=False))


def test_reference_checks_on_the_evidence():
    model = fixed(form="full").fit(X4, Y4)
    found = model.compare_evidence(200_000)
    assert found.sampled == pytest.approx(-4.560, abs=0.005)
    assert found.effective_samples > 50_000
    assert found.prior == pytest.approx(-8.203492, abs=1e-6)
    at_one = checks.isotropic_bound(
        model.posterior_, RBF(1.0, 4.0)(model.posterior_.data.X), np.eye(3), 1.0
    )
    assert at_one == pytest.approx(-9.325772, abs=1e-6)
    assert at_one < found.isotropic < found.fitted


@pytest.mark.parametrize("arguments", [{"form": "coupled"}, {"class_covariance": BETWEEN}])
def test_sampling_lies_just_above_the_bound(arguments):
    found = fixed(mean=MEAN, **arguments).fit(X, Y, DATA.weight).compare_evidence(20_000)
    assert found.prior < found.fitted < found.sampled < found.fitted + 0.8


@pytest.mark.parametrize(
    ("form", "tolerance"), [("full", 1e-4), ("coupled", 1e-2), ("factorised", 1e-4)]
)
def test_dense_adjoints(form, tolerance):
    kernel = Matern(1.5, 6.0)
    state = dense(kernel, form)
    gradient = KernelMatrix(kernel, X).adjoint(state.form.adjoint(state.x, SERIAL))
    assert_allclose(gradient, differences(lambda k: dense(k, form).value, kernel), atol=tolerance)


def test_adjoints_with_a_class_covariance(rng):
    kernel, change = Matern(1.5, 6.0), 1e-4 * (BETWEEN + np.diag([1, -2, 0.5]))

    def value(kernel, between=BETWEEN):
        return dense(kernel, "full", DATA, MEAN, between).value

    state = dense(kernel, "full", DATA, MEAN, BETWEEN)
    gradient = KernelMatrix(kernel, X).adjoint(state.form.adjoint(state.x, SERIAL))
    assert_allclose(gradient, differences(value, kernel), atol=1e-4)
    expected = (value(kernel, BETWEEN + change) - value(kernel, BETWEEN - change)) / 2
    assert np.vdot(state.form.class_adjoint(state.x), change) == pytest.approx(expected, rel=1e-3)
    assert value(kernel, BETWEEN + 2) == pytest.approx(state.value, abs=1e-7)


@pytest.mark.parametrize("form", SPARSE_FORMS)
@pytest.mark.parametrize("nystroem", [False, True])
@pytest.mark.parametrize(
    "kernel",
    [Matern(1.5, 6.0), (RBF(2.0, 3.0) + Linear(variance=0.1)).resolve()],
    ids=["radial", "sum"],
)
def test_sparse_adjoints(form, nystroem, kernel):
    basis, _, state = sparse(kernel, X[::5], form, nystroem)
    residual, W = DATA.residual(state.rows.g), DATA.weighted(state.rows.W)
    expected = differences(lambda k: sparse(k, X[::5], form, nystroem)[2].value, kernel)
    assert_allclose(state.form.gradient(basis, X, state.x, residual, W), expected, atol=1e-3)


def test_the_coupled_form_is_the_full_one_with_its_sites(rng):
    K, d = Matern(1.5, 6.0)(X), rng.uniform(1e-6, 0.3, (len(X), 3))
    W = d[:, :, None] * (np.eye(3) - (d / d.sum(axis=1, keepdims=True))[:, None])
    coupled, full, U = FORMS["coupled"](K, d, SERIAL), Full(K, W, SERIAL), rng.normal(size=d.shape)
    centre = np.eye(3) - 1 / 3
    assert coupled.complexity == pytest.approx(full.complexity)
    assert_allclose(coupled.apply(U), full.apply(U), atol=1e-8)
    assert_allclose(centre @ (coupled.variances - full.variances) @ centre, 0, atol=1e-6)
    assert_allclose(coupled.predict(K[:4], K.diagonal()[:4]), full.variances[:4], atol=1e-6)


def test_the_factorised_form_against_inverses(rng):
    K, d = Matern(1.5, 6.0)(X), 10 ** rng.uniform(-10, 1, (len(X), 3))
    d[rng.random(d.shape) < 0.3] = 0
    expected = [np.linalg.inv(np.linalg.inv(K) + np.diag(each)).diagonal() for each in d.T]
    for dtype, tolerance in ((float, 1e-8), (np.float32, 1e-3)):
        found = FORMS["factorised"](K.astype(dtype), d, SERIAL)
        assert_allclose(found.variances.T, expected, rtol=tolerance)


def test_the_forms_are_in_order():
    full, coupled, factorised = (dense(Matern(1.5, 30.0), form).value for form in FORMS)
    assert full >= coupled > max(factorised, full - 0.02)


@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_sparse_on_every_row_is_dense(form):
    whole, thin = fixed(form=form).fit(X, Y), fixed(form=form, method="sparse").fit(X, Y)
    assert thin.log_evidence_ == pytest.approx(whole.log_evidence_, abs=1e-5)
    for ours, theirs in zip(
        *(each.predict_latent(IRIS[0], return_cov=True) for each in (thin, whole)), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-3)


def test_two_classes_are_the_difference_of_two_latents():
    y = (Y == 1) * 1

    class TwoLatents(Labelled):
        latents = 2

    two = dense(RBF(1.0, 2.0), "coupled", TwoLatents(X, y, np.ones(len(y)), 2), np.zeros(2))
    assert fixed().fit(X, y).log_evidence_ == pytest.approx(two.value, abs=1e-6)


@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_the_greedy_scores(form):
    kernel, Z, candidates = Matern(1.5, 6.0), X[[0, 12]], X[1::2]
    basis, features, state = sparse(kernel, Z, form)
    kappa = gains.novelty(basis, features, X, candidates)
    true = (
        np.array([sparse(kernel, np.vstack([Z, x]), form)[2].value for x in candidates])
        - state.value
    )
    d1, d2 = gains.d1(DATA, state, kappa), gains.d2(DATA, state, kappa)
    assert np.all((d1 > 0) & (d1 <= true + 1e-6))
    assert np.corrcoef([true, d1, d2])[0].min() > 0.9


def test_chosen_inducing_points_beat_random_ones():
    def evidence(inducing, seed):
        model = fixed(Matern(2.0, 30.0), method="sparse", inducing=inducing, n_inducing=5)
        return model.set_params(tol=0.03, random_state=seed).fit(*IRIS).log_evidence_

    random = np.mean([evidence("random", seed) for seed in range(5)])
    assert min(evidence(name, 0) for name in ("kmeans", "d1", "d2")) > random + 5


@pytest.mark.parametrize(
    "arguments", [{"method": "variational"}, {"method": "sparse", "n_inducing": 8}]
)
def test_learning_ends_near_the_top_of_the_joint_bound(arguments):
    model = GPClassifier(RBF(ard=False), **arguments).fit(*IRIS)
    if model.method_ == "sparse":
        arguments = {"inducing": model.inducing_points_}
    for name, value in model.kernel_.free().items():
        for factor in (0.5, 2):
            kernel = model.kernel_.with_values({name: value * factor})
            other = GPClassifier(kernel, optimize=False, mean=model.mean_, **arguments).fit(*IRIS)
            assert other.log_evidence_ < model.log_evidence_ + 0.3


def test_a_learned_class_covariance_finds_the_classes_that_are_alike(rng):
    X = rng.uniform(-3, 3, (120, 1))
    f = 4 * np.sin(2 * X) * [1, 1, -1]
    y = (f + rng.gumbel(size=f.shape)).argmax(axis=1)
    model = GPClassifier(class_covariance="learn").fit(X, y)
    B = model.class_covariance_
    apart = B.diagonal() + B.diagonal()[:, None] - 2 * B
    assert apart[0, 1] < apart[0, 2] / 3
    assert model.log_evidence_ > GPClassifier(form="full").fit(X, y).log_evidence_ + 1
