"""Print kernel PCA, clustering and denoising beside peers; see docs/benchmarks-spectral.md."""

import warnings
from pathlib import Path

import measure
import numpy as np
from measure import fastest, isolated
from numpy.lib.stride_tricks import sliding_window_view
from report import header, main, mean, row

SMALL = ("satimage", "letter", "usps", "mnist", "waveform")
EXACT = 1e-4  # of the eigenvalues


def read(folder: Path, name: str, rows: int | None = None) -> tuple[np.ndarray, float]:
    """Rows in float32, and the length scale of scikit-learn's gamma="scale"."""
    X = np.load(folder / f"{name}.npz")["X"][:rows].astype(np.float32)
    return X, float(X[:5000].var(axis=0).sum() / 2) ** 0.5


def components(who: str, jobs: list[tuple], folder: Path) -> list[tuple]:
    """For each table, rows and count: seconds, eigenvalues, passes, and the peak memory so far."""
    from sklearn.decomposition import KernelPCA as Peer

    from mercer import KernelPCA
    from mercer.kernels import RBF

    def model(count: int, scale: float):
        if who in ("mercer", "exact"):
            return KernelPCA(count, kernel=RBF(scale), **({"tol": 1e-4} if who == "exact" else {}))
        solver, _, setting = who.partition(" ")
        effort = (
            {"tol": float(setting)} if solver == "arpack" else {"iterated_power": int(setting or 0)}
        )
        return Peer(
            count,
            kernel="rbf",
            gamma=0.5 / scale**2,
            eigen_solver=solver,
            random_state=0,
            copy_X=False,
            **effort,
        )

    for width in (8, 40):  # imports and compiled code are loaded before the clock starts
        model(2, 4.0).fit(np.random.default_rng(0).normal(size=(300, width)))
    results = []
    for name, rows, count in jobs:
        X, scale = read(folder, name, rows)
        found = model(count, scale)
        seconds = fastest(lambda found=found, X=X: found.fit_transform(X), 2.0)[0]
        results.append(
            (seconds, found.eigenvalues_, getattr(found, "n_iter_", 0), measure.peak_gigabytes())
        )
    return results


def compare(jobs: list[tuple], peers: list[str], folder: Path) -> list[float]:
    """Beside the fastest setting of the peer whose eigenvalues are exact enough."""
    exact, ours, *theirs = (
        isolated(components, who, jobs, folder) for who in ["exact", "mercer", *peers]
    )
    ratios = []
    for job, (_, values, *_), own, *others in zip(jobs, exact, ours, *theirs, strict=True):
        errors = [np.abs(each[1] / values - 1).max() for each in (own, *others)]
        good = [index for index, error in enumerate(errors[1:]) if error < EXACT]
        best = min(good, key=lambda index: others[index][0])
        ratios.append(others[best][0] / own[0])
        times = (f"{each:.3g}" for each in (own[0], others[best][0]))
        memory = f"{own[3]:.2f} / {others[best][3]:.2f}"
        row(*job, *times, peers[best], f"{ratios[-1]:.1f}", f"{errors[0]:.0e}", own[2], memory)
    return ratios


COLUMNS = (
    "Table",
    "Rows",
    "Components",
    "mercer, s",
    "scikit-learn, s",
    "Its solver",
    "Ratio",
    "Error",
    "Passes",
    "GB",
)


def large(folder: Path, seed: int) -> None:
    header(*COLUMNS)
    for job in ("usps", 7291, 50), ("mnist", 20_000, 50):
        compare([job], ["arpack 1e-2", "arpack 1e-3", "randomized 4", "randomized 7"], folder)


def small(folder: Path, seed: int) -> None:
    header(*COLUMNS)
    jobs = [
        (name, rows, count) for rows in (300, 1000, 3000) for name in SMALL for count in (2, 10)
    ]
    ratios = compare(
        jobs, ["arpack 1e-2", "arpack 1e-4", "randomized 2", "randomized 4", "dense"], folder
    )
    print(f"\n{mean(ratios):.1f} times as fast in the mean, and {min(ratios):.1f} at the least.")


def mnist(folder: Path, seed: int) -> None:
    ((seconds, _, passes, gigabytes),) = isolated(
        components, "mercer", [("mnist", None, 50)], folder
    )
    print(f"\nAll of MNIST, 50 components: {seconds:.0f} s, {passes} passes, {gigabytes:.2f} GB.")


