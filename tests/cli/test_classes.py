import io
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.metrics import confusion_matrix, log_loss
from sklearn.pipeline import make_pipeline

from mercer import GPClassifier, TableEncoder, load, save
from mercer.cli import main


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def predictions(model="model"):
    text = io.StringIO(run(f"predict {model} train.csv").stdout)
    return pd.read_csv(text, dtype={"prediction": str}, keep_default_na=False)


def fit(table, kind, options=""):
    table.assign(kind=kind).to_csv("train.csv", index=False)
    return run(f"fit train.csv -t kind -o model {options}")


@pytest.fixture
def iris(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = load_iris(return_X_y=True, as_frame=True)
    return X, y, np.array(["Setosa", "Versicolor", "Virginica"], dtype=object)[y]


def test_the_commands_equal_the_library(iris):
    X, _, names = iris
    notes = fit(X, names).stderr
    assert "Classification of 'kind' on 150 rows.\nClasses: Setosa (50), Versi" in notes
    model, result = make_pipeline(TableEncoder(), GPClassifier()).fit(X, names), predictions()
    assert list(result) == ["prediction", "p_Setosa", "p_Versicolor", "p_Virginica"]
    assert result.prediction.tolist() == model.predict(X).tolist()
    assert_allclose(result.iloc[:, 1:], model.predict_proba(X), atol=1e-9)
    head, matrix = run("evaluate model train.csv").stdout.split("\n\n")
    scores = {
        name: float(value) for name, value in (line.rsplit(None, 1) for line in head.splitlines())
    }
    assert list(scores) == ["rows", "accuracy", "log loss", "calibration error"]
    assert scores["accuracy"] == pytest.approx(model.score(X, names), abs=1e-5)
    assert scores["log loss"] == pytest.approx(log_loss(names, model.predict_proba(X)), abs=1e-5)
    counts = pd.read_csv(io.StringIO(matrix), skiprows=1, sep=r"\s+")
    assert_allclose(counts, confusion_matrix(names, model.predict(X)))


def test_spellings_of_a_class_are_one_class(iris):
    X, _, names = iris
    fit(X, names)
    clean, scores = predictions(), run("evaluate model train.csv").stdout
    names[[0, 60, 120]] = "SETOSA", " versicolor ", "Virginica."
    fit(X, names)
    pd.testing.assert_frame_equal(predictions(), clean)
    X.assign(kind=[name.upper().strip() + "." for name in names]).to_csv("test.csv", index=False)
    assert run("evaluate model test.csv").stdout == scores


@pytest.mark.parametrize(
    ("values", "options", "classes"),
    [
        ([10, 2, 1], "", [1, 2, 10]),
        ([-1, 1, 1], "", [-1, 1]),
        ([0.5, 1.5, 1.5], "", ["0.5", "1.5"]),
        ([True, False, False], "", ["False", "True"]),
        (["+", "-", "-"], "", ["+", "-"]),
        (["1", "2", "3+"], "", ["1", "2", "3+"]),
        ([100, 200, 300], "--task classification", [100, 200, 300]),
        ([100, 200, 300], "--method propagation", [100, 200, 300]),
        ([100, 200, 300], "", None),
        ([0.5, 1.5, 2.5], "", None),
        ([0, 1, 2], "--task regression", None),
        ([0, 1, 2], "--method exact", None),
    ],
)
def test_the_target_tells_the_task(values, options, classes, iris):
    X, y, _ = iris
    notes = fit(X, np.array(values, dtype=object)[y], options).stderr
    assert notes.startswith("Classification" if classes else "Regression")
    if classes:
        assert load("model")[-1].classes_.tolist() == classes
        assert "accuracy           1" in run("evaluate model train.csv").stdout.replace("0.9", "1")


def test_a_doubtful_task_names_the_option(iris):
    assert "only 3 whole values; for regression, give --task regression" in fit(*iris[:2]).stderr


def test_gaps_and_unknown_classes(iris):
    X, y, names = iris
    assert "Left out 50 rows with no target" in fit(X, np.where(y == 0, "NA", names)).stderr
    X.assign(kind=names).to_csv("test.csv", index=False)
    result = run("evaluate model test.csv")
    assert "50 rows have a class that the model lacks, the first on line 2" in result.stderr
    assert 0.6 < float(result.stdout.splitlines()[1].split()[1]) <= 2 / 3
    assert result.stdout.splitlines()[-1].split() == ["Setosa", "50", "0"]
    X.assign(kind=y).to_csv("test.csv", index=False)
    assert (
        "no value of 'kind' is one of the model's classes" in run("evaluate model test.csv").stderr
    )


def test_a_class_stays_text(iris):
    X, y, _ = iris
    fit(X, np.array(["=SUM(A1)", "-1", "@x\x1b[2J"])[y])
    assert set(predictions().prediction) == {"'=SUM(A1)", "-1", "'@x [2J"}
    assert "\x1b" not in run("evaluate model train.csv").stdout


@pytest.mark.parametrize("values", [[True, False, False], [3.0, 1.0, 2.0], ["a", "A", "b"]])
def test_a_model_saved_from_python(values, iris):
    X, y, _ = iris
    kind = pd.Series(np.array(values)[y], name="kind")
    model = GPClassifier().fit(X, kind)
    save(model, "bare")
    X.assign(kind=kind).to_csv("train.csv", index=False)
    accuracy = run("evaluate bare train.csv").stdout.splitlines()[1].split()[1]
    assert float(accuracy) == pytest.approx(model.score(X, kind), abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ([f"plant {row}" for row in range(150)], "150 different texts in 150 rows"),
        (["a"] * 150, "one class"),
        ([0, 1] * 74 + [1, "oops"], "line 151 has 'oops'"),
    ],
)
def test_a_target_that_is_no_set_of_classes(kind, cause, iris):
    result = fit(iris[0], kind)
    assert result.exit_code == 1
    assert cause in result.stderr


def test_penguins(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    birds = pd.read_csv(shared_data / "penguins.csv")
    birds[::2].to_csv("train.csv", index=False)
    birds[1::2].to_csv("test.csv", index=False)
    run("fit train.csv -t species -o model")
    assert float(run("evaluate model test.csv").stdout.splitlines()[1].split()[1]) > 0.97
