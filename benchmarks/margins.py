"""Print SVC and SequentialMED beside their peers. docs/benchmarks-svm.md has the method."""

import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import tables
from measure import fastest, isolated, peak_gigabytes
from report import header, main, mean, row
from scipy import sparse

GAMMA = {"a9a": 0.05, "w8a": 0.05, "letter": 0.125, "usps": 0.008, "isolet": 0.005, "mnist": 0.02}


def read(folder: Path, name: str) -> tuple[tables.Split, float]:
    """MNIST is even or odd, and "letter A-M" that half of the alphabet or the other."""
    X, y, X_test, y_test = tables.classes(folder, name.split()[0], 0)
    if name == "mnist":
        X, y, X_test, y_test = X / 255, y % 2, X_test / 255, y_test % 2
    if name == "letter A-M":
        y, y_test = 1 * (y < 13), 1 * (y_test < 13)
    return tables.Split(X, y, X_test, y_test), GAMMA[name.split()[0]]


def machine(who: str, C: float, gamma: float) -> object:
    if who == "mercer":
        from mercer import SVC
        from mercer.kernels import RBF

        return SVC(RBF((2 * gamma) ** -0.5), C=C)
    if who == "LIBSVM":
        from sklearn.svm import SVC
    else:
        from sklearnex.svm import SVC
    return SVC(C=C, gamma=gamma, cache_size=8000)


def run_svc(who: str, folder: Path, name: str, C: float, rows: int | None = None) -> np.ndarray:
    """Seconds to fit and to predict, the accuracy in per cent, and the peak memory."""
    warnings.simplefilter("ignore")
    (X, y, X_test, y_test), gamma = read(folder, name)
    if rows:
        chosen = np.random.default_rng(0).permutation(len(y))[:rows]
        X, y, X_test, y_test = X[chosen], y[chosen], X_test[:rows], y_test[:rows]
    if who.startswith("Intel"):
        X, X_test = X.astype(np.float32), X_test.astype(np.float32)
    if who.endswith("CSR"):
        X, X_test = sparse.csr_matrix(X), sparse.csr_matrix(X_test)
    model = machine(who, C, gamma)
    model.fit(
        X[::7][:2500], y[::7][:2500] if not rows else np.arange(len(y[::7])) % 2
    )  # loads code
    fitting, predicting = (
        min(
            (fastest(work, 3 if rows else 1) for _ in range(5 if rows else 1)),
            key=lambda run: run[0],
        )
        for work in (lambda: model.fit(X, y), lambda: model.predict(X_test))
    )
    return np.array(
        [fitting[0], predicting[0], 100 * np.mean(predicting[1] == y_test), peak_gigabytes()]
    )


def compare(folder: Path, name: str, C: float, peers: list[str], rows: int | None) -> np.ndarray:
    ours = isolated(run_svc, "mercer", folder, name, C, rows)
    found = {who: isolated(run_svc, who, folder, name, C, rows) for who in peers}
    # A peer that stops at a worse answer has not done the same work.
    fair = {who: each for who, each in found.items() if each[2] > ours[2] - 1} or found
    who, predicting = (
        min(fair, key=lambda who: fair[who][0]),
        min(each[1] for each in fair.values()),
    )
    theirs, ratios = fair[who], np.array([fair[who][0], predicting]) / ours[:2]
    times = f"{ours[0]:.3g}", f"{ratios[0]:.1f}", f"{ours[1]:.3g}", f"{ratios[1]:.1f}"
    scores = f"{ours[2]:.2f} / {theirs[2]:.2f}", f"{ours[3]:.1f} / {theirs[3]:.1f}"
    row(name, f"{rows:,}" if rows else C, who, *times, *scores)
    return ratios


COLUMNS = ("Faster peer", "Fit, s", "Ratio", "Predict, s", "Ratio", "Accuracy, %", "GB")


def large(folder: Path, seed: int) -> None:
    header("Table", "C", *COLUMNS)
    # LIBSVM takes from one minute to many on the three large tables of two classes.
    others = {"a9a": ["Intel, CSR"], "w8a": ["Intel, CSR"], "mnist": []}
    found = [
        compare(folder, name, C, ["Intel", *others.get(name, ["LIBSVM"])], None)
        for name in GAMMA
        for C in (1, 10)
    ]
    print(
        "\nMean ratios: {:.1f} to fit, {:.1f} to predict.".format(*map(mean, np.transpose(found)))
    )


