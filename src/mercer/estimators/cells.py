"""Read a column's cells as numbers or labels. Each distinct cell is read once."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mercer.arrays import Array
from mercer.estimators import numerals
from mercer.estimators.validation import row_name

GAPS = {"", *"na n/a #n/a n.a. nan <na> nat null missing ? . - -- \u2013 \u2014".split()}  # noqa: SIM905
NUMBER_GAPS = GAPS | {"none"}  # among labels, "none" is a label
TRUTHS = {"true": 1.0, "false": 0.0}
WITH_UNIT = re.compile(r"([-+]?[\d.,]*\d) ?([^\W\d_][\w/]{0,7}|°[cf]?)\.?")


def fold(text: Any) -> str:
    """Text without the differences of case, spacing and Unicode form that people do not mean."""
    plain = unicodedata.normalize("NFKC", str(text)).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(plain.split()).casefold()


def name_key(name: Any) -> str:
    """Makes "Model Year" and "model_year" one name."""
    return fold(re.sub(r"[_-]", " ", str(name)))


def find_column(name: Hashable, columns: Sequence[Any]) -> Any:
    if name in columns:
        return name
    matches = [column for column in columns if name_key(column) == name_key(name)]
    if not matches and f"column {name}" in columns:
        return f"column {name}"
    if len(matches) != 1:
        shown = ", ".join(map(repr, list(columns)[:30])) + ", ..." * (len(columns) > 30)
        raise ValueError(f"there is no column {name!r}; the columns are {shown}")
    return matches[0]


def refuse_repeated_names(names: pd.Index) -> None:
    if names.has_duplicates:
        raise ValueError(f"two columns are named {names[names.duplicated()][0]!r}")


def refuse(cells: pd.Series, broken: Array, expected: str) -> None:
    if broken.any():
        row = int(broken.argmax())
        raise ValueError(
            f"column {cells.name!r} should hold {expected}, but {row_name(cells.index, row)} has "
            f"{str(cells.iloc[row])[:60]!r}"
        )


def try_numbers(cells: pd.Series, unit: str = "") -> tuple[Array, Array]:
    """The values, with NaN for gaps, and which cells are neither a number nor a gap."""
    if cells.dtype.kind == "m":
        cells = cells / pd.Timedelta(days=1)
    if cells.dtype.kind in "fiub":
        values = cells.to_numpy(float)  # a missing value becomes NaN
        return values, np.isinf(values)
    codes, texts = distinct(cells)

    def value(text: str) -> float:
        text = text.removesuffix(".").removesuffix(unit) if unit else text
        if (plain := _number(text)) == plain or (dressed := numerals.number(text, ".")) is None:
            return plain
        return dressed

    values = np.array([value(text) for text in texts])
    broken = ~np.isfinite(values) & ~np.array([text in NUMBER_GAPS for text in texts])
    return values[codes], broken[codes]


def numbers(cells: pd.Series, unit: str = "") -> Array:
    values, broken = try_numbers(cells, unit)
    refuse(cells, broken, f"numbers in {unit}" if unit else "finite numbers")
    return values


def usual_unit(cells: pd.Series) -> str:
    """What follows the number in most of the different cells, as in "39.1 mm"."""
    texts = [] if cells.dtype.kind in "fiubmM" else distinct(cells[:2000])[1]
    units = Counter(match[2] for text in texts if (match := WITH_UNIT.fullmatch(text)))
    return next((unit for unit, count in units.items() if count > max(0.8 * len(texts), 5)), "")


def labels(cells: pd.Series) -> Array:
    """Folded text, with "" for a gap. A number is spelled one way, so that 1 and "01" match."""
    codes, texts = distinct(cells)

    def label(text: str) -> str:
        value = _number(text)
        return "" if text in GAPS else f"{value:.15g}" if abs(value) < 1e15 else text.rstrip(".")

    return np.array([label(text) for text in texts], dtype=object)[codes]


def distinct(cells: pd.Series) -> tuple[Array, list[str]]:
    codes, values = pd.factorize(cells)
    return codes, [*map(fold, values), ""]  # a gap has the code -1


def _number(text: str) -> float:
    try:
        return np.nan if "_" in text else float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return TRUTHS.get(text, np.nan)
