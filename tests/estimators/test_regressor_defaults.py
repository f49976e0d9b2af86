"""Ordinary input that breaks kernel libraries, with default arguments."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score

from mercer import GPRegressor
from mercer.kernels import RBF


def assert_good(model, X, y, r2=0.97):
    lower, upper = model.predict_interval(X)
    assert model.score(X, y) > r2
    assert 0.9 <= np.mean((lower < y) & (y < upper)) <= 0.99


def moments(X, y, queries, **arguments):
    return np.array(GPRegressor().fit(X, y, **arguments).predict(queries, return_std=True))


@pytest.mark.parametrize("rows", [150, 1200])
@pytest.mark.parametrize(
    ("scale", "shift"), [(1e3, 0), ([1e4, 1e-2], 0), ([604800, 1], [1.7e9, 0]), (1e-30, 0)]
)
def test_units_of_the_columns_change_nothing(scale, shift, rows, waves):
    data = waves(rows)
    moved = moments(data.X * scale + shift, data.y, data.X_test * scale + shift)
    assert_allclose(moved, moments(data.X, data.y, data.X_test), atol=1e-6)


@pytest.mark.parametrize("rows", [150, 1200])
@pytest.mark.parametrize("scale", [1e6, 1e-25])
def test_units_of_the_targets_carry_through(scale, rows, waves):
    data = waves(rows)
    both = moments(data.X, np.column_stack([data.y, scale * data.y]), data.X_test)
    assert_allclose(both[..., 1] / scale, both[..., 0], atol=1e-6)


def test_starting_values_in_the_wrong_units_are_outgrown(waves):
    data = waves()
    model = GPRegressor(RBF(1.0, 1.0)).fit(1e4 * data.X, 1e6 * data.y)
    assert_good(model, 1e4 * data.X_test, 1e6 * data.y_test)


def test_raw_diabetes():
    assert (
        cross_val_score(GPRegressor(), *load_diabetes(return_X_y=True, scaled=False)).mean() > 0.45
    )


@pytest.mark.parametrize(("rows", "extra"), [(150, 20), (100, 20), (400, 60)])
def test_columns_of_noise(rows, extra, waves, rng):
    scores = []
    for data in (waves(rows, seed=seed) for seed in range(5)):
        X, X_test = (
            np.hstack([X, rng.normal(size=(len(X), extra))]) for X in (data.X, data.X_test)
        )
        scores.append(GPRegressor().fit(X, data.y).score(X_test, data.y_test))
    assert (min(scores) if rows >= 150 else np.median(scores)) > 0.9


def test_columns_of_one_unit_share_a_scale(rng):
    X = rng.normal(size=(80, 3)) @ (rng.normal(size=(3, 100)) * rng.random(100) ** 3)
    X += 0.02 * rng.normal(size=X.shape)
    y = np.sin(np.linalg.norm(X, axis=1) / 4) + 0.05 * rng.normal(size=80)
    assert np.ndim(GPRegressor().fit(X, y).kernel_.lengthscale) == 0


def test_many_scales_must_also_predict_better(shared_data):
    digits = np.load(shared_data / "usps.npz")
    X, y = digits["X"], digits["y"]
    assert GPRegressor().fit(X[:1100], y[:1100]).score(X[-1000:], y[-1000:]) > 0.85


def test_the_solvers_own_error_is_in_the_intervals(waves):
    data = waves(5000, noise=0)
    model = GPRegressor("rbf", noise=0, method="iterative").fit(data.X, data.y)
    lower, upper = model.predict_interval(data.X_test)
    assert np.mean((lower < data.y_test) & (data.y_test < upper)) > 0.9


@pytest.mark.parametrize("rows", [250, 20_000])
def test_fast_variation_is_not_taken_for_noise(rows, rng):
    x = rng.uniform(0, rows / 15, (rows + 500, 1))
    y = np.sin(2 * np.pi * x[:, 0]) + 0.1 * rng.normal(size=len(x))
    assert_good(GPRegressor().fit(x[:rows], y[:rows]), x[rows:], y[rows:], r2=0.95)


def test_repeated_inputs_float32_and_read_only(waves, rng):
    data = waves()
    X = np.repeat(data.X, 3, axis=0).astype(np.float32)
    y = np.repeat(data.f, 3) + 0.1 * rng.normal(size=450)
    X.flags.writeable = y.flags.writeable = False
    assert_good(GPRegressor().fit(X, y), data.X_test, data.y_test)


def test_copied_rows_and_large_weights_do_not_collapse_the_noise(waves, rng):
    data = waves()
    plain = moments(data.X, data.y, data.X_test)
    assert_allclose(
        moments(np.tile(data.X, (3, 1)), np.tile(data.y, 3), data.X_test), plain, atol=1e-6
    )
    for weight in (1e-3, 1e3):
        assert_allclose(
            moments(data.X, data.y, data.X_test, sample_weight=weight), plain, atol=1e-6
        )


def test_repeats_of_a_discrete_target_are_measurements(rng):
    x = rng.integers(30, size=(30_000, 1))
    chance = 0.5 + 0.1 * np.sin(np.arange(30))
    model = GPRegressor().fit(x, rng.random(30_000) < chance[x[:, 0]])
    mean, std = model.predict(np.arange(30)[:, None], return_std=True)
    assert_allclose(mean, chance, atol=0.05)
    assert_allclose(std, 0.5, atol=0.02)


@pytest.mark.parametrize("rows", [150, 1200])
def test_weight_zero_drops_the_row(rows, waves):
    data = waves(rows)
    weight = np.arange(rows) % 3 > 0
    spoiled = moments(
        np.where(weight[:, None], data.X, 1e6),
        np.where(weight, data.y, 1e6),
        data.X_test,
        sample_weight=weight,
    )
    assert_allclose(spoiled, moments(data.X[weight], data.y[weight], data.X_test), atol=1e-9)


@pytest.mark.parametrize("rows", [150, 6000])
@pytest.mark.parametrize("options", [{}, {"kernel": "rbf"}, {"kernel": "rbf", "noise": 0}], ids=str)
def test_no_noise(options, rows, waves):
    data = waves(rows, noise=0)
    model = GPRegressor(**options).fit(data.X, data.y)
    assert model.score(data.X_test, data.y_test) > 0.999
    assert np.all(model.predict(data.X[:500], return_std=True, latent=True)[1] >= 0)


@pytest.mark.parametrize("rows", [1, 2, 150, 5000])
@pytest.mark.parametrize("value", [0.0, 0.1, 3e8])
def test_a_constant_target(value, rows, waves):
    data = waves(rows)
    mean, std = moments(data.X, np.full(rows, value), data.X_test[:20])
    assert_allclose(mean, value)
    assert np.all(np.isfinite(std))


def test_a_constant_column_is_ignored(waves):
    data = waves()
    X, X_test = np.insert(data.X, 1, 5.0, axis=1), np.insert(data.X_test, 1, 9.0, axis=1)
    assert_good(GPRegressor().fit(X, data.y), X_test, data.y_test)


@pytest.mark.parametrize("method", ["exact", "iterative", "local"])
def test_far_from_the_data_is_the_prior(method, waves):
    data = waves(400)
    model = GPRegressor(method=method).fit(data.X, data.y)
    mean, std = model.predict([[1e4, 1e4], [1e90, 0]], return_std=True)
    assert_allclose(mean, data.y.mean())
    assert_allclose(std**2, model.kernel_.variance + model.noise_)


def test_the_prior_mean_moves_to_a_floor(rng):
    X = rng.uniform(-6, 6, (300, 2)) * rng.choice([0.15, 1], (300, 1))
    y = 5 * np.exp(-((X**2).sum(axis=1) ** 2)) * (1 + np.sin(6 * X[:, 0]) / 2)
    assert abs(GPRegressor().fit(X, y + 0.05 * rng.normal(size=300)).mean_) < y.mean() / 2


def test_a_wild_input_does_not_set_the_scale(waves):
    data = waves()
    data.X[3, 0] = -999_999
    assert_good(GPRegressor().fit(data.X, data.y), data.X_test, data.y_test)


def test_an_outlier_is_named(waves):
    data = waves()
    data.y[17] = 1000
    with pytest.warns(UserWarning, match=r"row 17 \(1000\)"):
        GPRegressor().fit(data.X, data.y)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, sparse.csr_matrix, np.asfortranarray])
@pytest.mark.parametrize("extra", [0, 38])
def test_containers_change_nothing(form, extra, waves, rng):
    data = waves()
    X = np.hstack([data.X, rng.random((150, extra)) < 0.1])
    assert_allclose(
        moments(form(X), data.y, form(X[:9] + 0.1)), moments(X, data.y, X[:9] + 0.1), atol=1e-6
    )


@pytest.mark.parametrize("method", ["exact", "iterative", "local"])
def test_wide_sparse_rows(method, rng):
    X = sparse.random_array((600, 3000), density=0.002, rng=rng).tocsr()
    X = sparse.hstack([X, rng.normal(size=(600, 2))]).tocsr()
    y = np.sin(X[:, [-1]].toarray()[:, 0]) + 0.05 * rng.normal(size=600)
    assert GPRegressor(method=method).fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.85


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_bad_columns_are_named(frame, rng):
    a, b = rng.normal(size=(2, 20))
    model = GPRegressor().fit(frame({"a": a, "b": b}), a)
    for columns in ({"b": b, "a": a}, {"a": a}):
        with pytest.raises(ValueError, match="feature names"):
            model.predict(frame(columns))
    with pytest.raises(ValueError, match="column 'soil' of X holds text"):
        model.fit(frame({"a": a, "soil": ["clay"] * 20}), a)
    b[4] = np.nan
    with pytest.raises(ValueError, match="NaN in row 4, column 'b'"):
        model.fit(frame({"a": a, "b": b}), a)


def test_bad_values_are_located(rng):
    X, y = rng.normal(size=(20, 40)), rng.normal(size=20)
    with pytest.raises(ValueError, match="y contains NaN in row 3"):
        GPRegressor().fit(X, np.where(np.arange(20) == 3, np.nan, y))
    X[7, 35] = np.inf
    for form in (np.asarray, sparse.csr_array):
        with pytest.raises(ValueError, match="X contains inf in row 7, column 35"):
            GPRegressor().fit(form(X), y)


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("rows", "method"), [(2500, "exact"), (12_000, "iterative"), (100_000, "local")]
)
def test_fits_by_size_within_the_budget(rows, method, waves):
    data, small = waves(rows), waves(600)
    GPRegressor(method=method).fit(small.X, small.y)  # the compiler's memory is not the fit's
    model, peak = peak_of(lambda: GPRegressor(memory="80MB").fit(data.X, data.y))
    assert model.method_ == method
    assert peak < 80e6
    assert_good(model, data.X_test, data.y_test)


def test_predicting_many_rows_stays_within_the_budget(waves, rng):
    data, queries = waves(400), rng.uniform(-2, 2, (200_000, 2))
    model = GPRegressor(memory="40MB").fit(data.X, data.y)
    assert peak_of(lambda: model.predict(queries, return_std=True))[1] < 40e6
    with pytest.raises(ValueError, match="covariance of 200,000 rows needs"):
        model.predict(queries, return_cov=True)


def test_what_cannot_fit_is_refused_with_what_can(waves):
    data = waves(100_000)
    with pytest.raises(ValueError, match=r'needs 80\.2 GB .* 6\.0 GB.*method="iterative"'):
        GPRegressor(method="exact", memory="6GB").fit(data.X, data.y)


@pytest.mark.parametrize(("name", "rmse"), [("kin8nm", 0.27), ("power_plant", 0.2)])
def test_real_tables(name, rmse, shared_data, rng):
    table = np.load(shared_data / f"{name}.npz")
    train, test = np.split(rng.permutation(len(table["y"])), [6000])
    model = GPRegressor().fit(table["X"][train], table["y"][train])
    assert_good(model, table["X"][test], table["y"][test], r2=1 - rmse**2)


@pytest.mark.parametrize("rows", [30, 80])
def test_intervals_from_few_rows_allow_for_what_was_learned(rows, rng):
    covered = []
    for _ in range(30):
        X = rng.normal(size=(rows + 200, 5))
        y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.3 * rng.normal(size=len(X))
        lower, upper = GPRegressor().fit(X[:rows], y[:rows]).predict_interval(X[rows:])
        covered.append((lower < y[rows:]) & (y[rows:] < upper))
    assert 0.92 < np.mean(covered) < 0.97


@pytest.mark.parametrize(("rows", "method"), [(350_000, "local"), (450_000, "sparse")])
def test_rows_that_fill_the_budget(rows, method, waves):
    data, small = waves(rows), waves(6000)
    options = {"kernel": RBF(1.0, 2.0), "noise": 0.01, "optimize": method == "local"}
    GPRegressor(method=method, **options).fit(small.X, small.y)
    model, peak = peak_of(lambda: GPRegressor(memory="40MB", **options).fit(data.X, data.y))
    assert model.method_ == method
    assert peak < 40e6 + data.X.nbytes + data.y.nbytes
    assert_good(model, data.X_test, data.y_test)
