"""The oil flow data in two dimensions: by PCA, by the GPLVM, and by sampling its latents.

python examples/oil_flow.py oil.png oil_flow.npz

The file holds X and the classes y, which only colour the points.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from mercer import GPLVM, PPCA


def main(picture: str, path: str, sampled: int = 150, sweeps: int = 400) -> None:
    with np.load(path) as table:
        order = np.random.default_rng(0).permutation(len(table["X"]))
        X, y = table["X"][order], table["y"][order].astype(int)
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    panels, colours = figure.subplots(1, 3), np.array([f"C{label}" for label in y])
    chain = GPLVM(method="mcmc", max_sweeps=sweeps).fit(X[:sampled])
    draws = chain.samples_[: len(chain.samples_) // chain.n_chains]
    for draw in draws[::4]:
        panels[2].scatter(*draw.T, c=colours[:sampled], s=6, alpha=0.12, linewidths=0)
    found = {"PCA": PPCA().fit_transform(X), "GPLVM": GPLVM().fit_transform(X)}
    for axes, (name, Z) in zip(panels, (found | {"MCMC": draws[-1]}).items(), strict=True):
        errors = np.sum(y[KDTree(Z).query(Z, 2)[1][:, 1]] != y[: len(Z)])
        print(f"{name}, {len(Z)} rows: nearest-neighbour errors {errors}")
        axes.scatter(*Z.T, c=colours[: len(Z)], s=9, linewidths=0)
        axes.set(title=f"{name}: {errors} errors in {len(Z):,}", xticks=[], yticks=[])
    panels[2].set_xlabel(f"one chain's draws, and its last; R-hat {chain.r_hat_:.2f}")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
