import gzip
import io
import json
import shlex
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from mercer import load
from mercer.cli import main, notes, saved


def run(line, **options):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, **options)


def printed(line):
    return pd.read_csv(io.StringIO(run(line).stdout), keep_default_na=False, dtype={"size": str})


def facts(line):
    return json.loads(run(line + " --json").stdout)


@pytest.fixture
def homes(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"id": range(320), "size": rng.uniform(0, 3, 320).round(3)})
    table["price"] = np.exp(table["size"] + 0.3 * rng.normal(size=320)).round(3)
    table["soil"] = rng.choice(["clay", "sand"], 320)
    table.to_csv("homes.csv", index=False)
    return table, facts("fit homes.csv -t price -o model")


def test_fit_explains_itself_and_takes_a_log_scale_only_where_it_helps(homes, rng):
    table, found = homes
    assert [column["kind"] for column in found["columns"]] == ["unused", "number", "category"]
    assert found["log_target"]
    assert found["relevance"]["size"] > 0.97
    assert found["check"]["scores"][0]["RMSE"] < 0.7 * found["check"]["baseline"][0]["RMSE"]
    result = printed("predict model homes.csv")
    assert_allclose(result.prediction, np.exp(table["size"] + 0.045), rtol=0.2)
    assert_allclose(result.upper / result.lower, np.exp(2 * 1.96 * 0.3), rtol=0.2)
    assert 0.92 < facts("evaluate model homes.csv")["price"]["95% coverage"] < 0.98
    table.assign(price=5 + np.exp(table["size"]) + rng.normal(size=320)).to_csv(
        "even.csv", index=False
    )
    said = run("fit even.csv -t price -o model").stderr
    assert "log scale" not in said
    assert "Left out 'id', which is an identifier" in said
    assert "Scores on 64 rows, held out:" in said
    assert "What matters: size 100%" in said


