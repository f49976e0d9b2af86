import io
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from mercer import GPRegressor, TableEncoder, load, save
from mercer.cli import main


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.fixture
def table(waves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = waves(200)
    table = pd.DataFrame({"a": data.X[:, 0], "b": data.X[:, 1], "soil": ["clay", "sand"] * 100})
    table["yield"] = data.y + (table.soil == "sand")
    table.loc[5, "a"] = np.nan
    table.to_csv("train.csv", index=False)
    assert run("fit train.csv --target yield -o model.mercer").exit_code == 0
    return table


def test_the_commands_equal_the_library(table):
    X, y = table.drop(columns="yield"), table["yield"]
    mean, std = make_pipeline(TableEncoder(), GPRegressor()).fit(X, y).predict(X, return_std=True)
    printed = run("predict model.mercer train.csv").stdout
    result = pd.read_csv(io.StringIO(printed))
    assert list(result) == ["prediction", "std", "lower", "upper"]
    assert_allclose(result.T, [mean, std, mean - 1.959964 * std, mean + 1.959964 * std], atol=1e-4)
    assert run("predict model.mercer train.csv -o out.csv").stdout == ""
    assert Path("out.csv").read_text() == printed
    scores = dict(
        line.rsplit(None, 1) for line in run("evaluate model.mercer train.csv").stdout.splitlines()
    )
    assert float(scores["RMSE"]) == pytest.approx(np.sqrt(np.mean((mean - y) ** 2)), rel=1e-3)


def test_notes_name_lines_of_the_file(table):
    table.loc[[3, 9], "yield"] = np.nan, 1e4
    table.loc[7, ["soil", "b"]] = "peat", np.nan
    table.to_csv("more.csv", index=False)
    notes = run("fit more.csv -t YIELD --drop b -o other.mercer").stderr
    assert "1 rows with no target, the first on line 5" in notes
    assert "Numbers: a (gaps filled)\n" in notes
    assert "line 11 (10000)" in notes
    notes = run("predict model.mercer more.csv").stderr
    assert "'soil' has a rare or new level in 1 rows, the first on line 9" in notes
    assert "'b' has a gap" in notes


def test_a_model_saved_from_python(table):
    model = GPRegressor().fit(table[["b"]], table["yield"])
    save(model, "bare.mercer")
    result = pd.read_csv(io.StringIO(run("predict bare.mercer train.csv").stdout))
    assert_allclose(result.prediction, model.predict(table[["b"]]), atol=1e-9)
    assert run("evaluate bare.mercer train.csv").stdout.startswith("rows          200")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv -t yield -o out", "absent.csv: No such file"),
        ("fit train.csv -t price -o out", "no column 'price'"),
        ("fit train.csv -t soil --task regression -o out", "'soil' holds text"),
        ("fit train.csv -t yield --memory lots -o out", "memory must be"),
        ("fit train.csv -t yield --encoding klingon -o out", "unknown encoding"),
        ("fit train.csv -t yield -o train.csv", "is an input"),
        ("fit train.csv -t yield -o nowhere/out", "nowhere/out: No such file"),
        ("fit model.mercer -t yield -o out", "not a text table"),
        ("predict train.csv train.csv -o out", "not a mercer model"),
        ("predict cut.mercer train.csv -o out", "is damaged"),
        ("predict model.mercer narrow.csv -o out", "no column 'b'"),
        ("predict model.mercer train.csv -o model.mercer", "is an input"),
        ("evaluate model.mercer narrow.csv", "no column 'yield'"),
    ],
)
def test_a_failure_is_one_line_and_loses_nothing(line, cause, table):
    Path("out").write_text("precious")
    Path("cut.mercer").write_bytes(Path("model.mercer").read_bytes()[:-40])
    table[["a", "soil"]].to_csv("narrow.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_files_text_cannot_steer_the_terminal(table):
    table.rename(columns={"a": "a\x1b[2J"}).to_csv("odd.csv", index=False)
    assert "Numbers: a [2J" in run("fit odd.csv -t yield -o odd.mercer").stderr


def test_the_demo_beats_the_mean():
    line = next(line for line in run("demo").stdout.splitlines() if "RMSE" in line)
    ours, baseline = (float(word) for word in line.split() if word[0].isdigit())
    assert ours < 0.85 * baseline


def test_help_does_not_import_the_libraries():
    script = "import sys, mercer.cli; print({'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_california_housing(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    homes = pd.read_csv(shared_data / "california_housing.csv.gz").sample(frac=1, random_state=0)
    homes[3000:].to_csv("train.csv", index=False)
    homes[:3000].to_csv("test.csv", index=False)
    assert "iterative" in run("fit train.csv -t median_house_value -o model").stderr
    scores = dict(
        line.rsplit(None, 1) for line in run("evaluate model test.csv").stdout.splitlines()
    )
    assert float(scores["RMSE"]) < 48_000
    assert 0.93 < float(scores["95% coverage"]) < 0.97


def test_a_small_prediction_never_loads_the_compiler(waves, tmp_path):
    data = waves(300)
    pd.DataFrame(data.X, columns=["a", "b"]).assign(y=data.y).to_csv(
        tmp_path / "t.csv", index=False
    )
    run(f"fit {tmp_path}/t.csv -t y -o {tmp_path}/m")
    script = (
        "import sys; from mercer.cli import main\n"
        "main('predict m t.csv -o p.csv'.split(), standalone_mode=False)\n"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    compiled = load(tmp_path / "m").predict(pd.read_csv(tmp_path / "t.csv")[["a", "b"]])
    assert_allclose(pd.read_csv(tmp_path / "p.csv")["prediction"], compiled, atol=1e-8)
