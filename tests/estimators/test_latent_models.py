import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import estimator_checks

from mercer import GPDM, GPLVM, PPCA, load, save
from mercer.inference.latent import gplvm
from mercer.kernels import RBF, Linear

WINE = load_wine().data


def sheet(rng, rows):
    """A curved sheet in six columns, with noise of 0.05, and the same without it."""
    a, b = rng.uniform(-1, 1, (2, rows))
    clean = np.c_[a, b, np.sin(2 * a), a * b, np.cos(2 * b), a**2 - b]
    return clean + 0.05 * rng.normal(size=clean.shape), clean


def cycle(frames, phase=0.0):
    t = phase + np.arange(frames) / 4
    return np.c_[np.sin(t), 30 * np.cos(t) ** 3, np.sin(2 * t), np.exp(np.sin(t + 1)), 0 * t + 7]


def neighbour_errors(Z, y):
    return np.sum(y[KDTree(Z).query(Z, 2)[1][:, 1]] != y)


@pytest.mark.filterwarnings("ignore:the solver stopped")
@estimator_checks.parametrize_with_checks(
    [PPCA(), PPCA(dual=True), GPLVM(max_iter=10), GPDM(max_iter=5)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names", "ignore:the solver")
@pytest.mark.parametrize("model", [PPCA(), GPLVM(max_iter=2), GPDM(max_iter=2)], ids=repr)
def test_further_checks(model):
    estimator_checks.check_dataframe_column_names_consistency("model", model)
    estimator_checks.check_transformer_get_feature_names_out("model", model)
    estimator_checks.check_set_output_transform_pandas("model", model)


@pytest.mark.parametrize("rows", [178, 10])
def test_ppca_has_the_density_of_scikit_learns_pca(rows):
    X, ours = WINE[:rows], PPCA(3, standardize=False).fit(WINE[:rows])
    theirs = PCA(3).fit(X)
    theirs.explained_variance_ *= 1 - 1 / rows
    theirs.noise_variance_ *= (1 - 1 / rows) * (min(X.shape) - 3) / (13 - 3)
    assert_allclose(ours.score_samples(WINE), theirs.score_samples(WINE), rtol=1e-7)


@pytest.mark.parametrize("kind", [PPCA, GPLVM, GPDM])
def test_units_change_nothing_and_files_keep_everything(kind, tmp_path, rng):
    X = cycle(60)[:, :4] + 0.02 * rng.normal(size=(60, 4))
    X[3, 1], scale, shift = np.nan, np.array([2**14, 2**-7, 1, 2**20]), [2**20, 0, 0, 0]
    plain, model = kind().fit(X), kind().fit(X * scale + shift)
    assert np.corrcoef(pdist(model.embedding_), pdist(plain.embedding_))[0, 1] > 0.99
    save(model, tmp_path / "model")
    filled = load(tmp_path / "model").fill(X * scale + shift)
    assert np.array_equal(filled, model.fill(X * scale + shift))
    assert_allclose((filled - shift) / scale, plain.fill(X), atol=0.5)


@pytest.mark.parametrize(("method", "gaps"), [("exact", 0), ("sparse", 0), ("sparse", 0.1)])
def test_the_gplvm_finds_a_sheet_and_denoises_new_rows(method, gaps, rng):
    X, clean = sheet(rng, 460)
    model = GPLVM(method=method).fit(np.where(rng.random((260, 6)) < gaps, np.nan, X[:260]))
    mean, std = model.inverse_transform(model.transform(X[260:]), return_std=True)
    assert model.method_ == method
    assert np.std(mean - clean[260:]) < 0.045
    assert 0.03 < np.median(std) < 0.07
    assert np.all(model.inverse_transform([[30, 30]], return_std=True)[1] > 0.3)


def test_fills_beat_linear_ones_and_their_intervals_hold(rng):
    X = sheet(rng, 300)[0]
    given = np.where(gaps := rng.random(X.shape) < 0.15, np.nan, X)
    filled, std = GPLVM().fit(given).fill(given, return_std=True)
    assert np.array_equal(filled[~gaps], X[~gaps])
    assert not std[~gaps].any()
    assert np.std(filled - X) < 0.5 * np.std(PPCA().fit(given).fill(given) - X)
    assert 0.88 < np.mean(np.abs(filled - X)[gaps] < 1.96 * std[gaps]) < 0.995


def test_a_column_is_vaguer_where_it_was_not_seen(rng):
    X = sheet(rng, 150)[0]
    X[right := X[:, 0] > 0, 4] = np.nan
    model = GPLVM().fit(X)
    std = model.inverse_transform(model.embedding_, True, latent=True)[1]
    assert std[right, 4].mean() > 2 * std[~right, 4].mean()


def test_rows_beyond_the_sample_are_placed(monkeypatch):
    monkeypatch.setattr(gplvm, "MOST_ROWS", 500)
    X, y = load_digits(return_X_y=True)
    model = GPLVM().fit(X)
    assert len(model.model_.process.X) == 500
    assert neighbour_errors(model.embedding_, y) < neighbour_errors(PCA(2).fit_transform(X), y) / 2


def test_oil_flow(shared_data):
    with np.load(shared_data / "oil_flow.npz") as table:
        model, y = GPLVM().fit(table["X"]), table["y"]
        nearest = KDTree(model.embedding_).query(model.transform(table["X_test"]))[1]
        assert neighbour_errors(model.embedding_, y) <= 5
        assert np.sum(y[nearest] != table["y_test"]) <= 30


def test_a_kernel_keeps_its_length_scale_and_learns_its_variances(rng):
    kernel = GPLVM(kernel=RBF(0.6) + Linear()).fit(sheet(rng, 50)[0]).kernel_
    assert kernel.left.lengthscale == 0.6
    assert kernel.left.variance != 0.5


def test_sampled_latents_stay_with_their_rows_and_a_short_run_warns(rng):
    with pytest.warns(ConvergenceWarning, match="after 12 sweeps the chains have R-hat"):
        model = GPLVM(method="mcmc", max_sweeps=12, n_chains=2).fit(sheet(rng, 40)[0])
    assert model.samples_.shape == (12, 40, 2)
    assert model.samples_.std(axis=0).min() > 0
    assert np.corrcoef(pdist(model.samples_[0]), pdist(model.embedding_))[0, 1] > 0.9


@pytest.mark.parametrize("method", ["exact", "sparse"])
def test_the_gpdm_continues_a_new_sequence_and_does_not_collapse(method, rng):
    noisy = [cycle(60, phase) * (1 + 0.01 * rng.normal(size=(60, 5))) for phase in (0, 2)]
    model, new = GPDM(method=method).fit(noisy), cycle(40, 4.0)
    assert_allclose(np.mean(model.embedding_**2), 1)
    path = model.generate(500, after=new[:10])
    assert np.all(np.std(path[:30] - new[10:], axis=0)[:4] < 0.15 * new.std(axis=0)[:4])
    assert_allclose(path[-100:].std(axis=0)[:4], new.std(axis=0)[:4], rtol=0.15)
    draws = model.generate(30, after=new[:10], n_samples=20)
    assert draws.std(axis=0).min() > 0
    assert np.all(np.std(draws.mean(axis=0) - path[:30], axis=0)[:4] < 0.2 * new.std(axis=0)[:4])


def test_earlier_frames_tell_which_way_one_column_is_going(rng):
    x = np.sin(np.arange(200) / 4)[:, None]
    model = GPDM(2).fit(x[:120] + 0.03 * rng.normal(size=(120, 1)))
    assert np.abs(model.embedding_.mean(axis=0)).max() < 1e-9
    for end in (151, 163):  # the same value, rising and falling
        assert_allclose(model.generate(8, after=x[:end]), x[end : end + 8], atol=0.15)


def test_sequences_come_as_a_list_or_by_name_in_any_interleaving():
    first, second = (pd.DataFrame(cycle(20, phase), columns=list("abcde")) for phase in (0, 2))
    listed = GPDM().fit([first, second[list("edcba")]])
    mixed = pd.concat([first, second]).sort_index(kind="stable")
    named = GPDM().fit(mixed, sequence=["x", "y"] * 20)
    assert_allclose(named.embedding_[1::2], listed.embedding_[20:], atol=0.1)


@pytest.mark.parametrize(
    ("model", "X", "cause"),
    [
        (GPLVM(method="mcmc"), np.eye(501), r'at most 500 rows, not 501: use GPLVM\(method="auto"'),
        (GPLVM(method="exact", memory="16MB"), np.eye(900), 'use method="sparse"'),
        (GPLVM(), [[1, np.nan], [2, np.nan]], "column 1 of X has no value"),
        (GPLVM(), [[1, np.nan], [2, np.inf]], "inf in row 1, column 1"),
        (GPLVM(), np.ones((9, 2)), "no column of X varies"),
        (GPLVM(standardize="yes"), WINE, "standardize must be"),
        (PPCA(14), WINE, "14 components need"),
        (GPDM(), [WINE, WINE[:, 1:]], "the same columns"),
        (GPDM(), [WINE[:1], WINE[1:2]], "no sequence has a second frame"),
    ],
)
def test_refusals(model, X, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X)
