"""Learn a walk from motion capture, and continue a trial that was held out.

python examples/generate_walk.py walk.png mocap_walk.npz

The file holds X, with the root's position and then angles at 120 Hz; trial; and feature_names.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer import GPDM

GIVEN, AHEAD = 20, 150


def main(picture: str, path: str) -> None:
    with np.load(path) as table:
        X, trial, names = table["X"][::4, 3:], table["trial"][::4], table["feature_names"][3:]
    held = trial == trial[-1]
    model, walk = GPDM().fit(X[~held], sequence=trial[~held]), X[held]
    mean = model.generate(AHEAD, after=walk[:GIVEN])
    draws = model.generate(AHEAD, after=walk[:GIVEN], n_samples=8)
    print(
        f"RMSE over 30 frames {np.sqrt(np.mean((mean[:30] - walk[GIVEN : GIVEN + 30]) ** 2)):.2f}"
    )
    figure = Figure(figsize=(12, 5), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(2, 3))
    space = left.add_subplot(projection="3d", title="The latent space")
    for index, each in enumerate(np.unique(trial[~held])):
        label = None if index else "training trials"
        space.plot(*model.embedding_[trial[~held] == each].T, "0.6", linewidth=1, label=label)
    space.plot(*model.transform(mean).T, "C0.", markersize=4, label="generated")
    space.legend()
    frames, panels = np.arange(GIVEN, GIVEN + AHEAD), right.subplots(3, sharex=True)
    for axes, column in zip(panels, np.argsort(-X.std(axis=0))[:6:2], strict=True):
        axes.plot(frames, draws[:, :, column].T, "C0", alpha=0.15, linewidth=1)
        axes.plot(frames, mean[:, column], "C0", label="generated: the mean, and draws")
        axes.plot(walk[:, column], "k.", markersize=4, label="the held-out trial")
        axes.set_ylabel(f"{names[column]}, degrees")
    panels[0].legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    panels[-1].set_xlabel("frame, at 30 Hz")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
