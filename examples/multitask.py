"""Four task covariances: cadmium from cheaper metals in the Jura, and exam scores by school.

python examples/multitask.py tasks.png jura.npz school.npz

The first file holds X, y, X_test and y_test, with cadmium, nickel and zinc in columns 0, 4 and 6.
The second holds X, y and task.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from mercer import MultiTaskGPRegressor

STRUCTURES = ("independent", "pooled", "combined", "learned")


def jura(path: str, structure: str) -> np.ndarray:
    """The errors at the test sites, where only nickel and zinc were measured."""
    with np.load(path) as table:
        X, Y = (np.r_[table[key], table[f"{key}_test"]].astype(float) for key in "Xy")
        known = len(table["X"])
    seen = Y[:, [0, 4, 6]]
    seen[known:, 0] = np.nan
    model = MultiTaskGPRegressor(task_covariance=structure).fit(X, seen)
    return model.predict(X[known:])[:, 0] - Y[known:, 0]


def school(path: str, structure: str) -> np.ndarray:
    """The errors on every fourth pupil."""
    with np.load(path) as table:
        X, y = np.c_[table["task"], table["X"]].astype(float), table["y"].astype(float)
    held = np.arange(len(y)) % 4 == 0
    model = MultiTaskGPRegressor(task_covariance=structure, task_column=0).fit(X[~held], y[~held])
    return model.predict(X[held]) - y[held]


def main(picture: str, *paths: str) -> None:
    figure = Figure(figsize=(10, 3), layout="constrained")
    titles = {jura: "Jura: RMSE of cadmium, mg/kg", school: "School: RMSE of the exam score"}
    for panel, (errors, title), path in zip(
        figure.subplots(1, 2), titles.items(), paths, strict=True
    ):
        scores = [np.sqrt(np.mean(errors(path, structure) ** 2)) for structure in STRUCTURES]
        panel.bar_label(panel.barh(STRUCTURES, scores), fmt="%.3g", label_type="center", color="w")
        panel.set_title(title)
        for structure, score in zip(STRUCTURES, scores, strict=True):
            print(f"{errors.__name__:8}{structure:13}{score:.3f}")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
