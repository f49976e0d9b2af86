import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

from mercer import Forecaster, GPRegressor, load, save
from mercer.inference.series import fitting
from mercer.inference.series.features import Design
from mercer.inference.series.noise import Noise


def dates(count, step):
    return pd.DataFrame({"day": pd.date_range("2019-01-01", periods=count, freq=step)})


def test_the_noise_equals_dense_algebra(rng):
    times, new, white = np.sort(rng.random(9)), np.linspace(-0.3, 1.3, 12), rng.uniform(0.1, 1, 9)
    noise, B, new = Noise(times, 0.3, white), rng.normal(size=(9, 2)), np.append(new, times[3])
    C = np.exp(-np.abs(times[:, None] - times) / 0.3) + np.diag(white)
    K = np.exp(-np.abs(new[:, None] - times) / 0.3)
    assert_allclose(noise.solve(B), np.linalg.solve(C, B))
    assert_allclose(noise.log_determinant(), np.linalg.slogdet(C)[1])
    places, weights, variance = noise.bridge(new)
    assert_allclose(
        np.sum(weights[..., None] * noise.smooth(B)[places], 0), K @ np.linalg.solve(C, B)
    )
    assert_allclose(variance, 1 - np.vecdot(K, np.linalg.solve(C, K.T).T))


def test_the_posterior_is_that_of_a_dense_gp_on_the_unmerged_rows(rng):
    t, others = np.r_[0, 1, np.repeat(rng.random(15), 2)], np.empty((32, 0))
    y = np.sin(20 * t) + np.abs(3 * t - 1) + 0.1 * rng.normal(size=32)
    model = fitting.solver(data := fitting.merged(t, others, y), Design(3, 0.1, (0.3,)))(0.2, 0.5)
    Phi, new = model.features(data.t, data.others), np.array([0.4, 0.77, 1.0])
    prior = 1 / np.diag(np.linalg.inv(model.covariance) - Phi.T @ model.noise.solve(Phi))
    Phi, both = model.features(np.r_[t, new], np.empty((35, 0))), np.r_[t, new]
    C = Phi * prior @ Phi.T + np.exp(-np.abs(both[:, None] - both) / 0.2) + 0.5 * np.eye(35)
    gain = np.linalg.solve(C[:32, :32], C[:32, 32:]).T
    mean, variance = model.moments(new, others[:3], False)
    assert_allclose(mean, gain @ y, atol=1e-4)
    assert_allclose(variance, model.scale * np.diag(C[32:, 32:] - gain @ C[:32, 32:]), rtol=1e-3)


def test_the_calendars_seasons_are_found_in_any_order_of_rows(rng, tmp_path):
    X, t = dates(900, "D"), np.arange(900)
    clean = 1e4 * (t / 100 + 3 * (X.day.dt.day_of_week > 4) + 4 * np.sin(t / 58.13))
    y, order = clean + 1e4 * lfilter([1], [1, -0.5], rng.normal(size=900)), rng.permutation(800)
    model = Forecaster().fit(X.iloc[order], y[order])
    assert_allclose(model.seasons_, [7, 365.2425])
    ahead = model.forecast(100)
    assert np.array_equal(ahead.time, X.day[800:])
    assert np.sqrt(np.mean((ahead.prediction.to_numpy() - clean[800:]) ** 2)) < 6e3
    assert np.mean((ahead.lower.to_numpy() < y[800:]) & (y[800:] < ahead.upper.to_numpy())) > 0.88
    save(model, tmp_path / "model")
    later = pl.DataFrame({"day": X.day[800:].to_numpy()})
    assert_allclose(load(tmp_path / "model").predict(later), ahead.prediction)


def test_another_period_and_another_column_are_found(rng):
    t, dose = np.sort(rng.uniform(0, 400, 300)), rng.normal(size=300)
    y = 3 * np.sin(t / 5.3) + 2 * dose + 0.5 * rng.normal(size=300)
    model = (
        Forecaster(1)
        .fit(np.c_[dose, t][:200], y[:200])
        .partial_fit(np.c_[dose, t][200:250], y[200:250])
    )
    assert_allclose(model.seasons_, [2 * np.pi * 5.3], rtol=0.01)
    assert model.score(np.c_[dose, t][250:], y[250:]) > 0.9
    with pytest.raises(ValueError, match="uses other columns"):
        model.forecast(3)


def test_a_random_walk_has_no_season_and_honest_intervals(rng):
    walks = rng.normal(size=(12, 130)).cumsum(axis=1)
    models = [Forecaster().fit(dates(120, "D"), walk[:120]) for walk in walks]
    assert sum(len(model.seasons_) for model in models) <= 1
    ahead = np.array([model.forecast(10)[["prediction", "std"]] for model in models])
    assert 0.6 < np.std((walks[:, 120:] - ahead[..., 0]) / ahead[..., 1]) < 1.4
    assert np.median(ahead[:, -1, 1] / ahead[:, 0, 1]) > 1.8


@pytest.mark.parametrize("step", ["MS", "ME", "QS", "YE", "B", "W", "15min"])
def test_a_forecast_keeps_the_step(step):
    X = dates(24, step)
    ahead = Forecaster().fit(X[:20], np.full(20, 5.0)).forecast(4)
    assert np.array_equal(ahead.time, X.day[20:])
    assert_allclose(ahead.prediction, 5)


@pytest.mark.parametrize("kind", [Forecaster, GPRegressor])
def test_a_log_target_gives_the_lognormal_of_the_plain_model(kind, rng):
    X = np.arange(40.0)[:, None]
    y = np.exp(X[:, 0] / 10 + 0.3 * rng.normal(size=40))
    model = kind(log_target=True).fit(X, y)
    center, spread = kind().fit(X, np.log(y)).predict(X, return_std=True)
    truth = stats.lognorm(spread, scale=np.exp(center))
    assert_allclose(model.predict(X, return_std=True), [truth.mean(), truth.std()])
    assert_allclose(model.predict_interval(X, 0.9), truth.interval(0.9))
    assert_allclose(model.predict_distribution(X).log_density(y), truth.logpdf(y))
    if kind is GPRegressor:
        covariance = model.predict(X[:3], return_cov=True)[1]
        assert_allclose(
            np.cov(model.sample_y(X[:3], 50_000)), covariance, atol=0.03 * covariance.max()
        )
    with pytest.raises(ValueError, match="not positive in row 1"):
        model.partial_fit(X[:2], [1.0, 0.0])
