"""What the commands print: tables of results, and scores."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mercer.arrays import Array
from mercer.cli import note, one_line
from mercer.estimators.scores import classification_scores, interval, regression_scores

FORMULA = re.compile(r"\s*[-+=@].")
NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


def write_csv(table: pd.DataFrame, stream: Any) -> None:
    table.to_csv(stream, index=False, float_format="%.12g", lineterminator="\n")


def regression_table(mean: Array, std: Array, level: float) -> pd.DataFrame:
    lower, upper = interval(mean, std, level)
    return pd.DataFrame({"prediction": mean, "std": std, "lower": lower, "upper": upper})


def classification_table(classes: Array, probabilities: Array) -> pd.DataFrame:
    table = pd.DataFrame(probabilities, columns=[f"p_{one_line(str(name))}" for name in classes])
    if probabilities.dtype == bool:  # an SVM's choices
        table = table.iloc[:, :0]
    names = np.array([as_text(name) for name in classes], dtype=object)
    table.insert(0, "prediction", names[probabilities.argmax(axis=1)])
    return table


def as_text(name: Any) -> str:
    """A spreadsheet would run a cell such as "=A1" or "+ve" as a formula."""
    text = one_line(str(name))
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def regression_lines(y: pd.Series, mean: Array, std: Array) -> Iterator[str]:
    return _score_lines(len(y), regression_scores(y.to_numpy(), mean, std))


def classification_lines(y: pd.Series, classes: Array, probabilities: Array) -> Iterator[str]:
    """The scores, and the confusion matrix. A class that the model lacks is always an error."""
    names = pd.Index(classes, dtype=object)
    names = names.append(pd.Index(y[~y.isin(names)].unique(), dtype=object))
    label = names.get_indexer(y)
    known = label < len(classes)
    if not known.any():
        shown = ", ".join(map(repr, classes[:10].tolist())) + ", ..." * (len(classes) > 10)
        raise ValueError(f"no value of {y.name!r} is one of the model's classes: {shown}")
    if not known.all():
        note(
            f"{np.sum(~known):,} rows have a class that the model lacks, the first on line "
            f"{y.index[~known][0]}. They count as errors in the accuracy, and in no other score."
        )
    scores = classification_scores(label[known], probabilities[known].astype(float))
    if probabilities.dtype == bool:
        scores = {"accuracy": scores["accuracy"]}
    scores["accuracy"] *= known.mean()
    yield from _score_lines(len(y), scores)
    counts = np.zeros((len(names), len(classes)), dtype=int)
    np.add.at(counts, (label, probabilities.argmax(axis=1)), 1)
    titles = [one_line(str(name)) for name in names]
    matrix = pd.DataFrame(counts, titles, titles[: len(classes)])
    yield "\nconfusion matrix: a row for each true class, a column for each prediction"
    yield matrix.to_string()


def _score_lines(rows: int, scores: dict[str, float]) -> Iterator[str]:
    width = max(map(len, scores)) + 2
    yield f"{'rows':<{width}}{rows}"
    for name, value in scores.items():
        yield f"{name:<{width}}{value:.6g}"
