"""Print the latent variable and density models beside their peers; see their page in docs/."""

import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from measure import fastest, isolated, peak_gigabytes
from report import header, main, row
from scipy.spatial import KDTree

from mercer import GPDM, GPLVM, PPCA, Archipelago, GPClassifier, GPDensity

MOST_ERRORS, GIVEN, AHEAD = 5, 20, 30


def read(folder: Path, name: str) -> dict[str, np.ndarray]:
    with np.load(folder / f"{name}.npz") as table:
        return {key: table[key].astype(float) if "X" in key else table[key] for key in table}


def errors(Z: np.ndarray, y: np.ndarray) -> int:
    return int(np.sum(y[KDTree(Z).query(Z, 2)[1][:, 1]] != y))


def gpy_steps(Y: np.ndarray):
    """Seconds and latents, of fresh runs with ever more steps."""
    import GPy

    for steps in (2, 20, 25, 30, 35, 40, 60, 100, 200):
        began = time.perf_counter()
        model = GPy.models.GPLVM(Y, 2, kernel=GPy.kern.RBF(2))
        model.optimize(max_iters=steps)
        yield time.perf_counter() - began, np.array(model.X)


def gpytorch_steps(Y: np.ndarray, rate: float):
    """Its exact GP with the inputs as parameters, trained by Adam in float32."""
    import gpytorch
    import torch
    from sklearn.decomposition import PCA

    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # loads what it needs
    began, targets = time.perf_counter(), torch.tensor(Y / Y.std(), dtype=torch.float32)
    X = torch.tensor(PCA(2, whiten=True).fit_transform(Y), dtype=torch.float32, requires_grad=True)
    kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
    noise = torch.tensor(-1.0, requires_grad=True)
    optimiser = torch.optim.Adam([X, noise, *kernel.parameters()], rate)
    for _ in range(300):
        optimiser.zero_grad()
        with gpytorch.settings.fast_computations(False, False, False):
            fit, volume = kernel(X).add_diagonal(noise.exp()[None]).inv_quad_logdet(targets, True)
        (fit + Y.shape[1] * volume + X.square().sum()).backward()
        optimiser.step()
        yield time.perf_counter() - began, X.detach().numpy()


def peer_embedding(steps, folder: Path) -> tuple[float, int, float]:
    """The time at which the peer first has few enough errors, which it could not know itself."""
    warnings.simplefilter("ignore")
    table = read(folder, "oil_flow")
    for seconds, Z in steps(table["X"] - table["X"].mean(axis=0)):  # noqa: B007
        if errors(Z, table["y"]) <= MOST_ERRORS:
            break
    return seconds, errors(Z, table["y"]), peak_gigabytes()


def embedding(folder: Path, name: str, seed: int) -> tuple[float, int, int, float, float]:
    table = read(folder, name)
    X, y = table["X"], table["y"]
    if name == "usps":
        X, y = np.vstack([X, table["X_test"]]), np.append(y, table["y_test"])
    GPLVM(max_iter=20, tol=0.9).fit(
        np.sin(np.arange(3600.0).reshape(300, 12) ** 2)
    )  # compiled code is loaded
    seconds, model = fastest(lambda: GPLVM(random_state=seed).fit(X), 2.0)
    nearest = KDTree(model.embedding_).query(model.transform(table["X_test"]))[1]
    wrong = np.sum(y[nearest] != table["y_test"])
    return seconds, errors(model.embedding_, y), wrong, peak_gigabytes(), len(y)


def oil(folder: Path, seed: int) -> None:
    header("oil flow", "seconds", "mercer is faster by", "errors", "test errors", "GB")
    ours, found, wrong, peak, _ = isolated(embedding, folder, "oil_flow", seed)
    row("mercer", f"{ours:.2f}", "", found, wrong, f"{peak:.2f}")
    peers = {f"GPyTorch, rate {rate}": partial(gpytorch_steps, rate=rate) for rate in (0.05, 0.1)}
    for name, steps in ({"GPy": gpy_steps} | peers).items():
        seconds, found, peak = isolated(peer_embedding, steps, folder)
        row(name, f"{seconds:.2f}", f"{seconds / ours:.1f}", found, "", f"{peak:.2f}")
    with tempfile.TemporaryDirectory() as place:
        names, path = ",".join(f"x{index}" for index in range(12)), Path(place) / "oil.csv"
        np.savetxt(path, read(folder, "oil_flow")["X"], delimiter=",", header=names, comments="")
        call = [sys.executable, "-m", "mercer", "embed", path, "--model", "gplvm"]
        seconds = fastest(lambda: subprocess.run(call, check=True, capture_output=True), 6)[0]
    row("mercer embed, with start-up", f"{seconds:.2f}", "", "", "", "")


def images(folder: Path, seed: int) -> None:
    from sklearn.decomposition import PCA

    header("table", "rows", "seconds", "GB", "errors", "PCA's", "PPCA is faster than PCA by")
    for name in ("usps", "mnist"):
        seconds, found, _, peak, rows = isolated(embedding, folder, name, seed)
        table = read(folder, name)
        X = np.vstack([table["X"], table["X_test"]])[:rows]
        theirs, Z = fastest(lambda X=X: PCA(2).fit_transform(X))
        linear = errors(Z, np.append(table["y"], table["y_test"])[:rows])
        ratio = theirs / fastest(lambda X=X: PPCA().fit_transform(X))[0]
        shares = (f"{each / rows:.1%}" for each in (found, linear))
        row(name, f"{rows:,}", f"{seconds:.1f}", f"{peak:.2f}", *shares, f"{ratio:.2f}")


