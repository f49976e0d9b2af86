"""The exact GP beside four approximations on 12 inducing inputs or rows.

python examples/sparse_approximations.py sparse.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer import GPRegressor

NAMES = {
    "exact": "Exact",
    "sparse": "Titsias",
    "committee": "Committee",
    "sor": "Subset of regressors",
    "subset": "Subset of the rows",
}


def main(picture: str) -> None:
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 4, 300), rng.uniform(6, 10, 300))
    y, grid = np.sin(1.5 * x) + 0.2 * rng.normal(size=600), np.linspace(-3, 13, 300)
    figure = Figure(figsize=(8, 10), layout="constrained")
    panels = figure.subplots(len(NAMES), sharex=True, sharey=True)
    for panel, (method, name) in zip(panels, NAMES.items(), strict=True):
        model = GPRegressor("rbf", method=method, n_inducing=12).fit(x[:, None], y)
        panel.plot(x, y, ".", color="0.7", markersize=2)
        panel.plot(grid, model.predict(grid[:, None]))
        panel.fill_between(grid, *model.predict_interval(grid[:, None]), alpha=0.25)
        if model.inducing_points_ is not None:
            panel.plot(Z := model.inducing_points_[:, 0], 0 * Z - 2.6, "k^")
        panel.set(title=name, ylim=(-3, 3))
        error = np.sqrt(np.mean((model.predict(x[:, None]) - np.sin(1.5 * x)) ** 2))
        print(f"{name:22}error {error:.3f}")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
