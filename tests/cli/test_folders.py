"""Several targets, folders of tables, and the commands on a cluster."""

import io
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from mercer import MultiTaskGPRegressor, load
from mercer.cli import main


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def output(line):
    result = run(line)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def table_of(line):
    return pd.read_csv(io.StringIO(output(line)))


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch, waves):
    """Sorted, so that the files differ in their classes and levels."""
    monkeypatch.chdir(tmp_path)
    data = waves(600)
    table = pd.DataFrame(data.X, columns=["a", "b"]).assign(y=data.y).sort_values("y")
    table = table.assign(
        soil=np.where(table.a > 0, "clay", "sand"), kind=np.where(table.y > 0, "Up", "Down")
    )
    table.to_csv("whole.csv", index=False)
    Path("parts").mkdir()
    table[:200].to_csv("parts/2.csv", index=False)
    table[200:450].to_parquet("parts/10.parquet")
    last = table[450:].assign(kind=table.kind[450:].str.upper()).rename(columns=str.upper)
    last.iloc[:, ::-1].to_csv("parts/11.csv", index=False, sep=";", decimal=",")
    Path("parts/_SUCCESS").touch()
    return table


def test_several_targets_with_gaps(table):
    Y = pd.DataFrame({"y": table.y, "z": (3 - 100 * table.y).where(table.a < 1)})[::4]
    table[::4][["a", "b"]].join(Y).to_csv("two.csv", index=False)
    assert "Regression of 'y', 'z' on 150 rows" in run("fit two.csv -t y -t Z -o model").stderr
    found = table_of("predict model whole.csv")
    assert list(found)[3:6] == ["upper_y", "prediction_z", "std_z"]
    expected = MultiTaskGPRegressor().fit(table[::4][["a", "b"]], Y).predict(table[["a", "b"]])
    assert_allclose(found[["prediction_y", "prediction_z"]], expected, atol=0.01)
    assert f"\nz\nrows          {Y.z.count()}\n" in output("evaluate model two.csv")


def test_student_t_and_inducing_inputs(table):
    table.assign(y=np.append(1e3, table.y[1:])).to_csv("wild.csv", index=False)
    output(
        "fit wild.csv -t y --drop kind -o model --likelihood student-t --method committee "
        "--inducing 60"
    )
    assert load("model")[-1].inducing_points_.shape == (60, 4)
    assert np.std(table_of("predict model whole.csv").prediction - table.y.to_numpy()) < 0.2


@pytest.mark.parametrize("options", ["-t y --drop kind --method committee", "-t kind --drop y"])
def test_a_cluster_gives_what_one_process_does(options, cluster, table):
    there = f"--scheduler {cluster.scheduler_address}"
    assert "on 600 rows" in run(f"fit parts {options} --inducing 50 -o model {there}").stderr
    expected, scores = table_of("predict model whole.csv"), output("evaluate model whole.csv")
    if "-t y" in options:
        assert np.std(expected.prediction - table.y.to_numpy()) < 0.15
    else:
        assert np.mean(expected.prediction == table.kind.to_numpy()) > 0.93
    for where in ("", there):
        pd.testing.assert_frame_equal(table_of(f"predict model parts {where}"), expected)
        assert output(f"evaluate model parts {where}") == scores
    assert "600 more rows" in run(f"update model parts {there}").stderr


def test_embedding_on_a_cluster(cluster):
    options = "--keep soil --drop kind --drop y"
    found = table_of(f"embed parts {options} --scheduler {cluster.scheduler_address}")
    expected = table_of(f"embed whole.csv {options}")
    assert found.soil.equals(expected.soil)
    assert_allclose(found.iloc[:, 1:].abs(), expected.iloc[:, 1:].abs(), atol=0.01)


def test_a_fault_names_its_file(cluster, table):
    table.assign(a=["x", *table.a[1:]]).to_csv("parts/3.csv", index=False)
    for where in ("", f"--scheduler {cluster.scheduler_address}"):
        assert "line 2 of 3.csv" in run(f"fit parts -t y -o model {where}").stderr
    table.drop(columns="b").to_csv("parts/3.csv", index=False)
    assert "differ in the column 'b'" in run("fit parts -t y -o model").stderr
    assert "one of the tables" in run("embed parts -o parts/out.csv").stderr


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.distributed", None)
    assert 'pip install "mercer[dask]"' in run("fit parts -t y -o model --scheduler x").stderr


def test_a_model_may_be_replaced_beside_the_tables():
    assert [run("fit parts -t y -o parts/model --no-check").exit_code for _ in range(2)] == [0, 0]
