import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info

from mercer.engine.matrix import KernelMatrix
from mercer.engine.neighbours import Neighbours
from mercer.engine.partition import local_blocks
from mercer.engine.resources import parse_memory, reserve
from mercer.kernels import RBF, Exponential, Matern


@given(st.integers(1, 1300), st.sampled_from([1, 5, 32, 33]), st.sampled_from([0, 10**6, 10**9]))
def test_every_view_agrees_with_the_formula(rows, width, keep):
    rng = np.random.default_rng(rows)
    X, V = rng.normal(size=(rows, width)), rng.normal(size=(rows, 5))
    K = 3 * np.exp(-cdist(X, X, "sqeuclidean") / (2 * width))
    index = rng.integers(rows, size=7)
    with reserve(n_jobs=3) as resources:
        matrix = KernelMatrix(RBF(width**0.5, 3.0), X, None, resources, keep=keep)
        for vectors in (V, V[:, 0], V):
            assert_allclose(matrix @ vectors, K @ vectors, atol=1e-10)
        assert_allclose(np.tril(matrix.dense(lower=True)), np.tril(K), atol=1e-13)
        assert_allclose(matrix.rows(index), K[index], atol=1e-13)
        assert_allclose(matrix.block(index, slice(3)), K[index, :3], atol=1e-13)
        assert_allclose(matrix.diagonal(), 3)
    assert sum(tile.nbytes for tile in matrix._kept.values()) <= keep


def test_threads_do_not_change_a_product(rng):
    X, v = rng.normal(size=(3000, 4)), rng.normal(size=3000)
    products = []
    for threads in (1, 4):
        with reserve(n_jobs=threads) as resources:
            products.append(KernelMatrix(Matern(1.0, 1.0), X, None, resources, 1e-4) @ v)
    assert_array_equal(*products)


@pytest.mark.parametrize(
    ("kernel", "width", "spread", "dtype"),
    [
        (RBF(1.0, 1.0), 3, 1, np.float32),
        (RBF(1.0, 1.0), 1, 1e5, np.float64),  # a long time series
        (RBF(8.0, 1.0), 64, 1, np.float32),
        (Exponential(8.0, 1.0), 64, 1, np.float64),  # its cusp magnifies rounding
    ],
)
def test_float32_only_where_it_is_safe(kernel, width, spread, dtype, rng):
    X = 1.7e9 + np.repeat(spread * rng.normal(size=(150, width)), 2, axis=0)
    X += 1e-3 * rng.normal(size=X.shape)
    K = KernelMatrix(kernel, X, error=1e-5).dense()
    assert K.dtype == dtype
    assert_allclose(
        K, kernel.profile(cdist(X, X, "sqeuclidean") / kernel.lengthscale**2)[0], atol=1e-5
    )


def test_a_product_stores_no_matrix(rng):
    X = rng.normal(size=(8000, 3))
    with reserve("32MB") as resources:
        tracemalloc.start()
        KernelMatrix((RBF() + Matern()).resolve(), X, None, resources) @ X
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 32e6


def test_any_thread_can_hold_blas_to_one_thread():
    def held():
        with reserve():
            return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as pool:
        assert [held(), pool.submit(held).result(), held()] == [{1}] * 3


def test_blas_threads_are_restored_after_overlapping_calls():
    def work(_):
        with reserve(n_jobs=2) as resources, resources.threaded_blas(5000):
            return np.ones((300, 300)) @ np.ones(300)

    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert threadpool_info() == before


def test_memory_in_words():
    assert [parse_memory(size) for size in ("2GB", "1.5 gb", "64MiB", 3e7)] == [
        2e9,
        1.5e9,
        2**26,
        3e7,
    ]
    for bad in ("lots", -1, 100, float("nan")):
        with pytest.raises(ValueError, match="memory must be"):
            parse_memory(bad)


@given(st.integers(1, 3000), st.integers(10, 600))
def test_blocks_partition_the_rows_evenly(rows, size):
    rng = np.random.default_rng(0)
    blocks = local_blocks(rng.integers(3, size=(rows, 2)).astype(float), size, rows, rng)
    assert_array_equal(np.sort(np.concatenate(blocks)), np.arange(rows))
    assert max(map(len, blocks)) <= min(size, min(map(len, blocks)) + 2)


def test_blocks_are_local(rng):
    x = rng.uniform(size=(10_000, 1))
    blocks = local_blocks(x, 100, 5, rng)
    assert len(blocks) == 5
    assert max(np.ptp(x[block]) for block in blocks) < 0.02


@pytest.mark.parametrize(
    ("width", "form"), [(3, np.asarray), (50, np.asarray), (50, sparse.csr_array)]
)
def test_neighbours_are_the_nearest(width, form, rng):
    X, queries = rng.normal(size=(500, width)), rng.normal(size=(20, width))
    found = Neighbours(form(X)).query(form(queries), 9)
    assert_array_equal(found, np.argsort(cdist(queries, X))[:, :9])


def test_a_device_is_never_silently_left_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "mercer.engine.device.handle", None)
    for name, cause in {"cuda": r"needs PyTorch.*mercer\[gpu\]", "gpu": "device must be"}.items():
        with pytest.raises(ValueError, match=cause), reserve(device=name):
            pass
