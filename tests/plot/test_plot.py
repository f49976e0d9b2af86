import base64
import json
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline

from mercer import Forecaster, GPClassifier, GPRegressor, TableEncoder, plot
from mercer.cli import main

HOSTILE = '<img src=x onerror="document.title=1">$\\x$'
PHONE = 360


def axes():
    return Figure().subplots()


@pytest.fixture
def table(rng):
    X = pd.DataFrame({"depth": rng.uniform(0, 3, 400), "idle": rng.normal(size=400)})
    X["soil"] = rng.choice(["clay", "sand"], 400)
    return X, np.sin(X.depth) + (X.soil == "sand") + 0.1 * rng.normal(size=400)


def test_a_regressions_figures_show_its_numbers(table):
    X, y = table
    model = make_pipeline(TableEncoder(), GPRegressor()).fit(X[:200], y[:200])
    dots = np.vstack(
        [each.get_offsets() for each in plot.predictions(model, X, y, axes()).collections[1:]]
    )
    assert_allclose(dots[np.argsort(dots[:, 0])], np.c_[y, model.predict(X)][np.argsort(y)])
    assert_allclose(
        *plot.calibration(model, X[200:], y[200:], axes()).lines[0].get_data(), atol=0.1
    )
    depth, curve = plot.effect(model, X, "Depth", axes()).lines[0].get_data()
    assert np.ptp(curve - np.sin(depth)) < 0.15
    assert_allclose(np.ptp(plot.effect(model, X, "soil", axes()).lines[0].get_xdata()), 1, atol=0.1)
    assert plot.relevance(model, X, axes()).get_yticklabels()[-1].get_text() == "soil"
    with pytest.raises(ValueError, match="needs a classifier"):
        plot.confusion(model, X, y, axes())


def test_a_classifiers_figures_show_its_numbers(table):
    X, y = table[0][["depth", "idle"]].to_numpy(), np.digitize(table[1], [0.7, 1.3])
    model = GPClassifier().fit(X, y)
    counts = confusion_matrix(y, model.predict(X))
    shown = [int(text.get_text()) for text in plot.confusion(model, X, y, axes()).texts]
    assert shown == counts[counts > 0].tolist()
    assert_allclose(sum(line.get_ydata() for line in plot.effect(model, X, 0, axes()).lines), 1)
    assert (
        np.median(
            np.abs(np.diff(plot.calibration(model, X, y, axes()).collections[1].get_offsets().data))
        )
        < 0.1
    )
    assert [
        len(dots.get_offsets()) for dots in plot.embedding(X, y, axes()).collections[1:]
    ] == np.bincount(y).tolist()


def test_a_forecasts_figure():
    model = Forecaster().fit(np.arange(20.0)[:, None], np.arange(20.0))
    assert_allclose(
        plot.forecast(model, 3, axes()).lines[1].get_data(), [[20, 21, 22]] * 2, atol=1e-3
    )


def report(table, *options, learned=200):
    table[:learned].to_csv("train.csv", index=False)
    table[200:].to_csv("test.csv", index=False)
    for line in (
        ["fit", "train.csv", *options, "-o", "model"],
        "report model test.csv -o out.html",
    ):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return Path("out.html").read_text()


@pytest.fixture
def page(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table
    X = X.rename(columns={"depth": HOSTILE + "d" * 80}).replace("clay", "</text>土 $a_$")
    return report(X.assign(**{HOSTILE: np.where(y > 1, HOSTILE, "_low")}), "-t", HOSTILE)


def test_users_text_stays_text(page):
    assert f"<h1>Predicting {HOSTILE}</h1>" in unescape(page)
    assert "<img src=x" not in page
    assert "Caution" not in page
    sources = re.findall(r' src="([^"]*)"', page)
    drawings = [
        ElementTree.fromstring(base64.b64decode(each.split("base64,")[1])) for each in sources
    ]
    assert any("</text>土" in "".join(each.itertext()) for each in drawings)


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no Chromium")
def test_the_report_fits_a_phone_and_runs_nothing(page, tmp_path):
    probe = """<script>onload = () => { const d = frames[0].document;
        document.body.textContent = JSON.stringify({width: d.documentElement.scrollWidth,
        title: d.title, images: [...d.images].map(i => i.naturalWidth && i.width)}) }</script>"""
    Path("phone.html").write_text(f'<iframe src="out.html" width={PHONE}></iframe>{probe}')
    flags = "--headless --no-sandbox --disable-gpu --allow-file-access-from-files --dump-dom"
    flags += " --disable-background-networking --disable-component-update --no-first-run"
    call = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "phone.html"]
    dom = subprocess.run(call, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    assert seen["width"] <= PHONE
    assert seen["title"] == f"Predicting {HOSTILE}"
    assert len(seen["images"]) == page.count("<figure>") >= 6
    assert min(seen["images"]) > 0.8 * PHONE


def test_the_verdict_doubts_training_rows_and_a_shifted_target(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table
    assert "about 50% of these rows are among" in report(X.assign(y=y), "-t", "y", learned=300)
    text = report(X.assign(y=y + (X.index >= 200), z=y), "-t", "y", "-t", "z", "--no-check")
    assert (text.count("Caution"), text.count("values: too narrow")) == (2, 1)


def test_reports_of_a_series_and_of_an_svm(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table
    series = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=400), "y": y})
    assert "The forecast, with" in report(series, "-t", "y")
    text = report(X.assign(day=series.day, y=y > 1), "-t", "y", "--model", "svc")
    assert ("Confusion matrix" in text, "Calibration" in text) == (True, False)
