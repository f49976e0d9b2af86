import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as theirs
from sklearn.metrics.pairwise import polynomial_kernel

from mercer import GPRegressor, compiling, kernels
from mercer.kernels import RBF, Matern, Periodic, vectorised  # noqa: F401

SCALES = [0.5, 1.0, 3.0]


@pytest.mark.parametrize("rows", [20, 200])
@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (RBF(SCALES, 2.0), 2.0 * theirs.RBF(SCALES)),
        *((Matern(SCALES, nu=nu), theirs.Matern(SCALES, nu=nu)) for nu in (0.5, 1.5, 2.5, np.inf)),
        (kernels.Exponential(2), theirs.Matern(2, nu=0.5)),
        (kernels.RationalQuadratic(2.0, alpha=0.7), theirs.RationalQuadratic(2.0, 0.7)),
        (2 * kernels.Linear() + 8, 2 * theirs.DotProduct(2.0)),
        (kernels.Polynomial(2.0, degree=3), lambda X: polynomial_kernel(X, gamma=0.25)),
        (
            Periodic(0.8, period=1.7, columns=[1]),
            lambda X: theirs.ExpSineSquared(0.8, 1.7)(X[:, 1:2]),
        ),
    ],
)
def test_values_equal_scikit_learns(ours, reference, rows, rng):
    X = rng.normal(size=(rows, 3))
    assert_allclose(ours(X), reference(X), rtol=1e-11, atol=1e-13)


def test_neural_network_is_a_wide_layer_of_error_functions(rng):
    from scipy.special import erf

    X = rng.normal(size=(5, 3))
    units = erf(0.5**0.5 * rng.normal(size=400_000) + X / SCALES @ rng.normal(size=(3, 400_000)))
    assert_allclose(
        kernels.NeuralNetwork(SCALES, bias=0.5)(X), units @ units.T / 400_000, atol=5e-3
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_functions_are_accurate(dtype):
    both = numba.njit(lambda x: (kernels.exp(-x), kernels.log1p(x)))
    x = np.append(0, np.geomspace(1e-12, 30, 2000)).astype(dtype)
    decay, logarithm = np.array([both(value) for value in x]).T
    eps, x = np.finfo(dtype).eps, x.astype(float)
    assert np.all(np.abs(decay / np.exp(-x) - 1) < 3 * eps * (1 + x))
    assert_allclose(logarithm, np.log1p(x), rtol=4 * eps)
    assert both(dtype(0)) == (1, 0)
    assert both(dtype(1e30))[0] == 0


def test_a_second_process_compiles_nothing():
    script = """
import numpy as np
from numba.core import event
from mercer import GPRegressor
X = np.random.default_rng(0).normal(size=(400, 2))
with event.install_recorder("numba:compile") as compilations:
    GPRegressor(method="iterative").fit(X, np.sin(X[:, 0])).predict(X, return_std=True)
print(len(compilations.buffer))
"""
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs[1].strip() == "0"


def test_parameters_by_path():
    kernel = RBF() + RBF() * Periodic(period=1.0)
    kernel.set_params(right__right__period=2.0, left__lengthscale=3.0)
    assert repr(kernel) == "RBF(lengthscale=3) + RBF() * Periodic(period=2)"
    with pytest.raises(ValueError, match="no parameter 'width'"):
        kernel.set_params(width=1)


def test_columns_by_name(rng):
    table = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("abc"))
    assert_allclose(RBF(columns=["c"])(table), RBF()(table[["c"]]))
    assert GPRegressor(RBF(columns=["c", "a"])).fit(table, table.a).kernel_.columns == [2, 0]


def test_fixed_parameters_stay(waves):
    data = waves()
    kernel = GPRegressor(RBF(0.7, fixed=["lengthscale"])).fit(data.X, data.y).kernel_
    assert kernel.lengthscale == 0.7
    assert kernel.variance != pytest.approx(data.y.var(), rel=0.01)


def test_a_period_left_out_is_found(rng):
    x = rng.uniform(0, 100, (250, 1))
    y = np.sign(np.sin(2 * np.pi * x[:, 0] / 7.3)) + 0.2 * rng.normal(size=250)
    assert GPRegressor("periodic").fit(x, y).kernel_.period == pytest.approx(7.3, rel=0.005)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (RBF(-1.0), "lengthscale must be positive"),
        (RBF([1, 2, 3]), "lengthscale needs one value, or 2"),
        (RBF(variance=[1, 2]), "variance must be one number"),
        (RBF([1, 2], ard=False), "ard=False"),
        (RBF(fixed=["period"]), "fixed may name only"),
        (RBF(columns=[5]), "only 2 columns"),
        (RBF(columns=["depth"]), "no column 'depth'"),
        (Matern(nu=2), "nu must be"),
        (kernels.Polynomial(degree=0.5), "degree must be"),
        ("gauss", "one of rbf"),
        (
            2 * theirs.RBF(3.0) + theirs.WhiteKernel(0.1),
            r"Constant\(2\) \* RBF\(lengthscale=3.0\), noise=0.1",
        ),
    ],
)
def test_bad_kernels_are_named(kernel, message, waves):
    data = waves(20)
    with pytest.raises(ValueError, match=message):
        GPRegressor(kernel).fit(data.X, data.y)


def test_a_loop_compiles_where_its_cache_has_no_place():
    without_a_file = eval("lambda x: 2 * x")
    assert compiling.loop(compiling.OPTIONS)(without_a_file)(3.0) == 6.0
