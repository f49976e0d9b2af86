import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import GPRegressor, TableEncoder, load, relevance, save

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
        "%d-%b-%y",
        "%m/%d/%y %H:%M",
        "%Y%m%d",
    ],
)
def test_dates_in_any_spelling_are_days(form):
    table = pd.DataFrame({"day": DAYS.strftime(form) if form else DAYS})
    encoder = TableEncoder().fit(table)
    assert_allclose(encoder.transform(table)[:, 0], 19838 + 3 * np.arange(30))
    assert_allclose(encoder.transform(table[2:3]), 19844)  # 1 May: ambiguous on its own
    assert_allclose(encoder.transform(pd.DataFrame({"day": ["2024-05-01"]})), 19844)


def test_ambiguous_dates_are_refused_until_their_order_is_given():
    table = pd.DataFrame({"day": ["01/02/2024", "03/04/2024"]})
    with pytest.raises(ValueError, match=r"'day' has dates such as '01/02/2024'.*--dates"):
        TableEncoder().fit(table)
    firsts = [
        TableEncoder(day_first=each).fit(table).transform(table)[0, 0] for each in (True, False)
    ]
    assert firsts == [19754, 19724]


@parametrize_with_checks([TableEncoder()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_times_units_money_and_durations_are_numbers():
    table = pd.DataFrame(
        {
            "at": ["0:30", "2:30 pm", "12:15 AM", "23:00:36"] * 2,
            "depth": [f"{depth}.5 mm" for depth in range(8)],
            "price": ["$1,200.50", "3"] * 4,
            "wait": pd.to_timedelta([12, 36] * 4, "h"),
        }
    )
    encoder = TableEncoder().fit(table)
    assert_allclose(
        encoder.transform(table[:4]).T,
        [[0.5, 14.5, 0.25, 23.01], [0.5, 1.5, 2.5, 3.5], [1200.5, 3] * 2, [0.5, 1.5] * 2],
    )
    with pytest.raises(ValueError, match=r"should hold numbers in mm, but row 0 has '2 cm'"):
        encoder.transform(table.assign(depth="2 cm"))


def test_a_date_gives_its_place_in_the_cycles_that_it_spans():
    table = pl.DataFrame(
        {"at": np.datetime64("2024-01-01T00:00:00.000") + np.arange(200) * 3 * 3_600_000}
    )
    encoder = TableEncoder().fit(table)
    X = encoder.transform(table)
    assert encoder.columns_[0].cycles == (1, 7)
    assert_allclose(X[8:, 1:3], X[:-8, 1:3], atol=1e-9)
    assert_allclose(X[56:, 3:], X[:-56, 3:], atol=1e-9)


def test_numbered_rows_are_left_out_and_measurements_are_not():
    counts = np.arange(40)
    names = ["PatientID", "order_id", "Unnamed: 0", "day", "acid", "price index"]
    encoder = TableEncoder().fit(
        pd.DataFrame(dict.fromkeys(names, counts) | {"site_id": counts % 3})
    )
    assert encoder.get_feature_names_out().tolist() == ["day", "acid", "price index", "site_id"]


def test_a_long_tail_is_compressed_in_any_units(rng):
    X = np.c_[rng.lognormal(size=300), rng.uniform(size=300)]
    found, scaled = (TableEncoder(compress=True).fit_transform(each) for each in (X, 1e6 * X))
    assert_allclose(found[:, 0], scaled[:, 0])
    assert np.corrcoef(found[:, 0], np.log(X[:, 0]))[0, 1] > 0.98
    assert_array_equal(found[:, 1], X[:, 1])


def test_text_and_many_levels_are_learned_without_leaking(rng, tmp_path):
    words, effect = (
        np.array([f"{a}{b}x" for a in "abcdefgh" for b in "ijklmnop"]),
        rng.normal(size=250),
    )
    said, town = rng.integers(64, size=(2, 1500, 5)), rng.integers(250, size=1500)
    table = pd.DataFrame(
        {
            "town": [f"t{each}" for each in town],
            "shop": [f"s{each}" for each in rng.integers(500, size=1500)],
        }
        | {
            name: [" ".join(row) for row in words[each]]
            for name, each in zip(["note", "chat"], said, strict=True)
        }
    )
    y = effect[town] + 2 * (said[0] < 4).any(axis=1) + 0.2 * rng.normal(size=1500)
    model = make_pipeline(TableEncoder(), GPRegressor()).fit(table[:1200], y[:1200])
    assert [column.kind for column in model[0].columns_] == ["category", "unused", "text", "unused"]
    mean, std = model.predict(table[1200:], return_std=True)
    assert model.score(table[1200:], y[1200:]) > 0.8
    assert np.mean(np.abs(mean - y[1200:]) < 1.96 * std) > 0.92
    assert sorted(relevance(model, table).index) == ["note", "town"]
    save(model, tmp_path / "model")
    new = table[:2].assign(town="nowhere", note=[None, "ÆØ"])
    assert_allclose(load(tmp_path / "model").predict(new), model.predict(new))
    assert TableEncoder().fit_transform(table[["note"]]).shape == (1500, 9)


def test_relevance_is_each_columns_share_of_an_additive_variance(rng):
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["depth", "idle"]).assign(
        soil=rng.choice(["clay", "sand"], 300)
    )
    y = 3**0.5 * table.depth + 2 * (table.soil == "clay") + 0.1 * rng.normal(size=300)
    shares = relevance(make_pipeline(TableEncoder(), GPRegressor()).fit(table, y), table)
    assert shares.index.tolist() == ["depth", "soil", "idle"]
    assert_allclose(shares, [0.75, 0.25, 0], atol=0.06)