def test_scores_of_noise_are_no_better_than_the_baseline(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(rng.normal(size=(60, 4)), columns=list("abcd"))
    table.assign(kind=["rare", *rng.choice(["x", "y"], 59)]).to_csv("noise.csv", index=False)
    check = facts("fit noise.csv -t kind -o model")["check"]
    assert (check["method"], check["rows"]) == ("5-fold cross-validation", 57)
    assert check["scores"][0]["log loss"] > check["baseline"][0]["log loss"] - 0.03
    assert "no better than that" in run("fit noise.csv -t kind -o model").stderr
    assert facts("fit noise.csv -t kind -o model --no-check")["check"] is None


def test_every_form_of_a_table_predicts_the_same(homes):
    table, expected = homes[0], run("predict model homes.csv").stdout
    table.to_excel("book", engine="openpyxl", index=False, startrow=2)
    table.to_parquet("columns.parquet")
    table.to_csv("bare.csv", index=False, header=False)
    table.drop(columns="price").to_csv("new.csv", index=False, header=False, sep=";", decimal=",")
    for name in ("book", "columns.parquet", "bare.csv", "new.csv --decimal ,"):
        assert run(f"predict model {name}").stdout == expected
    assert (
        run("predict model -", input=gzip.compress(Path("homes.csv").read_bytes())).stdout
        == expected
    )
    assert "no header" in run("fit bare.csv -t 3 -o other").stderr
    assert run("predict other new.csv --decimal ,").stdout == expected
    assert "standard input: the file is empty" in run("predict model -", input="").stderr


def test_kept_columns_stay_as_written_and_as_text(homes):
    table, cells = homes[0][:4], ["=cmd()", 'a "b"; c', "007", ""]
    table.assign(**{"@note": cells}).to_csv("new.csv", index=False, sep=";", decimal=",")
    result = printed("predict model new.csv --keep @note --keep SIZE --decimal ,")
    assert result["'@note"].tolist() == ["'=cmd()", *cells[1:]]
    assert result["size"].tolist() == [str(size).replace(".", ",") for size in table["size"]]
    assert_allclose(result.prediction, load("model").predict(table))


def test_predict_streams_and_a_late_fault_leaves_no_output(homes, monkeypatch):
    monkeypatch.setattr(saved, "PART_CELLS", 4000)
    monkeypatch.setattr("mercer.io.text.LONGEST_LINE", 2**16)
    peaks, (top, rows) = [], Path("homes.csv").read_text().split("\n", 1)
    for copies in (1, 20, 100):
        Path("new.csv").write_text(f"{top}\n" + (rows + "0,1,1,peat\n") * copies)
        tracemalloc.start()
        said = run("predict model new.csv -o out.csv").stderr
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
    assert said == "'soil' has a rare or new level in 100 rows, the first on line 322.\n"
    Path("new.csv").write_text(f"{top}\n" + rows * 20 + "0,big,1,clay\n")
    result = run("predict model new.csv")
    assert (result.stdout, "line 6402 has 'big'" in result.stderr) == ("", True)


def test_a_series_is_scored_on_its_latest_rows_and_forecast(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    months, t = pd.date_range("2015-01-01", periods=84, freq="MS"), np.arange(84)
    table = pd.DataFrame(
        {
            "shop": "north",
            "month": months.strftime("%d/%m/%Y"),
            "sales": t + 9 * np.sin(t * np.pi / 6),
        }
    )
    noisy = table.assign(sales=table.sales + 0.5 * rng.normal(size=84))
    noisy[:60].sample(frac=1, random_state=0).to_csv("old.csv", index=False)
    noisy[60:72].to_csv("more.csv", index=False)
    assert "--dates day-first" in run("fit old.csv -t sales -o model").stderr
    found = facts("fit old.csv -t sales -o model --dates day-first")
    assert (found["seasons"], found["check"]["method"]) == (
        [365.2425],
        "the latest 12 rows, held out",
    )
    assert found["check"]["scores"][0]["RMSE"] < 1
    assert run("update model more.csv").exit_code == 0
    ahead = printed("predict model --horizon 12")
    assert ahead.month.tolist() == months[72:].strftime("%Y-%m-%d").tolist()
    assert np.all(
        (ahead.lower.to_numpy() < table.sales[72:]) & (table.sales[72:] < ahead.upper.to_numpy())
    )
    assert "past the year 9999" in run("predict model --horizon 999999").stderr
    noisy.assign(month=t).to_csv("counted.csv", index=False)
    assert_allclose(
        facts("fit counted.csv -t sales --time month -o model")["seasons"], 12, rtol=0.01
    )
    assert printed("predict model --horizon 2").month.tolist() == [84, 85]


def test_refusals_name_what_to_do(homes):
    for line, cause in {
        "predict model": "either a TABLE",
        "predict model --horizon 3": "needs a time series",
        "predict model homes.csv --sheet a": "for Excel workbooks",
        "fit homes.csv -t price --time soil -o out": "dates or numbers",
        "report model homes.csv -o homes.csv": "is an input",
    }.items():
        assert cause in run(line).stderr


@pytest.mark.parametrize("terminal", [True, False])
def test_a_bar_shows_on_a_terminal_alone(terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    monkeypatch.setenv("TERM", "xterm")
    screen.isatty = lambda: terminal
    with notes.progress("Fitting") as show:
        show("step 7")
    assert "step 7" in screen.getvalue() if terminal else screen.getvalue() == ""


def test_which_tables_with_a_date_are_series(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, days = rng.normal(size=90), pd.Series(pd.bdate_range("2020-01-01", periods=90))
    born, noise = days[0] + pd.to_timedelta(rng.permutation(9000)[:90], "D"), rng.normal(size=90)
    for columns, model in (
        ({"day": days, "x": x, "y": 3 * x + np.arange(90) / 9 + noise}, "Forecaster"),
        ({"day": days, "x": x, "y": 9 * np.abs(x) + noise}, "GPRegressor"),
        ({"day": born, "x": x, "y": 3 * x + noise}, "GPRegressor"),
        ({"day": days.mask(x > 1), "y": noise}, "Forecaster"),
    ):
        pd.DataFrame(columns).to_csv("t.csv", index=False)
        found = facts("fit t.csv -t y -o model")
        assert (found["model"], found["check"]["method"][:10]) == (model, "the latest")
    assert found["rows"] == np.sum(x <= 1)
