"""Forecast CO2 at Mauna Loa with a sum of trend, seasonal and short-term kernels.

    python examples/co2.py co2.npz co2.png

The input holds X, the decimal year as a column, and y, the concentration in ppm. The weekly record
is by C. D. Keeling and T. P. Whorf; it also ships as `statsmodels.datasets.co2`.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer import GPRegressor
from mercer.kernels import RBF, Matern, Periodic, Polynomial

HELD_OUT_YEARS, FURTHER_YEARS = 5, 10


def main(source: str, picture: str) -> None:
    with np.load(source) as record:
        year, ppm = record["X"].astype(float), record["y"].astype(float)
    past = year[:, 0] < year.max() - HELD_OUT_YEARS

    # A quadratic carries the growth onwards, and a rough part lets the series wander from it.
    trend = Polynomial(degree=2) + Matern(lengthscale=10.0, nu=1.5)
    season = RBF(lengthscale=100.0) * Periodic(period=1.0, fixed=["period"])
    weather = Matern(lengthscale=1.0, nu=0.5)
    model = GPRegressor(trend + season + weather).fit(year[past], ppm[past])

    lower, upper = model.predict_interval(year[~past])
    error = np.sqrt(np.mean((model.predict(year[~past]) - ppm[~past]) ** 2))
    covered = np.mean((lower < ppm[~past]) & (ppm[~past] < upper))
    print(model.kernel_)
    print(f"Last {HELD_OUT_YEARS} years: RMSE {error:.2f} ppm, 95% intervals cover {covered:.0%}")

    future = np.linspace(year[past].max(), year.max() + FURTHER_YEARS, 800)[:, None]
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(year[past], ppm[past], ".", color="0.35", markersize=2, label="fitted")
    axes.fill_between(
        future[:, 0], *model.predict_interval(future), alpha=0.25, label="95% interval"
    )
    axes.plot(future, model.predict(future), linewidth=1, label="forecast")
    axes.plot(year[~past], ppm[~past], ".", color="C3", markersize=2, label="held out")
    axes.set(xlabel="Year", ylabel="CO$_2$ (ppm)", title="Carbon dioxide at Mauna Loa")
    axes.legend(markerscale=4)
    figure.savefig(picture, dpi=130)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