def passes(folder: Path, seed: int) -> None:
    from mercer.engine.resources import reserve
    from mercer.inference.spectral import hebbian
    from mercer.inference.spectral.gram import Centred
    from mercer.kernels import RBF

    header("Table", "Rows", "Krylov pass, s", "et*, s", "Ratio", "smd, s", "Ratio")
    for name, rows in ("letter", 16_000), ("usps", 7291), ("mnist", 20_000):
        X, scale = read(folder, name, rows)
        rng, cells = np.random.default_rng(seed), []
        with reserve() as resources:
            gram = Centred(RBF(scale, 1.0), X.astype(float), resources, single=True)
            gram.matrix.keep = 0  # each pass computes the kernel anew
            V = rng.standard_normal((100, rows)) / (50 * rows) ** 0.5
            krylov, images = fastest(lambda gram=gram, V=V: gram.multiply(V), 3.0)
            for gains in hebbian.Gains("et*", 0.5), hebbian.Gains("smd", 0.005, mu=0.001):
                state = hebbian.State(
                    V[:50],
                    images[:50] * rows / gram.trace(),
                    0 * V[: 50 * gains.meta],
                    np.zeros(50),
                )
                arguments = gram, state, gains, rng.permutation(rows)
                hebbian.advance(*arguments[:3], arguments[3][:500])
                seconds, after = fastest(
                    lambda arguments=arguments: hebbian.advance(*arguments), 3.0
                )
                assert after is not None
                cells += [f"{seconds:.2f}", f"{seconds / krylov:.1f}"]
        row(name, rows, f"{krylov:.2f}", *cells)


def clusters_of(who: str, folder: Path, seed: int) -> tuple[float, float, float]:
    from sklearn.cluster import SpectralClustering as Peer
    from sklearn.metrics import mutual_info_score as information

    from mercer import SpectralClustering
    from mercer.kernels import RBF

    warnings.simplefilter("ignore")
    X, y = read(folder, "usps")[0], np.load(folder / "usps.npz")["y"]
    if who.startswith("mercer"):
        model = SpectralClustering(
            10, kernel=RBF(8.0) if who == "mercer" else None, random_state=seed
        )
    else:
        solver, tol = who.split()
        model = Peer(
            10, gamma=1 / 128, eigen_solver=solver, eigen_tol=float(tol), random_state=seed
        )
    model.fit(X[:600])
    seconds, labels = fastest(lambda: model.fit_predict(X), 3.0)
    distance = information(y, y) + information(labels, labels) - 2 * information(y, labels)
    return seconds, distance, measure.peak_gigabytes()


def clusters(folder: Path, seed: int) -> None:
    header("Library", "Seconds", "Variation of information", "GB")
    for who in ("mercer", "mercer, default width", "lobpcg 1e-2", "lobpcg 1e-3", "arpack 1e-3"):
        row(who, *(f"{value:.3g}" for value in isolated(clusters_of, who, folder, seed)))


def linear_pca(noisy: np.ndarray, clean: np.ndarray) -> tuple[float, int]:
    """The PSNR and the rank that is best in hindsight, on mercer's patches."""
    from mercer.images.denoising import PATCH, corners

    top, left = (each.ravel() for each in np.meshgrid(*map(corners, noisy.shape), indexing="ij"))
    patches = sliding_window_view(noisy, (PATCH, PATCH))[top, left].reshape(len(top), -1)
    centre, found = patches.mean(axis=0), []
    axes = np.linalg.eigh(np.cov(patches.T))[1][:, ::-1]
    for rank in range(1, PATCH**2):
        kept = centre + (patches - centre) @ axes[:, :rank] @ axes[:, :rank].T
        total, counts = np.zeros((2, *noisy.shape))
        for column, (down, across) in enumerate(np.ndindex(PATCH, PATCH)):
            total[top + down, left + across] += kept[:, column]
            counts[top + down, left + across] += 1
        found.append((psnr(total / counts, clean), rank))
    return max(found)


def psnr(image: np.ndarray, clean: np.ndarray) -> float:
    return float(-10 * np.log10(np.mean((image - clean) ** 2)))


def photograph(folder: Path, seed: int) -> None:
    from mercer.images import denoise

    header("Noise", "Noisy, dB", "mercer, dB", "Seconds", "Linear PCA, dB", "Its best rank")
    clean = np.load(folder / "camera.npz")["X"] / 255
    for noise in (0.05, 0.1):
        noisy = clean + noise * np.random.default_rng(seed).standard_normal(clean.shape)
        denoise(noisy[:100, :100])
        seconds, found = fastest(lambda noisy=noisy: denoise(noisy))
        best, rank = linear_pca(noisy, clean)
        row(
            noise,
            f"{psnr(noisy, clean):.2f}",
            f"{psnr(found, clean):.2f}",
            f"{seconds:.1f}",
            f"{best:.2f}",
            rank,
        )


if __name__ == "__main__":
    main(__doc__, large, small, mnist, passes, clusters, photograph)
