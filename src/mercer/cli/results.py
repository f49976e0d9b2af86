"""What the commands print: tables of results."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mercer.arrays import Array
from mercer.cli import one_line
from mercer.estimators.scores import interval

FORMULA = re.compile(r"\s*[-+=@].")
NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")


def write_csv(table: pd.DataFrame, stream: Any) -> None:
    write_parts([table], stream)


def write_parts(tables: Iterable[pd.DataFrame], stream: Any) -> None:
    for index, table in enumerate(tables):
        table.to_csv(
            stream, header=index == 0, index=False, float_format="%.12g", lineterminator="\n"
        )


def regression_table(
    mean: Array, std: Array, level: float, targets: Sequence[str] = ()
) -> pd.DataFrame:
    """With several targets, each column's name ends in its target's."""
    values = np.stack([mean, std, *interval(mean, std, level)], axis=-1).reshape(len(mean), -1)
    endings = [f"_{one_line(name)}" for name in targets] if len(targets) > 1 else [""]
    names = [
        name + ending for ending in endings for name in ("prediction", "std", "lower", "upper")
    ]
    return pd.DataFrame(values, columns=names)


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
