"""The survey's commands, beside scripts that do the same job. Start-up counts on both sides."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import survey_tables
from measure import fastest
from PIL import Image
from sklearn.datasets import dump_svmlight_file

READ = "import pickle, pandas as pd; X = pd.read_csv('{}.csv'); y = X.pop('y'); "
FIT = (
    READ.format("train")
    + "import {0}; pickle.dump({0}.{1}(X.values, y.values).model, open('p', 'wb'))"
)
APPLY = READ.format("test") + "model = pickle.load(open('p', 'rb')); "
WRITE = "pd.DataFrame({}).to_csv('out', index=False)"
MOMENTS = APPLY + WRITE.format("dict(zip('ms', model.predict(X.values, return_std=True)))")
CHANCES = APPLY + WRITE.format("model.predict_proba(X.values.astype('f4'))")
SCORE = APPLY + "print(model.score(X.values, y))"
EXPLORE = READ.format("train") + "from sklearn.{} import {} as Model; "
RBF = "gamma=1 / X.shape[1], eigen_solver='arpack'"
EMBED = EXPLORE.format("decomposition", "KernelPCA") + WRITE.format(
    f"Model(2, kernel='rbf', tol=1e-2, {RBF}).fit_transform(X.astype('f4'))"
)
CLUSTER = EXPLORE.format("cluster", "SpectralClustering") + WRITE.format(
    "Model(9, gamma=1 / X.shape[1], eigen_solver='lobpcg', eigen_tol=1e-3, "
    "assign_labels='cluster_qr').fit_predict(X.astype('f4'))"
)
LEARN, PREDICT = "fit train.csv -t y -o m --no-check", "predict m test.csv -o out"
EXPLORING = [
    ("embed train.csv --drop y -o out", "scikit-learn", EMBED),
    ("cluster train.csv --drop y --clusters 9 -o out", "scikit-learn", CLUSTER),
]
MARGIN = [
    ("fit train.libsvm --model svc --gamma 0.1 -o m", "LIBSVM", "svm-train -g 0.1 train.libsvm p"),
    ("predict m test.libsvm -o out", "LIBSVM", "svm-predict test.libsvm p out"),
]
# For each table: mercer's arguments, the peer, and its script or program.
JOBS = {
    ("houses", 500): [
        (LEARN, "scikit-learn", FIT.format("regressors", "scikit_learn")),
        (PREDICT, "scikit-learn", MOMENTS),
        ("evaluate m test.csv", "scikit-learn", SCORE),
        ("update m test.csv -o more", "", ""),
        ("report m test.csv -o out", "", ""),
    ],
    ("churn", 4000): [
        (LEARN, "Intel's SVC", FIT.format("classifiers", "intel_svc")),
        (PREDICT, "Intel's SVC", CHANCES),
    ],
    ("olives", 400): MARGIN + EXPLORING,
    ("storms", 15_000): EXPLORING,
    ("children", 30_000): MARGIN,
    ("noise", 512): [("denoise noisy.png -o out.png", "", "")],
}


def _write(folder: Path, name: str, rows: int, seed: int) -> str:
    """Returns the shape."""
    if name == "noise":
        waves = 60 * np.sin(np.outer(*[np.arange(rows) / 60] * 2))
        pixels = np.random.default_rng(seed).normal(128 + waves, 15).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "noisy.png")
        return survey_tables.shape(pixels)
    data = survey_tables.read(name, rows, seed)
    for part, X, y in ("train", data.X, data.y), ("test", data.X_test, data.y_test):
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        frame.to_csv(folder / f"{part}.csv", index=False, float_format="%.6g")
        dump_svmlight_file(X, y, str(folder / f"{part}.libsvm"), zero_based=False)
    return survey_tables.shape(data.X)


def _seconds(call: list[str], folder: str) -> float:
    return fastest(partial(subprocess.run, call, cwd=folder, check=True, capture_output=True), 6)[0]


def measured(seed: int) -> Iterator[tuple[str, str, str, float, str, float]]:
    """The command, the table, its shape, mercer's seconds, the peer, and its seconds or NaN."""
    for (name, rows), jobs in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            shape = _write(Path(folder), name, rows, seed)
            for arguments, peer, script in jobs:
                ours = _seconds([sys.executable, "-m", "mercer", *arguments.split()], folder)
                here = f"import sys; sys.path[:0] = [{str(Path(__file__).parent)!r}]; "
                call = script.split() if peer == "LIBSVM" else [sys.executable, "-c", here + script]
                theirs = _seconds(call, folder) if peer and shutil.which(call[0]) else np.nan
                yield arguments.split()[0], name, shape, ours, peer, theirs
