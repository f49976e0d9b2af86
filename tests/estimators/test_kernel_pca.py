import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks

from mercer import KernelPCA, load, save
from mercer.estimators import kernel_pca
from mercer.inference.spectral import gram, pca
from mercer.kernels import RBF, Linear, Matern, NeuralNetwork, Polynomial, RationalQuadratic

DIGITS, IRIS = load_digits().data, load_iris().data


def aligned(Z, reference):
    return Z * np.sign(np.vecdot(Z.T, reference.T))


@estimator_checks.parametrize_with_checks([KernelPCA(), KernelPCA(solver="krylov")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "name",
    [
        "dataframe_column_names_consistency",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform_pandas",
        "set_output_transform_polars",
    ],
)
def test_further_checks(name):
    getattr(estimator_checks, f"check_{name}")("KernelPCA", KernelPCA())


@pytest.mark.parametrize("way", ["dense", "stored", "tiles", "small budget"])
def test_equals_scikit_learn(way, monkeypatch):
    X, new = DIGITS[:1500], DIGITS[1500:]
    theirs = decomposition.KernelPCA(8, kernel="rbf", gamma=1 / 1800, eigen_solver="dense").fit(X)
    if way == "tiles":
        monkeypatch.setattr(gram, "STORED_ROWS", 0)
    model = KernelPCA(8, kernel=RBF(30.0), solver="dense" if way == "dense" else "auto")
    model.set_params(memory="16MB" if way == "small budget" else None).fit(X)
    assert_allclose(model.eigenvalues_, theirs.eigenvalues_, rtol=1e-4)
    Z = model.set_params(tol=1e-4).fit_transform(X)
    assert_allclose(model.eigenvalues_, theirs.eigenvalues_, rtol=1e-6)
    assert_allclose(Z, theirs.transform(X), atol=3e-4)
    assert_allclose(model.transform(new), theirs.transform(new), atol=3e-4)
    assert_allclose(model.transform(X), Z, atol=1e-5)
    assert_allclose(model.explained_variance_, Z.var(axis=0, ddof=1), rtol=1e-5)
    K = RBF(30.0)(X)
    K = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
    assert_allclose(model.explained_variance_ratio_, theirs.eigenvalues_ / K.trace(), rtol=1e-5)
    assert model.reconstruction_error() == pytest.approx(np.linalg.norm(K - Z @ Z.T), rel=1e-5)


@pytest.mark.parametrize("solver", ["dense", "krylov"])
def test_the_dot_product_gives_pca_and_zeros_beyond_its_rank(solver):
    model, theirs = (
        KernelPCA(6, kernel=Linear(), solver=solver).fit(IRIS + 1000),
        decomposition.PCA().fit(IRIS),
    )
    Z = model.transform(IRIS + 1000)
    assert_allclose(aligned(Z[:, :4], theirs.transform(IRIS)), theirs.transform(IRIS), atol=1e-5)
    assert not Z[:, 4:].any()
    assert not model.eigenvalues_[4:].any()


def test_a_wide_kernel_keeps_its_digits():
    ours, exact = (
        KernelPCA(8, kernel=RBF(300.0), solver=solver).fit(IRIS) for solver in ("krylov", "dense")
    )
    assert_allclose(ours.eigenvalues_[:4], exact.eigenvalues_[:4], rtol=1e-6)


def test_equal_eigenvalues_and_far_clusters(rng):
    X = np.vstack(
        [rng.normal(size=(100, 2)) + 100 * shift for shift in range(3)] * 1 + [[[500, 0]]]
    )
    X[100:200], X[200:300] = X[:100] + 100, X[:100] + 200
    ours, exact = (
        KernelPCA(6, kernel=RBF(1.0), solver=solver).fit(X) for solver in ("krylov", "dense")
    )
    assert_allclose(ours.eigenvalues_, exact.eigenvalues_, rtol=1e-5)


@pytest.mark.parametrize("solver", pca.SOLVERS)
def test_identical_rows_give_zeros(solver):
    model = KernelPCA(solver=solver)
    assert not model.fit_transform(np.ones((200, 3))).any()
    assert_allclose(model.denoise(np.ones((2, 3))), 1)


@pytest.mark.parametrize(
    "change", [lambda X: X * 1e3, lambda X: X * [1e4, 1e-2], lambda X: X * [604800, 1] + [1.7e9, 0]]
)
def test_units_change_nothing(change, waves):
    X = waves(400).X
    plain, changed = KernelPCA(3).fit(X), KernelPCA(3).fit(change(X))
    assert_allclose(changed.transform(change(X)), plain.transform(X), atol=1e-4)
    assert_allclose(
        changed.denoise(change(X[:20])), change(plain.denoise(X[:20])), rtol=1e-2, atol=1e-4
    )


def test_pixels_share_a_scale_and_signs_ignore_order_and_seed(rng):
    model, order = KernelPCA(4).fit(DIGITS), rng.permutation(len(DIGITS))
    assert np.ndim(model.kernel_.lengthscale) == 0
    assert_allclose(
        KernelPCA(4, random_state=5).fit_transform(DIGITS[order]),
        model.transform(DIGITS)[order],
        atol=1e-3,
    )


def test_csr_rows_equal_the_array(rng):
    X = sparse.random_array((300, 700), density=0.02, rng=rng, format="csr")
    thin, thick = (KernelPCA(3, kernel=RBF(2.0)).fit(rows) for rows in (X, X.toarray()))
    assert_allclose(thin.transform(X), thick.transform(X), atol=1e-4)
    assert_allclose(thin.denoise(X[:4]), thick.denoise(X[:4]), atol=1e-4)


KERNELS = [
    RBF(2.0),
    Matern([1.0, 2, 1, 3]),
    RationalQuadratic(2.0, alpha=1.0),
    RBF(2.0) + Linear(0.1),
    Polynomial(),
    NeuralNetwork(),
    RBF(2.0, columns=[0, 2]),
    Linear(),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_with_every_component_a_row_is_its_own_preimage(kernel):
    X = IRIS[::3]
    model = KernelPCA(None, kernel=kernel).fit(X)
    used = getattr(kernel, "columns", None) or slice(None)
    assert_allclose(model.inverse_transform(model.transform(X))[:, used], X[:, used], atol=2e-3)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_a_preimage_is_a_local_minimum(kernel, rng):
    model, noisy = (
        KernelPCA(3, kernel=kernel).fit(IRIS),
        IRIS[::10] + 0.3 * rng.normal(size=(15, 4)),
    )
    weights = model.transform(noisy) @ (model.eigenvectors_ / model.eigenvalues_**0.5).T + 1 / 150

    def distance(Z):
        return model.kernel_(Z).diagonal() - 2 * np.vecdot(weights, model.kernel_(Z, IRIS))

    for found in (model.denoise(noisy), model.inverse_transform(model.transform(noisy))):
        for _ in range(20):
            assert np.all(
                distance(found) <= distance(found + 0.02 * rng.normal(size=(15, 4))) + 1e-7
            )


def test_denoising_digits(rng):
    clean = DIGITS[1500:]
    noisy, model = clean + 4 * rng.normal(size=clean.shape), KernelPCA(64).fit(DIGITS[:1500])
    assert np.mean((model.denoise(noisy) - clean) ** 2) < 0.5 * 16
    assert_allclose(model.denoise(noisy[:3]), model.denoise(noisy)[:3], atol=1e-6)
    far = model.denoise(np.full((1, 64), 1e6))
    assert -5 < far.min() <= far.max() < 20


def test_landmarks_meet_the_tolerance_or_give_way(rng, monkeypatch):
    monkeypatch.setattr(pca, "LANDMARK_ROWS", 3000)
    X = rng.normal(size=(4500, 2))
    quick, exact = KernelPCA(4), KernelPCA(4, solver="krylov", tol=1e-4)
    assert_allclose(quick.fit_transform(X), exact.fit_transform(X), atol=2e-3)
    assert (quick.solver_, exact.solver_) == ("landmarks", "krylov")
    assert_allclose(quick.eigenvalues_, exact.eigenvalues_, rtol=1e-4)
    assert_allclose(quick.explained_variance_ratio_, exact.explained_variance_ratio_, rtol=1e-4)
    assert_allclose(quick.denoise(X[:20]), exact.denoise(X[:20]), atol=0.01)
    assert KernelPCA(4).fit(rng.normal(size=(3500, 30))).solver_ == "krylov"


def test_many_rows_stay_within_the_budget(rng):
    X = rng.normal(size=(12_000, 12))
    KernelPCA().fit(X[:200]).transform(X[:5])  # compiling is not counted
    tracemalloc.start()
    model = KernelPCA(5, memory="60MB").fit(X)
    model.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert model.n_iter_ <= 4


@pytest.mark.parametrize("solver", pca.SOLVERS)
def test_model_files_and_no_view_of_the_input(solver, tmp_path):
    X = IRIS.copy()
    model = KernelPCA(3, solver=solver)
    Z = model.fit_transform(X)
    X[:], expected = 0, Z.copy()
    Z[:] = 0
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_allclose(loaded.transform(IRIS), expected, atol=1e-5)
    assert_allclose(loaded.inverse_transform(expected), model.inverse_transform(expected))


def test_too_few_passes_warn(monkeypatch):
    monkeypatch.setattr(gram, "STORED_ROWS", 0)
    with pytest.warns(ConvergenceWarning, match="short of tol"):
        KernelPCA(10, max_iter=1, tol=1e-4).fit(DIGITS)


@pytest.mark.parametrize("count", [2, 3, 9])
def test_the_repeated_eigenvalues_of_a_grid(count):
    X = np.array(list(np.ndindex(7, 7, 7)), dtype=float)
    ours, exact = (KernelPCA(count, solver=solver).fit(X) for solver in ("krylov", "dense"))
    assert_allclose(ours.eigenvalues_, exact.eigenvalues_, rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_components": 2000}, "2000 components need at least as many rows"),
        ({"n_components": 0}, "positive integer"),
        ({"solver": "arpack"}, "solver must be auto, dense"),
        ({"schedule": "adam"}, "schedule must be"),
        ({"eta0": -1}, "eta0 must be a positive"),
        ({"solver": "dense", "memory": "20MB"}, 'use solver="krylov"'),
        ({"kernel": RBF([1.0, 2.0])}, "needs one value, or 64"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(ValueError, match=message):
        KernelPCA(**arguments).fit(DIGITS)


def test_large_float32_rows_are_kept_so_at_no_loss(monkeypatch):
    X = (DIGITS[:100] / 3).astype(np.float32)
    wide = KernelPCA(5).fit(X)
    monkeypatch.setattr(kernel_pca, "LARGE_ENTRIES", 0)
    narrow = KernelPCA(5).fit(X)
    assert narrow.components_.X.dtype == np.float32
    assert_allclose(narrow.transform(X), wide.transform(X), atol=1e-12)
    assert_allclose(narrow.denoise(X), wide.denoise(X), atol=1e-3)


def test_landmarks_serve_where_the_budget_holds_no_krylov_basis(rng):
    X = rng.normal(size=(8000, 3)) @ rng.normal(size=(3, 70))
    model = KernelPCA(3, memory="16MB").fit(X)
    assert model.solver_ == "landmarks"
    assert_allclose(model.eigenvalues_, KernelPCA(3).fit(X).eigenvalues_, rtol=1e-3)
    with pytest.warns(ConvergenceWarning, match="short of tol"):
        KernelPCA(3, memory="16MB").fit(rng.normal(size=(8000, 70)))