def small(folder: Path, seed: int) -> None:
    header("Table", "Rows", *COLUMNS)
    for name in ("letter A-M", "letter", "a9a", "usps"):
        for rows in (100, 500, 2000):
            compare(folder, name, 1, ["Intel", "LIBSVM"], rows)


def run_stream(folder: Path, name: str, landmarks: int, setting: object) -> tuple[float, float]:
    """One pass in batches of 100. `setting` is the peer's alpha, "same kernel" or "defaults"."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import SGDClassifier

    from mercer import SequentialMED
    from mercer.kernels import RBF

    (X, y, X_test, y_test), gamma = read(folder, name)
    classes, single = np.unique(y), X.astype(np.float32)

    def ours(rows: int) -> object:
        kernel = None if setting == "defaults" else RBF((2 * gamma) ** -0.5)
        model = SequentialMED(kernel, n_landmarks=landmarks)
        for start in range(0, rows, 100):
            model.partial_fit(X[start : start + 100], y[start : start + 100])
        return model.predict

    def theirs(rows: int) -> object:
        features = Nystroem(gamma=gamma, n_components=min(rows, landmarks), random_state=0)
        features.fit(single[:landmarks])
        model = SGDClassifier(alpha=setting, average=True, random_state=0)
        for part in (slice(start, start + 100) for start in range(0, rows, 100)):
            model.partial_fit(features.transform(single[part]), y[part], classes=classes)
        return lambda X: model.predict(features.transform(X.astype(np.float32)))

    work = ours if isinstance(setting, str) else theirs
    work(6000 if work is ours else 200)
    seconds, predict = fastest(lambda: work(len(y)))
    return seconds, 100 * np.mean(predict(X_test) == y_test)


def streams(folder: Path, seed: int) -> None:
    header("Table", "Landmarks", "Seconds", "Ratio", "Accuracy, %", "Peer's, %", "With defaults")
    for landmarks in (500, 2000):
        ratios = []
        for name in ("a9a", "letter A-M", "letter"):
            ours = isolated(run_stream, folder, name, landmarks, "same kernel")
            peer = [isolated(run_stream, folder, name, landmarks, 10.0**-k) for k in (4, 5, 6)]
            plain = isolated(run_stream, folder, name, landmarks, "defaults")
            ratios.append(min(each[0] for each in peer) / ours[0])
            scores = f"{ours[1]:.2f}", f"{max(each[1] for each in peer):.2f}"
            last = f"{plain[1]:.2f} in {plain[0]:.2f} s"
            row(name, f"{landmarks:,}", f"{ours[0]:.2f}", f"{ratios[-1]:.1f}", *scores, last)
        row("Mean", f"{landmarks:,}", "", f"{mean(ratios):.1f}", "", "", "")


def endless(folder: Path, seed: int) -> None:
    from mercer import SequentialMED

    header("Rows", "ms for a batch of 100", "Resident MB", "Accuracy, %")
    (X, y, X_test, y_test), model = tables.simulated_classes(10**6, 2, seed), SequentialMED()
    SequentialMED().fit(X[:9000], y[:9000])
    for stop in range(10**5, 10**6 + 1, 10**5):
        began = time.perf_counter()
        for start in range(stop - 10**5, stop, 100):
            model.partial_fit(X[start : start + 100], y[start : start + 100])
        spent, resident = time.perf_counter() - began, psutil.Process().memory_info().rss / 1e6
        row(
            f"{stop:,}",
            f"{spent:.2f}",
            f"{resident:.0f}",
            f"{100 * model.score(X_test, y_test):.1f}",
        )


def scale(folder: Path, seed: int) -> None:
    from mercer import SVC, LaplacianSVC

    header("Model, with defaults", "Rows", "Seconds", "Accuracy, %", "GB")
    for model, share in [(LaplacianSVC(), 0.02), (SVC(), 1)]:
        for rows in (3000, 30_000, 300_000):
            X, y, X_test, y_test = tables.simulated_classes(rows, 2, seed)
            y = y if share == 1 else np.where(np.arange(rows) < share * rows, y, np.nan)
            seconds = fastest(lambda X=X, y=y, model=model: model.fit(X, y), 3)[0]
            score = f"{100 * model.score(X_test, y_test):.1f}"
            row(
                type(model).__name__,
                f"{rows:,}",
                f"{seconds:.2f}",
                score,
                f"{peak_gigabytes():.1f}",
            )


if __name__ == "__main__":
    main(__doc__, large, small, streams, endless, scale)
