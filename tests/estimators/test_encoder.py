import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mercer import TableEncoder

COLUMNS = {"depth": [1.0, None, 4.0, 2.0], "soil": ["clay", "sand", None, " CLAY."]}
DAYS = pd.date_range("2024-04-25", periods=30, freq="3D")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_numbers_categories_and_gaps(frame):
    encoder = TableEncoder().fit(frame(COLUMNS))
    names = ["depth", "depth is missing", "soil=", "soil=clay", "soil=sand"]
    assert encoder.get_feature_names_out().tolist() == names
    expected = [[1, 0, 0, 1, 0], [2, 1, 0, 0, 1], [4, 0, 1, 0, 0], [2, 0, 0, 1, 0]]
    assert_array_equal(encoder.transform(frame(COLUMNS)), expected)
    later = frame({"extra": [0], "Soil": ["peat"], "DEPTH ": ["7"]})
    assert_array_equal(encoder.transform(later), [[7, 0, 0, 0, 0]])
    with pytest.raises(ValueError, match="no column 'soil'"):
        encoder.transform(frame({"depth": [1.0]}))


def test_arrays_go_by_position():
    encoder = TableEncoder().fit([[1.0, np.nan], [2.0, 5.0]])
    assert_array_equal(encoder.transform([[0.0, np.nan]]), [[0, 5, 1]])
    with pytest.raises(ValueError, match="expecting 2 features"):
        encoder.transform([[1.0]])


def test_codes_are_levels_however_they_are_typed():
    encoder = TableEncoder().fit(pd.DataFrame({"rooms": ["01", "2", "2", "4+"]}))
    assert_array_equal(encoder.transform(pd.DataFrame({"rooms": [1.0, 2.0]})), np.eye(2, 3))
    forced = TableEncoder(["zone"]).fit_transform(pd.DataFrame({"zone": [30, 10, 20]}))
    assert_array_equal(forced, np.eye(3)[[2, 0, 1]])


def test_identifiers_are_left_out_and_levels_are_bounded():
    table = pd.DataFrame(
        {"id": [f"a{n}" for n in range(900)], "town": [f"t{n}" for n in range(300)] * 3}
    )
    encoder = TableEncoder().fit(table)
    assert [column.kind for column in encoder.columns_] == ["unused", "category"]
    assert encoder.transform(table).shape == (900, 64)
    with pytest.raises(ValueError, match="no column to predict from; 'id'"):
        TableEncoder().fit(table[["id"]])


@pytest.mark.parametrize(
    "form",
    [
        None,
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y %H:%M",
        "%d %b %Y",
        "%B %d, %Y",
        "%d/%m/%y",
    ],
)
def test_dates_in_any_spelling_are_days(form):
    table = pd.DataFrame({"day": DAYS.strftime(form) if form else DAYS})
    encoder = TableEncoder().fit(table)
    assert_allclose(encoder.transform(table)[:, 0], 19838 + 3 * np.arange(30))
    assert_allclose(encoder.transform(table[2:3]), 19844)  # 1 May: ambiguous on its own
    assert_allclose(encoder.transform(pd.DataFrame({"day": ["2024-05-01"]})), 19844)


def test_ambiguous_dates_are_refused():
    with pytest.raises(ValueError, match=r"'day' has dates such as '01/02/2024'"):
        TableEncoder().fit(pd.DataFrame({"day": ["01/02/2024", "03/04/2024"]}))
