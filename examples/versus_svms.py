"""Errors of the GP classifier and of three tuned multi-class SVMs, on random 60/40 splits.

python examples/versus_svms.py errors.png iris.npz new_thyroid.npz wine.npz glass.npz

Each file holds arrays X and y.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit, cross_val_score
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mercer import GPClassifier


def contenders(width: int) -> dict:
    def tuned(model, prefix: str = "estimator__"):
        grid = {prefix + "C": [1, 10, 100], prefix + "gamma": np.array([0.1, 0.5, 2]) / width}
        return make_pipeline(StandardScaler(), GridSearchCV(model, grid, cv=3))

    return {
        "GPClassifier()": GPClassifier(),
        "SVM, one against one": tuned(SVC(), ""),
        "SVM, one against rest": tuned(OneVsRestClassifier(SVC())),
        "SVM, output codes": tuned(OutputCodeClassifier(SVC(), code_size=4, random_state=0)),
    }


def main(output: str, *paths: str, splits: int = 20) -> None:
    figure = Figure(figsize=(2.2 + 2.2 * len(paths), 2.8), layout="constrained")
    folds = StratifiedShuffleSplit(splits, test_size=0.4, random_state=0)
    panels = figure.subplots(1, len(paths), sharey=True, squeeze=False)[0]
    for panel, path in zip(panels, map(Path, paths), strict=True):
        with np.load(path) as table:
            X, y = table["X"].astype(float), table["y"]
        for name, model in contenders(X.shape[1]).items():
            errors = 100 * (1 - cross_val_score(model, X, y, cv=folds))
            spread = errors.std(ddof=1) / splits**0.5
            print(f"{path.stem:12}{name:23}{errors.mean():5.1f}% +- {spread:.1f}")
            panel.errorbar(errors.mean(), name, xerr=spread, fmt="o")
        panel.set(title=path.stem, xlabel="test error, %")
    panels[0].invert_yaxis()
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
