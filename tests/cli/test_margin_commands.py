import gzip
import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.pipeline import make_pipeline

from mercer import SVC, SequentialMED, TableEncoder, load, save
from mercer.cli import main
from mercer.io import models
from mercer.kernels import RBF

X, Y = load_iris(return_X_y=True, as_frame=True)
NAMES = np.array(["Setosa", "Versicolor", "Virginica"], dtype=object)[Y]


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def predictions(line):
    return pd.read_csv(io.StringIO(run(f"predict {line}").stdout))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(kind=NAMES).to_csv("all.csv", index=False)
    X.assign(kind=NAMES)[:90].to_csv("first.csv", index=False)
    dump_svmlight_file(X, Y - 1, "all.svm", zero_based=False)


def test_an_svc_from_a_table():
    assert "by the smo method" in run("fit all.csv -t kind -o model --model svc").stderr
    expected = make_pipeline(TableEncoder(), SVC()).fit(X, NAMES).predict(X)
    assert predictions("model all.csv").to_dict("list") == {"prediction": expected.tolist()}
    scores = run("evaluate model all.csv").stdout
    assert f"accuracy  {np.mean(expected == NAMES):.6g}\n\nconfusion" in scores
    assert "SVC, which cannot take more rows" in run("update model all.csv").stderr


@pytest.mark.parametrize("text", [True, False])
def test_update_equals_partial_fit(text):
    y = np.where(np.arange(150) % 7, NAMES if text else Y.astype(object), None)
    X.assign(kind=y)[:90].to_csv("first.csv", index=False)
    shouted = [name.upper() if name == "Versicolor" else name for name in y[90:]]
    X[90:].assign(KIND=shouted).to_csv("more.csv", index=False, sep=";")
    X.assign(kind=None).to_csv("blank.csv", index=False)
    assert "13 rows have no target" in run("fit first.csv -t kind -o model --model stream").stderr
    assert f"New classes: {y[-1]}\n" in run("update model more.csv").stderr
    assert run("update model blank.csv").exit_code == 0
    model = SequentialMED().fit(X[:90], y[:90]).partial_fit(X[90:], y[90:])
    found = predictions("model all.csv")
    assert list(found)[1:] == [f"p_{name}" for name in model.classes_]
    assert_allclose(found.iloc[:, 1:], model.predict_proba(X), atol=1e-9)


def test_update_of_a_regression_to_another_file():
    run(f"fit first.csv -t '{X.columns[0]}' -o model --drop kind")
    before = Path("model").read_bytes()
    assert "150 more rows, and saved to next" in run("update model all.csv -o next").stderr
    assert Path("model").read_bytes() == before
    old, new = (load(name).score(X[100:], X.iloc[100:, 0]) for name in ("model", "next"))
    assert new > max(old, 0.7)


def test_a_failed_update_keeps_the_model(monkeypatch):
    run("fit first.csv -t kind -o model --model stream")
    before, listed = Path("model").read_bytes(), set(Path().iterdir())
    assert run("update model all.svm").exit_code == 1

    def fill_the_disk(model, stream):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(models, "write", fill_the_disk)
    assert "No space" in run("update model all.csv").stderr
    assert (Path("model").read_bytes(), set(Path().iterdir())) == (before, listed)


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_files_of_other_widths(zero_based):
    dump_svmlight_file(X, Y - 1, "train", zero_based=zero_based)
    run("fit train -o model --model svc --cost 4 --gamma 0.5")
    model = SVC(RBF(1.0), C=4).fit(X.to_numpy(), Y - 1)
    for used, rows in [(X * [0, 1, 1, 0],) * 2, (X, X.assign(more=1.0))]:
        dump_svmlight_file(rows, Y - 1, "test", zero_based=zero_based, comment="a note")
        saved = b"\xef\xbb\xbf" + Path("test").read_bytes().replace(b"\n", b"\r\n\r\n")
        Path("test.gz").write_bytes(gzip.compress(saved))
        found = predictions("model test.gz").prediction
        assert found.tolist() == model.predict(used.to_numpy()).tolist()
    assert "Ignored indices above" in run("evaluate model test").stderr


def test_libsvm_files_for_every_model():
    assert "indices 1 to 9" in run("fit all.svm -o stream --model stream --features 9").stderr
    assert run("update stream all.svm").exit_code == run("fit all.svm -o gp").exit_code == 0
    save(SVC().fit(X.to_numpy(), Y - 1), "python")
    for name in ("stream", "gp", "python"):
        assert np.mean(predictions(f"{name} all.svm").prediction == Y - 1) > 0.93
    assert "without column names" in run("predict gp all.csv").stderr


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n1,2", "", "name its column with --target"),
        ("1 1:2\n\n0 1:x", "", "line 3 is not a label"),
        ("1 1:2\n0 1:nan", "", "line 2 is not a label"),
        ("1 1:2\n0 2:1 1:1", "", "indices on line 2 do not rise"),
        ("1 1:2\n0 99999999999:1", "", "line 2 has an index past the limit"),
        ("1 " + " ".join(f"{i}:1234" for i in range(1, 99)) + " x", "", "line 1 is not"),
        ("# nothing", "", "empty"),
        ("1 5:2\n0 1:1", "--features 2", "from 5"),
        ("1 1:2\n0 1:1", "--cost 2", "--cost does not apply"),
        ("1 1:2\n0 1:1", "--model svc --task regression", "classifies"),
        ("1 1:2\n0 1:1", "--model svc --gamma 1 --kernel linear", "for the rbf"),
    ],
)
def test_refusals(text, options, message):
    Path("bad").write_text(text)
    result = run(f"fit bad -o model {options}")
    assert (result.exit_code, message in result.stderr, Path("model").exists()) == (1, True, False)