def autoregression(walks: list[np.ndarray], given: np.ndarray, order: int) -> np.ndarray:
    """Continues each of `given`, (starts, frames, d), on three principal components."""
    from numpy.lib.stride_tricks import sliding_window_view
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LinearRegression

    linear = PCA(3).fit(np.vstack(walks))
    windows = np.vstack([sliding_window_view(linear.transform(w), order + 1, 0) for w in walks])
    model = LinearRegression().fit(windows[..., :-1].reshape(len(windows), -1), windows[..., -1])
    path = ((given - linear.mean_) @ linear.components_.T).mT
    for _ in range(AHEAD):
        path = np.dstack([path, model.predict(path[..., -order:].reshape(len(path), -1))])
    return path[..., -AHEAD:].mT @ linear.components_ + linear.mean_


def walk(folder: Path, seed: int) -> None:
    table = read(folder, "mocap_walk")
    header("Hz", "held-out trial", "seconds", "RMSE", "autoregression's", "swing after 500")
    for skip in (1, 4):
        trials = {t: table["X"][table["trial"] == t][::skip, 3:] for t in np.unique(table["trial"])}
        for name, held in trials.items():
            walks = [each for other, each in trials.items() if other != name]
            seconds, model = fastest(lambda walks=walks: GPDM(random_state=seed).fit(walks))
            starts = np.arange(GIVEN, len(held) - AHEAD, 12 // skip)[:, None]
            given, truth = held[starts + np.arange(-GIVEN, 0)], held[starts + np.arange(AHEAD)]
            found = [[model.generate(AHEAD, after=each) for each in given]]
            found += [autoregression(walks, given, order) for order in (1, 2, 4, 8, 12, 16, 20)]
            ours, *theirs = np.sqrt(np.mean((found - truth) ** 2, axis=(1, 2, 3)))
            late = model.generate(500, after=given[0])[-132 // skip :]
            swing = (late.var(axis=0).sum() / held.var(axis=0).sum()) ** 0.5
            row(120 // skip, name, f"{seconds:.1f}", *np.round([ours, min(theirs), swing], 2))


def densities(folder: Path, seed: int) -> None:
    from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold
    from sklearn.neighbors import KernelDensity

    header("table", "log density", "the peer's", "seconds", "times the peer's", "worst R-hat")
    GPDensity().fit(np.arange(9.0)[:, None])
    for name in ("galaxies", "faithful", "glass"):
        X, results = read(folder, name)["X"][:, :4], []
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        for train, test in RepeatedKFold(n_splits=10, n_repeats=2, random_state=seed).split(X):
            widths = {"bandwidth": np.logspace(-1.5, 0, 20)}
            for model in (
                GPDensity(),
                GridSearchCV(KernelDensity(), widths, cv=KFold(shuffle=True, random_state=0)),
            ):
                seconds = fastest(partial(model.fit, X[train]), 1e-9)[0]
                results.append(
                    (model.score_samples(X[test]).mean(), seconds, getattr(model, "r_hat_", 0))
                )
        ours, theirs = np.mean(results[::2], axis=0), np.mean(results[1::2], axis=0)
        cells = ours[0], theirs[0], ours[1], ours[1] / theirs[1], np.max(results, axis=0)[2]
        row(name, *np.round(cells, 3))


def islands(folder: Path, seed: int) -> None:
    from sklearn.datasets import make_moons
    from sklearn.metrics import log_loss
    from sklearn.semi_supervised import LabelSpreading

    warnings.simplefilter("ignore")
    tables = {"moons": dict(zip("Xy", make_moons(200, noise=0.1, random_state=seed), strict=True))}
    tables |= {name: read(folder, name) for name in ("iris", "wine")}
    peers = [
        LabelSpreading(gamma=gamma, alpha=alpha, max_iter=500)
        for gamma in (0.3, 1, 3, 10, 30)
        for alpha in (0.2, 0.8, 0.95)
    ]
    header("table", "log loss", "GPClassifier", "LabelSpreading", "seconds", "sound runs")
    rng, losses = np.random.default_rng(seed), []
    for name, table in tables.items():
        X, y, runs = table["X"] / table["X"].std(axis=0), table["y"].astype(int), []
        for _ in range(8):
            known = np.concatenate([rng.permutation(np.flatnonzero(y == c))[:3] for c in set(y)])
            rest = ~np.isin(np.arange(len(y)), known)
            few = np.where(rest, -1, y)
            seconds, model = fastest(partial(Archipelago(unlabeled=-1).fit, X, few), 1e-9)
            fitted = [model, GPClassifier().fit(X[known], y[known])]
            chances = [each.predict_proba(X[rest]) for each in fitted]
            chances += [peer.fit(X, few).label_distributions_[rest] for peer in peers]
            sound = model.n_sweeps_ < model.max_sweeps
            runs.append([seconds, sound, *(log_loss(y[rest], each) for each in chances)])
        seconds, sound, *own = np.mean(runs, axis=0)
        losses.append(own)
        row(name, *np.round([*own[:2], min(own[2:])], 3), f"{seconds:.1f}", f"{sound:.0%}")
    ours, alone, *theirs = np.mean(losses, axis=0)
    row("mean, with the peer's best one setting", *np.round([ours, alone, min(theirs)], 3), "", "")


if __name__ == "__main__":
    main(__doc__, oil, images, walk, densities, islands)
