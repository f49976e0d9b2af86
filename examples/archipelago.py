"""Two moons with three labels each: a classifier of the labels alone, and Archipelago.

python examples/archipelago.py islands.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.metrics import log_loss

from mercer import Archipelago, GPClassifier


def main(picture: str) -> None:
    X, y = make_moons(160, noise=0.09, random_state=1)
    known = np.concatenate([np.flatnonzero(y == label)[:3] for label in (0, 1)])
    few = np.where(np.isin(np.arange(len(y)), known), y, np.nan)
    models = [GPClassifier().fit(X[known], y[known]), Archipelago().fit(X, few)]
    grid = np.meshgrid(np.linspace(-1.7, 2.7, 120), np.linspace(-1.2, 1.7, 90))
    figure = Figure(figsize=(10.5, 3.8), layout="constrained")
    for axes, model in zip(figure.subplots(1, 2, sharey=True), models, strict=True):
        name, loss = type(model).__name__, log_loss(y, model.predict_proba(X))
        print(f"{name}: log loss {loss:.3f}")
        chance = model.predict_proba(np.reshape(grid, (2, -1)).T)[:, 1].reshape(grid[0].shape)
        shading = axes.contourf(*grid, chance, np.linspace(0, 1, 11), cmap="coolwarm")
        axes.plot(*X.T, "k.", markersize=3)
        axes.scatter(*X[known].T, 80, y[known], cmap="bwr", edgecolors="white", zorder=3)
        axes.set_title(f"{name}: log loss {loss:.2f}")
    figure.colorbar(shading, label="probability of the red class")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
