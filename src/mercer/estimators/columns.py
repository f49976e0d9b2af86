"""What kind of thing a table's column holds, and the numbers that it becomes."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mercer.arrays import Array
from mercer.estimators import cells as read
from mercer.estimators import dates, terms
from mercer.estimators.terms import Terms

MOST_LEVELS, FEW_LEVELS, CALENDAR_ROWS = 64, 12, 50
CYCLES = {1.0: "day", 7.0: "week", 365.2425: "year"}
KEY_NAME = re.compile(r"(.* )?(id|uid|uuid|key)|id .*")
COUNTER_NAME = re.compile(r"index|idx|row ?(names?|number)?|n[or]\.?|#|unnamed: 0|column 1")


@dataclass(frozen=True)
class Column:
    """How one column of the table is taken."""

    name: Any
    kind: str  # "number", "date", "time", "category", "text" or "unused"
    fill: float = 0.0  # stands in for a gap
    marks_gaps: bool = False  # whether a further column says where the gaps were
    levels: tuple[str, ...] = ()
    date_format: str = ""
    reason: str = ""  # why it is unused
    unit: str = ""  # written after each number
    knee: float = 0.0  # if not 0, numbers well above it count by their logarithm
    cycles: tuple[float, ...] = ()  # in days, of which a date's phase is given
    terms: Terms | None = None

    def names(self) -> list[str]:
        scores = range(1, self.terms.weights.shape[1] + 1) if self.terms else []
        own = [f"{self.name}={level}" for level in self.levels]
        if self.kind in ("number", "date", "time"):
            own = [f"asinh {self.name}" if self.knee else str(self.name)]
            own += [f"{self.name} is missing"] * self.marks_gaps
            own += [
                f"{wave} {CYCLES[days]} of {self.name}"
                for days in self.cycles
                for wave in ("cos", "sin")
            ]
        own += [f"length of {self.name}"] * (self.kind == "text")
        return own + [f"{self.name} score {index}" for index in scores]

    def read(self, cells: pd.Series, form: str | None = None) -> Array:
        """Numbers with NaN for gaps, or folded text."""
        if self.kind == "date":
            return dates.days(cells, form or self.date_format)
        if self.kind == "time":
            hours, broken = dates.try_hours(cells)
            read.refuse(cells, broken, "times of day")
            return hours
        return read.numbers(cells, self.unit) if self.kind == "number" else read.labels(cells)

    def unfamiliar(self, values: Array) -> Array:
        """Which cells hold a level, or a gap, that the model knows nothing of."""
        if self.kind == "category":
            return ~pd.Index(values, dtype=object).isin(
                self.terms.known if self.terms else self.levels
            )
        if self.kind == "text" or self.marks_gaps:
            return np.zeros(len(values), bool)
        return np.isnan(values)

    def encode(self, values: Array, scores: Array | None = None) -> Array:
        if self.kind == "category":
            codes = pd.Index(self.levels, dtype=object).get_indexer(values)
            parts = [codes[:, None] == np.arange(len(self.levels))]
        elif self.kind == "text":
            parts = [np.log1p([len(text) for text in values])]
        else:
            values = np.where(gaps := np.isnan(values), self.fill, values)
            parts = [np.arcsinh(values / self.knee) if self.knee else values]
            parts += [gaps] * self.marks_gaps
            parts += [
                wave(2 * np.pi * values / days) for days in self.cycles for wave in (np.cos, np.sin)
            ]
        if self.terms:
            parts.append(self.terms.scores(values) if scores is None else scores)
        return np.column_stack(parts)


def holds_numbers(cells: pd.Series, unit: str = "") -> bool:
    """A few codes such as 1, 2, 3 and "4+" are a category; a stray word among numbers is not."""
    if cells.dtype.kind == "M" or cells.dtype == "category":
        return False
    values, broken = read.try_numbers(cells, unit)
    if not broken.any():
        return True
    values = values[np.isfinite(values)]
    share, kinds = len(values) / (len(values) + broken.sum()), len(np.unique(values))
    measured = cells.nunique() > FEW_LEVELS or np.any(values % 1) or kinds == len(values) > 2
    return bool(share > 0.9 or (share > 0.5 and measured))


def hardly_repeats(counts: pd.Series) -> bool:
    return len(counts) > max(FEW_LEVELS, counts.sum() / 2)


def measured(cells: pd.Series, day_first: bool | None) -> tuple[Column, Array] | None:
    """The column and its values, if it holds numbers, dates or times."""
    if holds_numbers(cells, unit := read.usual_unit(cells)):
        column = Column(cells.name, "number", unit=unit)
    elif form := dates.date_format(cells, None, day_first):
        column = Column(cells.name, "date", date_format=form)
    elif np.isfinite((clock := dates.try_hours(cells))[0]).sum() > clock[1].sum():
        column = Column(cells.name, "time")
    else:
        return None
    values = column.read(cells)
    if column.kind == "number" and dates.are_compact(values[np.isfinite(values)]):
        values = (column := Column(cells.name, "date", date_format="ISO8601")).read(cells)
    if (gaps := np.isnan(values)).all():
        return Column(cells.name, "unused", reason="is empty"), values
    return replace(
        column, fill=float(np.median(values[~gaps])), marks_gaps=bool(gaps.any())
    ), values


def is_identifier(name: Any, values: Array) -> bool:
    """Whole numbers under a name such as "id" that do not repeat, or a counter of the rows."""
    key = read.name_key(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", str(name)))
    keyed = KEY_NAME.fullmatch(key)
    if (
        not (keyed or COUNTER_NAME.fullmatch(key))
        or len(values) <= FEW_LEVELS
        or np.any(values % 1)
    ):
        return False
    share = len(np.unique(values)) / len(values)
    return bool(
        share > 0.9 if keyed else share == 1 and 0 <= values.min() <= values.max() < 2 * len(values)
    )


def knee(values: Array) -> float:
    """Where a long upper tail begins, if positive numbers have one; else 0."""
    values = values[np.isfinite(values)]
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    if (
        values.min() < 0
        or high - middle <= max(3 * (middle - low), middle)
        or len(np.unique(values)) <= 2 * FEW_LEVELS
    ):
        return 0.0
    return float(np.quantile(values[values > 0], 0.1))


def cycles(days: Array) -> tuple[float, ...]:
    """Those of the calendar that the dates pass through twice, at several phases."""
    days = np.unique(days[np.isfinite(days)])
    return tuple(
        length
        for length in (CYCLES if len(days) >= CALENDAR_ROWS else ())
        if np.ptp(days) > 1.5 * length
        and np.median(np.diff(days)) < 3 * length
        and len(np.unique(np.round(days / length * 12) % 12)) > 3
    )


def labelled(cells: pd.Series, forced: bool, y: Any) -> tuple[Column, Array, Array | None]:
    """A column of categories or text, its values, and the scores to learn from."""
    name, values = cells.name, read.labels(cells)
    counts = (
        pd.Series(values).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    given = counts.drop("", errors="ignore")
    rare = not forced and hardly_repeats(given)
    if len(counts) <= MOST_LEVELS and not rare:
        return Column(name, "category", levels=tuple(sorted(counts.index))), values, None
    prose = not forced and given.sum() < 10 * len(given) and terms.is_prose(given)
    if rare and not prose and (y is None or len(given) > 0.9 * given.sum()):
        return Column(name, "unused", reason="is an identifier: it hardly repeats"), values, None
    found = None
    if prose or y is not None:
        found = terms.fit(values, prose, None if y is None else terms.goals(y, FEW_LEVELS))
    common = (
        counts[:MOST_LEVELS]
        if y is None
        else counts[counts > max(len(values) / 100, 4)][:MOST_LEVELS]
    )
    levels = () if prose else tuple(sorted(common.index))
    if not found and not levels:
        return Column(name, "unused", reason="says nothing of the target"), values, None
    column = Column(name, "text" if prose else "category", levels=levels, terms=found and found[0])
    return column, values, found and found[1]
