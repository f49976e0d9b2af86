"""Print the sparse, multi-task and cluster fits. docs/benchmarks-scale.md has the method."""

import time
import warnings
from pathlib import Path

import inducing_peers as peers
import numpy as np
import tables
from measure import fastest, isolated, peak_gigabytes
from report import header, main, mean, row
from scipy import sparse
from sklearn.callback import FitCallback

INDUCING, PATIENCE = 500, 5  # a peer gets so many times mercer's time


def run_titsias(who: str, folder: Path, name: str, seed: int, *limits: float) -> tuple:
    from mercer import GPRegressor

    warnings.simplefilter("ignore")
    data = tables.split(*tables.read(folder, name), None, seed)
    if who != "mercer":
        return *getattr(peers, f"race_{who.lower()}")(data, INDUCING, *limits), peak_gigabytes()
    GPRegressor(method="sparse", n_inducing=110).fit(data.X[:1200], data.y[:1200])  # loads code
    began = time.perf_counter()
    model = GPRegressor(method="sparse", n_inducing=INDUCING).fit(data.X, data.y)
    return time.perf_counter() - began, model.log_evidence_ / len(data.y), peak_gigabytes()


def titsias(folder: Path, seed: int) -> None:
    header("Table", "Library", "Seconds", "Ratio", "Bound for a row", "GB")
    for name in ("kin40k", "protein", "elevators"):
        ours = isolated(run_titsias, "mercer", folder, name, seed)
        row(name, "mercer", f"{ours[0]:.1f}", "", f"{ours[1]:.4f}", f"{ours[2]:.1f}")
        for who in ("GPyTorch", "GPy"):
            seconds, bound, memory = isolated(
                run_titsias, who, folder, name, seed, ours[1], PATIENCE * ours[0]
            )
            ratio = "over " * int(bound < ours[1]) + f"{seconds / ours[0]:.1f}"
            row(name, who, f"{seconds:.1f}", ratio, f"{bound:.4f}", f"{memory:.1f}")


def run_classes(who: str, folder: Path, name: str, variance: float) -> tuple:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    from mercer import GPClassifier
    from mercer.kernels import RBF

    warnings.simplefilter("ignore")
    X, y, X_test, y_test = tables.classes(folder, name, 0)
    if who == "mercer":
        model = GPClassifier(
            RBF(10**0.5, variance), optimize=False, method="propagation", n_inducing=750
        )
        X, X_test = sparse.csr_array(X), sparse.csr_array(X_test)
    else:
        features = Nystroem(gamma=0.05, n_components=750, random_state=0)
        model = make_pipeline(features, LogisticRegression(C=variance, solver=who, max_iter=1000))
        X, X_test = X.astype(np.float32), X_test.astype(np.float32)
    model.fit(X[:6000], y[:6000]).predict_proba(X_test)
    fitting, (predicting, p) = (
        fastest(lambda: model.fit(X, y), 3)[0],
        fastest(lambda: model.predict_proba(X_test)),
    )
    return fitting, predicting, 100 * np.mean(p.argmax(axis=1) == y_test), peak_gigabytes()


def classes(folder: Path, seed: int) -> None:
    header(
        "Table", "Variance", "Fit, s", "Ratio", "With prediction, s", "Ratio", "Accuracy, %", "GB"
    )
    for name, variance in [("a9a", 1), ("a9a", 10), ("w8a", 1), ("w8a", 10)]:
        ours, *others = (
            isolated(run_classes, who, folder, name, variance)
            for who in ("mercer", "lbfgs", "newton-cholesky")
        )
        theirs, whole = min(others), ours[0] + ours[1]
        times = (
            f"{ours[0]:.2f}",
            f"{theirs[0] / ours[0]:.1f}",
            f"{whole:.2f}",
            f"{(theirs[0] + theirs[1]) / whole:.1f}",
        )
        row(
            name,
            variance,
            *times,
            f"{ours[2]:.2f} / {theirs[2]:.2f}",
            f"{ours[3]:.1f} / {theirs[3]:.1f}",
        )


def read_tasks(folder: Path, name: str, seed: int) -> tuple:
    """Standardised rows, tasks and targets; the same to test on; and the tested target's spread."""
    with np.load(folder / f"{name}.npz") as table:
        if name == "jura":  # cadmium at 259 sites, nickel and zinc at those and 100 more
            X, Y = (np.r_[table[key], table[f"{key}_test"]].astype(float) for key in "Xy")
            Y = Y[:, [0, 4, 6]]
            unit, Y = Y[:259, 0].std(), (Y - Y[:259].mean(axis=0)) / Y[:259].std(axis=0)
            X, task, y = np.tile(X, (3, 1)), np.repeat([0, 1, 2], 359), Y.T.ravel()
            tested = (task == 0) & (np.arange(len(y)) >= 259)
        else:  # a fifth of the pupils
            X, task, y = (
                table["X"].astype(float),
                table["task"].astype(int),
                table["y"].astype(float),
            )
            tested = np.random.default_rng(seed).random(len(y)) > 0.2
            unit, y = y[~tested].std(), (y - y[~tested].mean()) / y[~tested].std()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X[~tested], task[~tested], y[~tested], X[tested], task[tested], y[tested], unit


