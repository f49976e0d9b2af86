"""What the commands print: tables of results, and JSON."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import IO, Any

import click
import numpy as np
import pandas as pd

from mercer.arrays import Array, spans
from mercer.cli import one_line
from mercer.estimators.cells import find_column, name_key
from mercer.estimators.scores import Predictive

FORMULA = re.compile(r"\s*[-+=@].")
NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
SPECIAL = re.compile('[",;]')  # some spreadsheets split at semicolons


def write_csv(table: pd.DataFrame, stream: IO[bytes]) -> None:
    write_parts((table[rows] for rows in spans(len(table), 20_000)), stream)


def write_parts(tables: Iterable[pd.DataFrame], stream: IO[bytes]) -> None:
    """One format string for a whole part, which takes a third of the time of pandas's writer."""
    for index, table in enumerate(tables):
        if index == 0:
            stream.write((",".join(map(_quoted, table.columns)) + "\n").encode())
        cells, forms = np.empty(table.shape, object), []
        for place, (_, column) in enumerate(table.items()):
            forms.append("%.12g" if column.dtype.kind in "fiu" else "%s")
            cells[:, place] = column if forms[-1] != "%s" else _each_once(column, _quoted)
        stream.write(((",".join(forms) + "\n") * len(table) % tuple(cells.flat)).encode())


def regression_table(found: Predictive, level: float, targets: Sequence[str] = ()) -> pd.DataFrame:
    """With several targets, each column's name ends in its target's."""
    endings = [f"_{one_line(name)}" for name in targets] if len(targets) > 1 else [""]
    columns = found.columns(level)
    return pd.DataFrame(
        {name + ending: columns[name][:, i] for i, ending in enumerate(endings) for name in columns}
    )


def classification_table(classes: Array, probabilities: Array) -> pd.DataFrame:
    table = pd.DataFrame(probabilities, columns=[f"p_{one_line(str(name))}" for name in classes])
    if probabilities.dtype == bool:  # an SVM's choices
        table = table.iloc[:, :0]
    names = np.array([as_text(name) for name in classes], dtype=object)
    table.insert(0, "prediction", names[probabilities.argmax(axis=1)])
    return table


def beside(X: pd.DataFrame, keep: Sequence[str], result: pd.DataFrame) -> pd.DataFrame:
    """The result, after these columns of the table."""
    kept = {}
    for name in (find_column(name, X.columns) for name in keep):
        if name_key(name) in map(name_key, result.columns):
            raise ValueError(
                f"the result has a column {name!r} of its own; rename that of the table"
            )
        kept[as_text(name)] = _each_once(X[name], as_text)
    return pd.concat([pd.DataFrame(kept, dtype=object), result], axis=1) if kept else result


def as_text(name: Any) -> str:
    """A spreadsheet would run a cell such as "=A1" or "+ve" as a formula."""
    text = one_line(str(name))
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def print_json(facts: Any) -> None:
    """A number that is not finite is null."""
    text = json.dumps(facts, default=lambda value: value.tolist())
    click.echo(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))


def _each_once(column: pd.Series, spell: Any) -> Array:
    codes, values = pd.factorize(column)
    return np.array([*map(spell, values), ""], dtype=object)[codes]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if SPECIAL.search(text) else text
