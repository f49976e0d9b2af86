import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse

from mercer import GPRegressor
from mercer import kernels as k
from mercer.engine.device import fused, tiles
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import reserve
from mercer.linalg import cholesky


class Cauchy(k.Radial):
    @staticmethod
    def profile(r2):
        value = np.reciprocal(1.0 + r2)
        return value, -value * value


KERNELS = [
    k.RBF(2.0, 3.0),
    k.Exponential(2.0),
    k.Matern([1.0, 2.0], nu=1.5, columns=[0, 2]),
    k.RationalQuadratic(2.0, alpha=0.7),
    k.Periodic(3.0, period=1.3),
    k.Linear(0.5, center=0.2) + 2.0,
    k.Polynomial(3.0, degree=3) * k.Matern(4.0),
    k.NeuralNetwork(2.0),
    k.TfIdf(),
    Cauchy(2.0),
]


def everything(kernel, X, Z, rng):
    K, own, V = KernelMatrix(kernel, X, Z), KernelMatrix(kernel, X), rng.normal(size=(130, 5))
    G, rows = rng.normal(size=K.shape), rng.permutation(130)[:40]
    value, pull = K.linearised()
    return [
        *(K.dense(), K.block(rows, slice(9, 50)), K @ V[:110], own @ V[:, 0], own.square(rows)),
        *(K.adjoint(G), K.input_adjoint(G), value, *pull(G)),
        *own.derivatives(np.tril(V @ V.T), V[:, 0]),
    ]


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: type(kernel).__name__)
def test_every_kernel_gives_the_hosts_values_and_adjoints(kernel, width, device, rng, calls):
    X, Z, kernel = rng.random((130, width)), rng.random((110, width)), kernel.resolve()
    X.flags.writeable = False
    expected = everything(kernel, X, Z, np.random.default_rng(0))
    assert not calls
    with reserve(device=device):
        found = everything(kernel, X, Z, np.random.default_rng(0))
    assert (
        max(size for name, size in calls.items() if name in ("add", "multiply", "mul")) >= 130 * 110
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is np.ndarray
        assert_allclose(ours, theirs, rtol=0, atol=1e-9 * np.abs(theirs).max())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("error", [0, 1e-4])
def test_rows_larger_than_the_device_stream_through_it(form, error, rng, calls):
    X, V = form(rng.normal(size=(1500, 800))), rng.normal(size=(1500, 400))
    kernel, columns = k.RBF(30.0).resolve(), rng.permutation(1500)
    K = kernel(X)
    with reserve("16MB", device="torch:cpu"):
        matrix = KernelMatrix(kernel, X, error=error)
        assert_allclose(matrix @ V, K @ V, atol=error * 10 + 1e-10)
        assert_allclose(matrix.block(slice(700), columns), K[:700, columns], atol=error + 1e-12)
    assert 10**4 < max(calls.values()) < 1500 * 800 / 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from within the compiler
@pytest.mark.parametrize(
    ("kernel", "width"), [(k.RationalQuadratic(3.0, 2.0), 5), (k.Matern(9.0), 40)]
)
def test_compiled_tiles_equal_the_hosts(kernel, width, device, rng, monkeypatch):
    monkeypatch.setattr(tiles, "COMPILED_ENTRIES", 0)
    fused.compiled.cache_clear()
    for rows in (701, 530):
        X, V = rng.normal(size=(rows, width)), rng.normal(size=(rows, 2))
        with reserve("16MB", device=device):
            matrix = KernelMatrix(kernel.resolve(), X, error=1e-4)
            assert_allclose(matrix @ V, kernel(X) @ V, atol=2e-4)
        assert matrix.tiles.dtype == np.float32
    assert fused.compiled.cache_info().currsize == 1


def test_dense_algebra_reads_the_lower_triangle_alone(device, rng):
    A, B = rng.normal(size=(2, 70, 70))
    C = A @ A.T + np.eye(70)
    L, root = np.where(np.tri(70), C, np.nan), np.linalg.cholesky(C)
    with reserve(device=device):
        assert not cholesky.factor(-C)
        assert cholesky.factor(L)
        assert_allclose(np.tril(L), root)
        assert_allclose(cholesky.solve(L, B), np.linalg.solve(C, B))
        assert_allclose(cholesky.multiply(L, B.copy()), B @ root.T)
        assert_allclose(cholesky.invert_factor(L.copy()), np.linalg.inv(root), atol=1e-12)
        assert_allclose(cholesky.invert(L), np.tril(np.linalg.inv(C)), atol=1e-12)


def test_too_little_device_memory_is_an_error(rng, monkeypatch):
    with reserve("16MB", device="torch:cpu"), pytest.raises(ValueError, match="device's memory"):
        cholesky.factor(np.eye(1000))

    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(tiles.DeviceTiles, "tile", exhausted)
    with pytest.raises(ValueError, match="torch:cpu ran out of memory"):
        GPRegressor(device="torch:cpu").fit(rng.random((30, 1)), rng.random(30))


def test_a_gpu_that_is_absent_or_full_is_refused(monkeypatch):
    with pytest.raises(ValueError, match='"cuda:99" is not there'), reserve(device="cuda:99"):
        pass
    facts = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "mem_get_info": (10**8, 10**10),
    }
    for name, value in (facts | {"memory_reserved": 0, "memory_allocated": 0}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    with pytest.raises(ValueError, match="and 100 MB is free"), reserve(device="cuda"):
        pass


def test_tf32_is_off_for_the_length_of_a_call(device):
    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, "tf32"
    with reserve(device=device):
        during = products.fp32_precision
    after, products.fp32_precision = products.fp32_precision, before
    assert (during, after) == ("ieee", "tf32")


def test_a_formula_that_pytorch_cannot_run_is_named(rng):
    class Odd(k.Radial):
        profile = staticmethod(lambda r2: (np.cbrt(1 / (1 + r2)), r2))

    with reserve(device="torch:cpu"), pytest.raises(ValueError, match=r"numpy\.cbrt"):
        KernelMatrix(Odd().resolve(), rng.random((5, 2))).dense()
