"""Numbers as spreadsheets write them: decimal commas, thousands, currency and percent signs."""

import re
from typing import Any

import pandas as pd

VOTING_CELLS = 5000  # with each mark
_SIGNS = "[$€£¥₹]"
_DRESSED = re.compile(
    rf"(?P<sign>[-+\N{{MINUS SIGN}}(]?)\s*{_SIGNS}?\s*"
    r"(?P<digits>-?[\d.,][\d.,\s'\u2019]*?(e[-+]?\d+)?)"
    rf"\s*({_SIGNS}|(?P<percent>%))?\)?",
    re.IGNORECASE,
)


def _readings(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"\d*|[1-9]\d{{0,2}}(\d{{0,2}}[{group}]\d\d)*([{group}\s'\u2019]\d{{3}})+"
    return re.compile(rf"-?(?=.*\d)({whole})([{mark}]\d*)?(e[-+]?\d+)?", re.IGNORECASE)


_READINGS = {".": _readings(".", ","), ",": _readings(",", ".")}


def decimal_mark(sample: pd.DataFrame, separator: str) -> str:
    """The mark under which more of these text cells are numbers."""
    votes, doubtful = {".": 0, ",": 0}, None
    cells = [cell for cell in pd.unique(sample.to_numpy().ravel()) if isinstance(cell, str)]
    for mark in votes:
        for cell in [cell for cell in cells if mark in cell][:VOTING_CELLS]:
            marks = [mark for mark in votes if number(cell, mark) is not None]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks:
                doubtful = cell
    if doubtful and separator == ";" and not any(votes.values()):
        raise ValueError(f"{doubtful!r} may hold decimals or thousands; say which with --decimal")
    return "," if votes[","] > votes["."] else "."


def plain_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """The column with each cell that spells a number replaced by it, and blank text by a gap."""
    texts = [cell for cell in cells.dropna().unique() if isinstance(cell, str)]
    values = {cell: value for cell in texts if (value := number(cell, decimal)) is not None}
    values |= {cell: None for cell in texts if cell.isspace()}
    return cells.astype(object).map(lambda cell: values.get(cell, cell)) if values else cells


def number(cell: str, decimal: str) -> Any:
    """What the cell spells, or None."""
    cell = cell.strip()
    parts = _DRESSED.fullmatch(cell) if len(cell) < 40 else None
    if not parts or cell.startswith("(") != cell.endswith(")"):
        return None
    if not _READINGS[decimal].fullmatch(parts["digits"]):
        return None
    digits = re.sub(rf"[^-+\deE{decimal}]", "", parts["digits"]).replace(",", ".")
    value = float(digits) / (100 if parts["percent"] else 1)
    return value if parts["sign"] in ("", "+") else -value
