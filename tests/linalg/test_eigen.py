import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import SERIAL
from mercer.kernels import RBF, Linear
from mercer.linalg.krylov import block_krylov
from mercer.linalg.pivoted import pivoted_cholesky

SPECTRA = {
    "slow": np.linspace(1, 0.5, 200),
    "tied": np.r_[1, 1, 1, 1, 0.9 ** np.arange(1, 197)],
    "low rank": np.r_[3, 2, np.zeros(198)],
    "indefinite": np.linspace(1, -2, 200),
}


@given(st.sampled_from(list(SPECTRA)), st.integers(4, 30), st.integers(0, 9))
def test_krylov_finds_the_leading_pairs(name, width, seed):
    rng = np.random.default_rng(seed)
    Q = np.linalg.qr(rng.normal(size=(200, 200)))[0]
    A = Q * SPECTRA[name] @ Q.T
    found = block_krylov(
        lambda V: V @ A,
        rng.normal(size=(width, 200)),
        lambda found: found.residuals[:4].max() < 1e-8,
        SERIAL,
    )
    vectors = found.rotation[:4] @ found.basis
    assert_allclose(found.values[:4], SPECTRA[name][:4], atol=1e-9)
    assert_allclose(vectors @ A, found.values[:4, None] * vectors, atol=1e-7)
    assert_allclose(vectors @ vectors.T, np.eye(4), atol=1e-9)


@pytest.mark.parametrize(("kernel", "most"), [(Linear(1.0), 3), (RBF(2.0, 1.0), 300)])
def test_pivoted_cholesky_stops_when_nothing_is_left(kernel, most, rng):
    X = np.repeat(rng.uniform(-1, 1, (250, 3)), 2, axis=0)
    F, pivots = pivoted_cholesky(KernelMatrix(kernel, X), 400, rng)
    assert len(F) == len(set(pivots)) <= most
    assert_allclose(F.T @ F, kernel(X), atol=1e-7)


def test_pivoted_cholesky_finds_isolated_rows(rng):
    X = np.vstack([rng.normal(size=(3000, 2)), [[50, 50]]])
    assert 3000 in pivoted_cholesky(KernelMatrix(RBF(2.0, 1.0), X), 200, rng)[1]
