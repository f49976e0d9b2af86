"""One suite over all kernels, and over two written as a user would."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from mercer import GPRegressor, kernels, load, save
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import reserve
from mercer.kernels import RBF, Linear, Matern, Periodic
from mercer.kernels.summary import Summary


class Cauchy(kernels.Radial):
    @staticmethod
    def profile(r2):
        value = 1.0 / (1.0 + r2)
        return value, -value * value


class CompiledCauchy(Cauchy):
    compiled = True


class SignedTfIdf(kernels.TfIdf):
    def adapt(self, given, data):
        return super().adapt(given, replace(data, X=abs(data.X)))


SCALED = [
    *(RBF, Matern, kernels.Exponential, kernels.RationalQuadratic, Cauchy, CompiledCauchy),
    *(Linear, kernels.Polynomial, kernels.NeuralNetwork),
]
KERNELS = [
    *(cls(ard=ard) for cls in SCALED for ard in (False, True)),
    *(Periodic(period=2.5, ard=False), Periodic(ard=True), kernels.Constant()),
    *(Matern(nu=1.5), kernels.Polynomial(degree=3, offset=0.5), Linear(0.7)),
    *(kernels.NeuralNetwork(2.0), RBF(fixed=["variance"]), Matern(columns=[2, 0])),
    SignedTfIdf(),
    RBF(columns=[0, 1]) + Linear(columns=[2]),
    (RBF() + 0.5) * Periodic(period=1.3, columns=[1], fixed=["period"]),
]


@pytest.fixture(params=KERNELS, ids=repr)
def given(request):
    return request.param


# Few rows take the array path, more the compiled one, and many columns matrix products.
@pytest.fixture(params=[(12, 3), (130, 3), (110, 40)], ids=str)
def case(request, given, rng):
    X, Z = rng.normal(size=(2, *request.param)) * (rng.random((2, *request.param)) < 0.8)
    X[:, 0], Z[:, 0] = rng.normal(size=(2, len(X)))
    return given.resolve(Summary.of(X, X[:, 0], 1.7)), X, Z[:-3]


def nudged(kernel, step):
    """The kernel with `step` added to the logarithms of its free parameters."""
    values, used = {}, 0
    for name, value in kernel.free().items():
        values[name] = value * np.exp(step[used : used + np.size(value)].reshape(np.shape(value)))
        used += np.size(value)
    return kernel.with_values(values)


def test_is_a_covariance(case):
    kernel, X, Z = case
    K = kernel(np.vstack([X, Z]))
    assert_allclose(K, K.T, atol=1e-12)
    assert np.linalg.eigvalsh(K).min() > -1e-9 * K.trace()
    assert_allclose(kernel(X, Z), K[: len(X), len(X) :], atol=1e-11)
    assert_allclose(kernel.diagonal(X), K.diagonal()[: len(X)], rtol=1e-10)


def test_adjoints_match_differences(case, rng):
    kernel, X, Z = case
    G, move = rng.normal(size=(len(X), len(Z))), 1e-6 * rng.normal(size=X.shape)
    matrix = KernelMatrix(kernel, X, Z)
    gradient = matrix.adjoint(G)
    step = 1e-6 * rng.normal(size=len(gradient))
    change = nudged(kernel, step)(X, Z) - nudged(kernel, -step)(X, Z)
    assert_allclose(gradient @ step, np.sum(G * change) / 2, rtol=1e-5, atol=1e-12)
    change = kernel(X + move, Z) - kernel(X - move, Z)
    assert_allclose(
        np.sum(matrix.input_adjoint(G) * move), np.sum(G * change) / 2, rtol=1e-5, atol=1e-12
    )


def test_symmetric_derivatives_match_differences(case, rng):
    kernel, X, _ = case
    G, vector = np.tril(rng.normal(size=(len(X), len(X)))), rng.normal(size=len(X))
    matrix = KernelMatrix(kernel, X)
    gradient, tangents = matrix.derivatives(G, vector)
    step, move = 1e-6 * rng.normal(size=len(gradient)), 1e-6 * rng.normal(size=X.shape)
    change = (nudged(kernel, step)(X) - nudged(kernel, -step)(X)) / 2
    assert_allclose(gradient @ step, np.sum(G * change), rtol=1e-5, atol=1e-11)
    assert_allclose(tangents @ step, change @ vector, rtol=1e-5, atol=1e-10)
    change = (kernel(X + move) - kernel(X - move)) / 2
    assert_allclose(
        np.sum(matrix.input_adjoint(G) * move), np.sum(G * change), rtol=1e-5, atol=1e-11
    )


def test_sparse_rows_equal_dense(case, rng):
    kernel, X, Z = case
    G = rng.normal(size=(len(X), len(Z)))
    full = KernelMatrix(kernel, X, Z)
    for other in (sparse.csr_array(Z), Z):
        thin = KernelMatrix(kernel, sparse.csr_array(X), other)
        assert_allclose(thin.dense(), full.dense(), atol=1e-10)
        assert_allclose(thin.adjoint(G), full.adjoint(G), rtol=1e-7, atol=1e-9)
        assert_allclose(thin.input_adjoint(G), full.input_adjoint(G), atol=1e-9)
    assert_allclose(kernel(sparse.csr_matrix(X)), kernel(X), atol=1e-10)


@pytest.mark.parametrize(("error", "tolerance"), [(0, 1e-11), (1e-4, 1e-4)])
def test_products_equal_the_matrix(given, error, tolerance, rng):
    X, V = rng.normal(size=(700, 3)), rng.normal(size=(700, 6))
    kernel = given.resolve(Summary.of(X, V[:, 0], 1.7))
    K = np.vstack([kernel(rows, X) for rows in np.split(X, 70)])  # small tiles are not compiled
    with reserve(n_jobs=2) as resources:
        for matrix, expected in [
            (KernelMatrix(kernel, X, None, resources, error), K),
            (KernelMatrix(kernel, X[:300], X, resources, error), K[:300]),
        ]:
            for vectors in (V[:, 0], V[:, :2], V):
                assert_allclose(matrix @ vectors, expected @ vectors, atol=tolerance * K.max())


@pytest.mark.parametrize("method", ["exact", "iterative", "local"])
def test_works_in_a_model(given, method, rng, tmp_path):
    X = rng.normal(size=(60, 3))
    y = np.tanh(X[:, 0]) + 0.1 * rng.normal(size=60)
    model = GPRegressor(clone(given), method=method, tol=1e-6).fit(X, y)
    C = model.kernel_(X) + model.noise_ * np.eye(60)
    expected = model.kernel_(X[:5] + 0.1, X) @ np.linalg.solve(C, y - model.mean_) + model.mean_
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model", kernels=[SignedTfIdf, Cauchy, CompiledCauchy])
    assert_allclose(loaded.predict(X[:5] + 0.1), expected, atol=1e-5)
