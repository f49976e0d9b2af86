"""`mercer demo`."""

import time

import numpy as np
from rich.console import Console
from rich.table import Column, Table
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from mercer.cli import brevity
from mercer.estimators.regressor import GPRegressor
from mercer.estimators.scores import interval, regression_scores


def run() -> None:
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    brevity.by_rows(len(y))
    console = Console(highlight=False)
    console.print("Progress of diabetes after one year, from ten raw measurements.")
    console.print("Data: Efron, Hastie, Johnstone and Tibshirani (2004), as in scikit-learn.\n")
    console.print("    GPRegressor().fit(X, y).predict(X_test, return_std=True)\n")
    began = time.perf_counter()
    model = GPRegressor().fit(X, y)
    mean, std = model.predict(X_test, return_std=True)
    seconds = time.perf_counter() - began
    console.print(f"Fitted {len(y)} patients by the {model.method_} method in {seconds:.2f} s.\n")

    patients = _table("The first held-out patients", "actual", "predicted", "95% from", "to")
    for row in np.column_stack([y_test, mean, *interval(mean, std, 0.95)])[:8]:
        patients.add_row(*(f"{value:.0f}" for value in row))
    scores = _table(f"All {len(y_test)} held-out patients", "score", "mercer", "training mean")
    baseline = regression_scores(y_test, np.full_like(mean, y.mean()), np.full_like(std, y.std()))
    for name, value in regression_scores(y_test, mean, std).items():
        scores.add_row(name, f"{value:.2f}", f"{baseline[name]:.2f}")
    console.print(patients, scores)


def _table(title: str, *headers: str) -> Table:
    return Table(*(Column(header, justify="right") for header in headers), title=title)
