import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import SpectralClustering, load, save
from mercer.engine.resources import SERIAL
from mercer.estimators import clustering
from mercer.inference.spectral.gram import Normalised
from mercer.kernels import RBF, Linear

MOONS = make_moons(300, noise=0.05, random_state=0)
SHAPES = {
    "moons": lambda n, seed: make_moons(n, noise=0.05, random_state=seed),
    "rings": lambda n, seed: make_circles(n, noise=0.05, factor=0.5, random_state=seed),
    "blobs": lambda n, seed: make_blobs(n, 10, centers=5, random_state=seed),
    "unequal": lambda n, seed: make_blobs(
        [n // 10, n // 3, n // 2],
        centers=[[0, 0], [9, 0], [3, 12]],
        cluster_std=[0.5, 1, 1.5],
        random_state=seed,
    ),
}


@parametrize_with_checks([SpectralClustering(3)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("rows", "seed"), [(300, 0), (300, 1), (5000, 2)])
def test_shapes_and_their_number_need_no_arguments(shape, rows, seed):
    (X, y), (new, truth) = SHAPES[shape](rows, seed), SHAPES[shape](rows, seed)
    for count in (y.max() + 1, None):
        model = SpectralClustering(count).fit(X)
        assert adjusted_rand_score(y, model.labels_) > 0.95
        assert_array_equal(model.predict(X), model.labels_)
        assert adjusted_rand_score(truth, model.predict(new + 0.01)) > 0.95
        assert np.all(np.diff(np.bincount(model.labels_)) <= 0)


def test_the_leading_pair_is_one_and_the_root_of_the_degrees():
    gram = Normalised(RBF(1.0, 1.0), MOONS[0], SERIAL, single=False)
    (value,), (vector,) = gram.dense_pairs(1)
    root = np.sqrt(RBF(1.0)(MOONS[0]).sum(axis=1) - 1)
    assert value - gram.shift == pytest.approx(1)
    assert_allclose(np.abs(vector), root / np.linalg.norm(root))
    assert_allclose(gram.multiply(vector[None])[0], value * vector)


@pytest.mark.parametrize("solver", ["krylov", "hebbian"])
def test_the_solvers_agree(solver):
    X = make_blobs(400, 5, centers=4, cluster_std=2, random_state=0)[0]
    found, exact = (
        SpectralClustering(4, kernel=RBF(4.0), solver=each).fit(X) for each in (solver, "dense")
    )
    assert_allclose(found.eigenvalues_, exact.eigenvalues_, atol=2e-3)
    assert adjusted_rand_score(found.labels_, exact.labels_) > 0.99


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * [1e4, 1e-2],
        lambda X: X * [604800, 1] + [1.7e9, 0],
        lambda X: np.vstack([X, [[40, 40], [-3, 2], [-3.01, 2]]]),
        lambda X: np.tile(X, (12, 1)),
        lambda X: sparse.csr_array(np.hstack([X, np.zeros((300, 40))])),
    ],
    ids=["units", "timestamps", "outliers", "copies", "sparse"],
)
def test_ordinary_troubles(change):
    X, y = MOONS
    assert adjusted_rand_score(y, SpectralClustering(2).fit_predict(change(X))[:300]) > 0.95


def test_a_far_row_joins_the_nearest_cluster():
    X, _ = MOONS
    model = SpectralClustering(2).fit(X)
    assert_array_equal(
        model.predict([[-500, 0], [500, 0]]), model.labels_[[X[:, 0].argmin(), X[:, 0].argmax()]]
    )


def test_digits():
    X, y = load_digits(return_X_y=True)
    assert adjusted_rand_score(y, SpectralClustering(10).fit_predict(X)) > 0.55


def test_rows_beyond_the_limit_are_assigned(monkeypatch):
    monkeypatch.setattr(clustering, "MOST_ROWS", 600)
    X, y = SHAPES["rings"](2000, 0)
    model = SpectralClustering(2).fit(X)
    assert model.clusters_.X.shape[0] == 600
    assert adjusted_rand_score(y, model.labels_) > 0.95


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_as_many_clusters_as_distinct_rows(count):
    X = np.repeat([[0.0], [1], [3], [7], [15]][:count], 4, axis=0)
    labels = SpectralClustering(count).fit_predict(X)
    assert adjusted_rand_score(X[:, 0], labels) == 1
    with pytest.raises(ValueError, match=f"X has {count} among"):
        SpectralClustering(count + 1).fit(X)


def test_a_kernel_with_negative_values_is_refused(rng):
    with pytest.raises(ValueError, match="values are positive"):
        SpectralClustering(2, kernel=Linear()).fit(rng.normal(size=(50, 2)))


def test_model_files(tmp_path):
    model = SpectralClustering(2).fit(MOONS[0])
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal([loaded.labels_, loaded.predict(MOONS[0])], [model.labels_] * 2)


def test_too_many_clusters_are_refused(rng):
    with pytest.raises(ValueError, match="limit of 1,000"):
        SpectralClustering(1001).fit(rng.normal(size=(2000, 2)))
