"""Read a column's cells as dates, or as times of day."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mercer.arrays import Array
from mercer.estimators.cells import GAPS, distinct, refuse

DATE_LIKE = re.compile(
    r"\d+[-/.]\d+[-/.]\d+|\d{4}[-/]\d\d$|\d\d?/\d{4}$|(?=.*\d{4}).*\b[a-z]{3,9}\b", re.IGNORECASE
)
SHORT_DATE = re.compile(r"\d\d?([-/. ])(\d\d?|[A-Z]{3})\1\d\d( \d\d?:\d\d(:\d\d)?)?")
CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?")
SAMPLED_TEXTS, LONGEST_DATE = 20, 50


def date_format(
    cells: pd.Series, preferred: str | None = None, day_first: bool | None = None
) -> str | None:
    """The format that reads most of these cells as dates, or None if they are not dates."""
    if cells.dtype.kind == "M":
        return "ISO8601"
    texts = pd.Series(
        [text.upper() for text in distinct(cells)[1] if text not in GAPS], dtype=object
    )
    formats = _guesses(texts[:SAMPLED_TEXTS].tolist(), preferred)
    if day_first is not None:
        formats = [
            form for form in formats if not re.match("%m.%d" if day_first else "%d.%m", form)
        ]
    readings = {form: _days(texts, form) for form in formats}
    counts = {form: np.isfinite(days).sum() for form, days in readings.items()}
    best = max(counts, key=counts.__getitem__, default=None)
    if best is None or counts[best] <= len(texts) / 2:
        return None
    for rival, days in readings.items():
        differ = np.abs(days - readings[best]) > 0
        if best not in ("ISO8601", preferred) and counts[rival] == counts[best] and differ.any():
            raise ValueError(
                f"column {cells.name!r} has dates such as {texts[differ.argmax()]!r} that may be "
                "day first or month first; give --dates day-first or --dates month-first (in "
                "Python, day_first)"
            )
    return best


def _guesses(texts: list[str], preferred: str | None) -> list[str]:
    short = next(filter(None, map(SHORT_DATE.fullmatch, texts)), None)
    texts = [text for text in texts if len(text) < LONGEST_DATE and DATE_LIKE.match(text)]
    if not texts and not short:
        return []
    with warnings.catch_warnings(action="ignore"):  # when a date rules out the order asked for
        guesses = {
            guess_datetime_format(case(text), dayfirst=first)
            for text in texts
            for case in (str.upper, str.title)
            for first in (False, True)
        }
    formats = ["ISO8601", preferred, *sorted(guess for guess in guesses if guess and "%Y" in guess)]
    if short:
        clock = " %H:%M" * bool(short[3]) + ":%S" * bool(short[4])
        orders = (("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%d", "%b", "%y"))
        formats += [short[1].join(order) + clock for order in orders]
    return [form for form in dict.fromkeys(formats) if form and not re.match("%Y.%d", form)]


def days(cells: pd.Series, form: str) -> Array:
    """Days since 1970, with NaN for gaps."""
    if cells.dtype.kind == "M":
        return _days(cells, None)
    codes, texts = distinct(cells)
    values = _days(
        pd.Series([re.sub(r"(?<=^\d{8})\.0$", "", text).upper() for text in texts], dtype=object),
        form,
    )
    refuse(cells, (np.isnan(values) & ~np.array([text in GAPS for text in texts]))[codes], "dates")
    return values[codes]


def are_compact(values: Array) -> bool:
    """Whether these numbers all spell dates, as 20240131 does."""
    if len(values) < 6 or not 18e6 < values.min() < values.max() < 22e6 or np.any(values % 1):
        return False
    return bool(
        np.isfinite(_days(pd.Series(np.unique(values).astype(int).astype(str)), "%Y%m%d")).all()
    )


def as_dates(days: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(days * 86_400_000).astype("datetime64[ms]"))


def following(known: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
    """The next dates at the usual step, which may be in months or in working days."""
    step: Any = pd.Series(known).diff().median()
    if (months := round(step.days / 30.44)) and abs(step.days - 30.44 * months) < 2:
        step = (
            pd.offsets.MonthEnd(months)
            if known.is_month_end.all()
            else pd.DateOffset(months=months)
        )
    elif step == pd.Timedelta(days=1) and len(known) > 10 and known.day_of_week.max() < 5:
        step = pd.offsets.BDay()
    try:
        if (known[-1] + count * step).year > 9999:
            raise OverflowError
    except (OverflowError, ValueError):
        raise ValueError(f"{count:,} steps ahead is past the year 9999") from None
    return pd.date_range(known[-1], periods=count + 1, freq=step, unit="ms")[1:]


def try_hours(cells: pd.Series) -> tuple[Array, Array]:
    """Times such as 14:30 or 2:30 pm in hours, and which cells are neither that nor a gap."""
    codes, texts = distinct(cells)

    def hours(text: str) -> float:
        if not (clock := CLOCK.fullmatch(text)):
            return np.nan
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else int(clock[1])
        return hour + int(clock[2]) / 60 + float(clock[3] or 0) / 3600

    values = np.array([hours(text) for text in texts])
    return values[codes], (np.isnan(values) & ~np.array([text in GAPS for text in texts]))[codes]


def _days(cells: pd.Series, form: str | None) -> Array:
    times = pd.to_datetime(cells, format=form, errors="coerce", utc=True).dt.tz_localize(None)
    return (times.to_numpy("datetime64[us]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
