"""What the commands share in reading their inputs and guarding their outputs."""

from pathlib import Path

import numpy as np
import pandas as pd

from mercer.cli import note
from mercer.estimators import cells


def refuse_overwrite(output: Path, *inputs: Path) -> None:
    for path in inputs:
        if output.is_file() and output.samefile(path):
            raise ValueError(f"{output} is an input of this command; choose another output")


def split_target(table: pd.DataFrame, target: str) -> tuple[pd.DataFrame, pd.Series]:
    """The rows that have a target, and its values."""
    column = table[cells.find_column(target, table.columns)]
    values, broken = cells.try_numbers(column)
    known = np.isfinite(values)
    if broken.sum() > known.sum():
        raise ValueError(f"the target {column.name!r} holds text, and regression needs numbers")
    cells.refuse(column, broken, "finite numbers")
    if not known.any():
        raise ValueError(f"the target {column.name!r} is empty")
    if not known.all():
        first = table.index[~known][0]
        note(f"Left out {np.sum(~known):,} rows with no target, the first on line {first}.")
    y = pd.Series(values, table.index, name=column.name)
    return table[known].drop(columns=column.name), y[known]