def run_tasks(who: str, folder: Path, name: str, seed: int) -> tuple:
    from mercer import MultiTaskGPRegressor

    warnings.simplefilter("ignore")
    X, task, y, queries, asked, true, unit = read_tasks(folder, name, seed)

    def work(steps: int) -> np.ndarray:
        if who.startswith("GPy"):
            return getattr(peers, f"{who.lower()}_tasks")(
                X, task, y, queries, asked, 2 if name == "jura" else 1, steps
            )
        model = MultiTaskGPRegressor(
            task_column=0, task_covariance=who.replace("mercer", "learned")
        )
        return model.fit(np.c_[task, X], y).predict(np.c_[asked, queries])

    work(1)
    seconds, found = fastest(lambda: work(50))
    return (
        seconds,
        unit * np.sqrt(np.mean((found - true) ** 2)),
        unit * np.abs(found - true).mean(),
        peak_gigabytes(),
    )


def tasks(folder: Path, seed: int) -> None:
    header("Table", "Model", "Seconds", "Ratio", "RMSE", "MAE", "GB")
    ratios = []
    for name in ("jura", "school"):
        found = {
            who: isolated(run_tasks, who, folder, name, seed)
            for who in ("mercer", "independent", "GPyTorch", "GPy")
        }
        for who, (seconds, *errors, memory) in found.items():
            ratio = seconds / found["mercer"][0]
            row(
                name,
                who,
                f"{seconds:.1f}",
                f"{ratio:.1f}",
                *(f"{each:.4g}" for each in errors),
                f"{memory:.1f}",
            )
        ratios.append(min(found["GPy"][0], found["GPyTorch"][0]) / found["mercer"][0])
    print(f"\n{mean(ratios):.1f} times as fast as the faster peer.")


def part(seed: int) -> np.ndarray:
    return np.column_stack(tables.simulated(250_000, seed))


class Stopwatch(FitCallback):
    """Notes when each stage of a fit last began."""

    def __init__(self) -> None:
        self.began: dict[str, float] = {}

    def on_fit_task_begin(self, estimator: object, context: object) -> None:
        self.began[context.task_name] = time.perf_counter()


def cluster(folder: Path, seed: int) -> None:
    import dask
    import dask.array as da
    from dask.distributed import Client

    from mercer import GPRegressor

    header(
        "Workers",
        "Whole fit, s",
        "Its last pass, s",
        "An update by 8 rows, ms",
        "Worker's GB",
        "Driver's GB",
    )
    rows = da.concatenate(
        [da.from_delayed(dask.delayed(part)(seed + i), (250_000, 9), float) for i in range(40)]
    )
    X, y, queries, found = rows[:, :8], rows[:, 8], part(0)[:5000, :8], []
    options = {"threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": "127.0.0.1:0"}
    for count in (1, 2):
        with Client(n_workers=count, **options) as client:
            GPRegressor(n_inducing=110).fit(X[:800].rechunk((200, 8)), y[:800])  # loads code
            began, watch = time.perf_counter(), Stopwatch()
            model = GPRegressor().set_callbacks(watch).fit(X, y)
            times = [
                f"{time.perf_counter() - start:.1f}" for start in (began, watch.began["summing"])
            ]
            found.append(model.predict(queries))
            given = {"noise": model.noise_, "mean": model.mean_, "inducing": model.inducing_points_}
            few = da.from_array(queries[:8], (4, 8)), da.from_array(found[-1][:8], 4)
            update = fastest(lambda model=model, few=few: model.partial_fit(*few))[0]
            memory = max(client.run(peak_gigabytes).values()), peak_gigabytes()
            row(count, *times, f"{1000 * update:.0f}", *(f"{each:.2f}" for each in memory))
    rows = np.concatenate([part(seed + i) for i in range(40)])
    alone = GPRegressor(model.kernel_, optimize=False, **given).fit(rows[:, :8], rows[:, 8])
    apart = np.abs(found[-1] - alone.predict(queries)).max(), np.abs(found[0] - found[1]).max()
    print(
        "\nPredictions differ by {:.1e} from one process, and {:.1e} from one worker.".format(
            *apart
        )
    )


if __name__ == "__main__":
    main(__doc__, classes, tasks, cluster, titsias)
