"""Print the commands on raw files beside their peers; see docs/benchmarks-tables.md."""

import csv
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from report import header, main, mean, row

MERCER = [sys.executable, "-m", "mercer"]
TARGETS = {
    "penguins.csv": ("species", 5),
    "auto_mpg.csv": ("mpg", 5),
    "sms_spam.tsv.gz": ("1", 1),
    "california_housing.csv.gz": ("median_house_value", 1),
    "adult.csv.gz": ("income", 1),
}


def run(*call: object, **environment: str) -> tuple[float, float, str]:
    """Seconds, peak gigabytes, and what was printed."""
    began, options = time.perf_counter(), {"env": os.environ | environment, "text": True}
    with subprocess.Popen([*map(str, call)], stdout=-1, stderr=-3, **options) as process:
        printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    assert status == 0, call
    return time.perf_counter() - began, usage.ru_maxrss / 1e6, printed


def boosting(paths: list[Path], target: str) -> float:
    """The best of three settings, chosen on the test rows."""
    from sklearn import compose, decomposition, ensemble, metrics, pipeline, preprocessing
    from sklearn.feature_extraction.text import TfidfVectorizer

    options = {"skipinitialspace": True, "na_values": "?"}
    if target == "1":
        options = {"sep": "\t", "names": ["1", "2"], "quoting": csv.QUOTE_NONE}
    train, test = (pd.read_csv(path, **options) for path in paths)
    y, truth = train.pop(target), test.pop(target)
    steps = []
    for name in train.select_dtypes(exclude="number"):
        if train[name].nunique() > 100:
            topics = decomposition.TruncatedSVD(100, random_state=0)
            steps.append((name, pipeline.make_pipeline(TfidfVectorizer(), topics), name))
        else:
            steps.append((name, preprocessing.OneHotEncoder(handle_unknown="ignore"), [name]))
    encoder = compose.ColumnTransformer(steps, remainder="passthrough", sparse_threshold=0)
    X, X_test, losses = encoder.fit_transform(train), encoder.transform(test), []
    patient = {"max_iter": 1000, "early_stopping": True, "n_iter_no_change": 20}
    for settings in ({}, patient, patient | {"learning_rate": 0.05, "max_features": 0.5}):
        if y.dtype.kind in "fi":
            model = ensemble.HistGradientBoostingRegressor(random_state=0, **settings).fit(X, y)
            losses.append(metrics.root_mean_squared_error(truth, model.predict(X_test)))
        else:
            model = ensemble.HistGradientBoostingClassifier(random_state=0, **settings).fit(X, y)
            losses.append(metrics.log_loss(truth, model.predict_proba(X_test)))
    return min(losses)


