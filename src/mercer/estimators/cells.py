"""Read a column's cells as numbers, dates or labels. Each distinct cell is read once."""

import re
import unicodedata
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mercer.arrays import Array
from mercer.estimators.validation import row_name

GAPS = {"", *"na n/a #n/a n.a. nan <na> nat null missing ? . - -- \u2013 \u2014".split()}  # noqa: SIM905
NUMBER_GAPS = GAPS | {"none"}  # among labels, "none" is a label
TRUTHS = {"true": 1.0, "false": 0.0}
DATE_LIKE = re.compile(
    r"\d+[-/.]\d+[-/.]\d+|\d{4}-\d\d$|(?=.*\d{4}).*\b[a-z]{3,9}\b", re.IGNORECASE
)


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


def try_numbers(cells: pd.Series) -> tuple[Array, Array]:
    """The values, with NaN for gaps, and which cells are neither a number nor a gap."""
    if cells.dtype.kind in "fiub":
        values = cells.to_numpy(float, na_value=np.nan)
        return values, np.isinf(values)
    codes, texts = _distinct(cells)
    values = np.array([_number(text) for text in texts])
    broken = ~np.isfinite(values) & ~np.array([text in NUMBER_GAPS for text in texts])
    return values[codes], broken[codes]


def numbers(cells: pd.Series) -> Array:
    values, broken = try_numbers(cells)
    refuse(cells, broken, "finite numbers")
    return values


def labels(cells: pd.Series) -> Array:
    """Folded text, with "" for a gap. A number is spelled one way, so that 1 and "01" match."""
    codes, texts = _distinct(cells)

    def label(text: str) -> str:
        value = _number(text)
        return "" if text in GAPS else f"{value:.15g}" if abs(value) < 1e15 else text.rstrip(".")

    return np.array([label(text) for text in texts], dtype=object)[codes]


def date_format(cells: pd.Series, preferred: str | None = None) -> str | None:
    """The format that reads most of these cells as dates, or None if they are not dates."""
    if cells.dtype.kind == "M":
        return "ISO8601"
    texts = pd.Series(
        [text.upper() for text in _distinct(cells)[1] if text not in GAPS], dtype=object
    )
    samples = [
        case(text)
        for text in texts[:20]
        if DATE_LIKE.match(text)
        for case in (str.upper, str.title)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns when a date rules out the order asked for
        guesses = {
            guess_datetime_format(text, dayfirst=first)
            for text in samples
            for first in (False, True)
        }
    formats = ["ISO8601", preferred, *sorted(guess for guess in guesses if guess and "%Y" in guess)]
    if samples and (short := re.fullmatch(r"\d\d?([-/.])\d\d?\1\d\d", samples[0])):
        formats += [short[1].join(order) for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"))]
    formats = [form for form in formats if form and not re.match("%Y.%d", form)] if samples else []
    readings = {form: _dates(texts, form) for form in formats}
    counts = {form: np.isfinite(days).sum() for form, days in readings.items()}
    best = max(counts, key=counts.__getitem__, default=None)
    if best is None or counts[best] <= len(texts) / 2:
        return None
    for rival, days in readings.items():
        differ = np.abs(days - readings[best]) > 0
        if best not in ("ISO8601", preferred) and counts[rival] == counts[best] and differ.any():
            raise ValueError(
                f"column {cells.name!r} has dates such as {texts[differ.argmax()]!r} that may be "
                "day first or month first; write them as year-month-day"
            )
    return best


def days(cells: pd.Series, preferred: str) -> Array:
    """Days since 1970, with NaN for gaps."""
    if cells.dtype.kind == "M":
        return _dates(cells, None)
    codes, texts = _distinct(cells)
    form = date_format(cells, preferred) or preferred
    values = _dates(pd.Series([text.upper() for text in texts], dtype=object), form)
    refuse(cells, (np.isnan(values) & ~np.array([text in GAPS for text in texts]))[codes], "dates")
    return values[codes]


def _distinct(cells: pd.Series) -> tuple[Array, list[str]]:
    codes, values = pd.factorize(cells)
    return codes, [*map(fold, values), ""]  # a gap has the code -1


def _number(text: str) -> float:
    try:
        return np.nan if "_" in text else float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return TRUTHS.get(text, np.nan)


def _dates(cells: pd.Series, form: str | None) -> Array:
    times = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
    return (
        times.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "D")
    ) / np.timedelta64(1, "D")
