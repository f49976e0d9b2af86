"""The density of the galaxies' velocities, or of Old Faithful's eruptions, beside a smoother's.

python examples/density.py density.png galaxies.npz

The file holds X, with one or two columns, and may hold feature_names.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KernelDensity

from mercer import GPDensity


def main(picture: str, path: str) -> None:
    with np.load(path) as table:
        X, names = table["X"].astype(float), table.get("feature_names", ["x", "y"])
    train, test = train_test_split(X, test_size=0.2, random_state=0)
    spread, widths = train.std(axis=0), {"bandwidth": np.logspace(-1.5, 0, 20)}
    smoother = GridSearchCV(KernelDensity(), widths).fit(train / spread)
    estimates = {
        "GPDensity": GPDensity().fit(train).score_samples,
        "KernelDensity": lambda X: smoother.score_samples(X / spread) - np.log(spread).sum(),
    }
    grid = np.meshgrid(*np.linspace(X.min(axis=0) - spread, X.max(axis=0) + spread, 150).T)
    figure = Figure(figsize=(10, 4), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (name, log_density) in zip(panels, estimates.items(), strict=True):
        print(f"{name}: held-out log loss {-log_density(test).mean():.3f}")
        density = np.exp(log_density(np.column_stack([each.ravel() for each in grid])))
        if len(grid) == 1:
            axes.fill_between(grid[0], density, alpha=0.5)
            axes.plot(X, 0 * X, "k|")
        else:
            axes.contourf(*grid, density.reshape(grid[0].shape), 12, cmap="Blues")
            axes.plot(*X.T, "k.", markersize=2)
        axes.set(title=name, xlabel=names[0], ylabel=names[1] if len(grid) > 1 else "density")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