def raw(folder: Path, seed: int) -> None:
    header("file", "score", "mercer", "boosting", "ratio", "seconds", "boosting's", "GB")
    ratios = []
    for name, (target, splits) in TARGETS.items():
        with (gzip.open if name.endswith(".gz") else open)(folder / name, "rb") as stream:
            lines = [line for line in stream if line.strip()]
        top, lines, results = lines[: target != "1"], lines[target != "1" :], []
        with tempfile.TemporaryDirectory() as place:
            train, test, model = (Path(place) / each for each in ("train", "test", "model"))
            for rng in np.random.default_rng(seed).spawn(splits):
                rng.shuffle(lines)
                train.write_bytes(b"".join(top + lines[len(lines) // 5 :]))
                test.write_bytes(b"".join(top + lines[: len(lines) // 5]))
                seconds, peak, _ = run(*MERCER, "fit", train, "-t", target, "-o", model)
                (scores,) = json.loads(run(*MERCER, "evaluate", model, test, "--json")[2]).values()
                score, began = "RMSE" if "RMSE" in scores else "log loss", time.perf_counter()
                theirs = boosting([train, test], target)
                results.append([scores[score], theirs, seconds, time.perf_counter() - began, peak])
        ours, theirs, *rest = np.mean(results, axis=0)
        ratios.append(ours / theirs)
        row(name, score, f"{ours:.5g}", f"{theirs:.5g}", *np.round([ratios[-1], *rest], 2))
    row("geometric mean", "", "", "", f"{mean(ratios):.2f}", "", "", "")


def co2(folder: Path, seed: int) -> None:
    with np.load(folder / "co2.npz") as data:
        series = pd.Series(
            data["y"], pd.DatetimeIndex(data["date"].astype(str), name="date"), name="ppm"
        )
    header("five years from", "RMSE", "seasonal naive with drift", "95% coverage", "seconds")
    for year in (1997, 1992, 1987, 1982, 1977):
        past, future = series[: f"{year - 1}-12-31"], series[f"{year}" : f"{year + 4}"]
        with tempfile.TemporaryDirectory() as place:
            train, test, model = (Path(place) / each for each in ("train", "test", "model"))
            past.to_csv(train)
            future.to_csv(test)
            seconds = run(*MERCER, "fit", train, "-t", "ppm", "-o", model)[0]
            ours = json.loads(run(*MERCER, "evaluate", model, test, "--json")[2])["ppm"]
        t, ahead = ((each.index - past.index[-1]).days / 365.2425 for each in (past, future))
        drift = np.mean(past.to_numpy()[t > t[0] + 1] - np.interp(t - 1, t, past)[t > t[0] + 1])
        naive = np.interp(ahead - np.ceil(ahead), t, past) + drift * np.ceil(ahead)
        cells = ours["RMSE"], np.sqrt(np.mean((naive - future) ** 2)), ours["95% coverage"], seconds
        row(year, *np.round(cells, 2))


def start(folder: Path, seed: int) -> None:
    header("command", "seconds", "the peer imports", "seconds", "ratio")
    with tempfile.TemporaryDirectory() as place:
        fit = ["fit", folder / "penguins.csv", "-t", "species", "-o", Path(place) / "model"]
        for name, call, peer in (
            ("--help", ["--help"], "click"),
            ("fit penguins.csv", fit, "sklearn.svm, pandas"),
            ("the same, with nothing compiled", fit, "sklearn.svm, pandas"),
        ):
            times = []
            for turn in range(7):
                cold = {"NUMBA_CACHE_DIR": f"{place}/{turn}"} if "nothing" in name else {}
                calls = run(*MERCER, *call, **cold), run(sys.executable, "-c", f"import {peer}")
                times.append([each[0] for each in calls])
            ours, theirs = np.median(times, axis=0)
            row(name, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}")


def simulated(path: Path, rows: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 6)).round(5), columns=list("abcdef"))
    table["soil"] = rng.choice(["clay", "sand", "peat"], rows)
    table.assign(y=(np.sin(table.a) + table.b + rng.normal(size=rows) / 5).round(5)).to_csv(
        path, index=False
    )


def streaming(folder: Path, seed: int) -> None:
    from measure import isolated

    header("rows", "seconds", "GB", "of which not the model's", "pandas reads and writes", "ratio")
    with tempfile.TemporaryDirectory() as place:
        table, model, out = (Path(place) / each for each in ("table", "model", "out"))
        simulated(table, 200, seed)
        run(*MERCER, "fit", table, "-t", "y", "-o", model)
        for rows in (10**5, 10**6):
            isolated(simulated, table, rows, seed)
            seconds, peak, _ = run(*MERCER, "predict", model, table, "-o", out)
            ours, theirs = isolated(plumbing, model, table, out)
            row(f"{rows:,}", *np.round([seconds, peak, ours, theirs, ours / theirs], 2))


def plumbing(model: Path, table: Path, out: Path) -> tuple[float, float]:
    """The command's seconds outside the model, and pandas's for the same two files."""
    from mercer.cli import main, saved

    inside, predict = [], saved.SavedModel.distribution

    def timed(*arguments: object) -> object:
        began, found = time.perf_counter(), predict(*arguments)
        inside.append(time.perf_counter() - began)
        return found

    saved.SavedModel(model)  # its imports and compiled code are not reading
    saved.SavedModel.distribution, began = timed, time.perf_counter()
    main(["predict", str(model), str(table), "-o", str(out)], standalone_mode=False)
    ours, result, began = time.perf_counter() - began, pd.read_csv(out), time.perf_counter()
    pd.read_csv(table)
    result.to_csv(out, index=False)
    return ours - sum(inside), time.perf_counter() - began


if __name__ == "__main__":
    main(__doc__, raw, co2, start, streaming)
