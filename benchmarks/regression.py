"""Print mercer beside its peers, as Markdown. docs/benchmarks-regression.md has the method."""

from pathlib import Path

import measure
import numpy as np
import tables
from measure import isolated
from report import header, main, mean, row

SIZES = (200, 500, 900, 2000, 4000)
NAMES = tables.SMALL + tables.LARGE


def products(folder: Path, seed: int) -> None:
    header("Features", "mercer, s", "Peer", "Peer, s", "Ratio", "Ratio without symmetry")
    for width, peer in [
        (3, "scikit_learn"),
        (8, "scikit_learn"),
        (16, "scikit_learn"),
        (784, "gemm"),
    ]:
        ours, plain, theirs = (
            isolated(measure.product, who, width) for who in ("mercer", "plain", peer)
        )
        row(
            width,
            f"{ours:.3f}",
            peer,
            f"{theirs:.2f}",
            f"{theirs / ours:.1f}",
            f"{theirs / plain:.2f}",
        )


def tiny(folder: Path, seed: int) -> None:
    jobs = [(name, 50) for name in NAMES]
    ours, theirs = (
        isolated(measure.regression, who, jobs, folder, seed) for who in ("mercer", "scikit_learn")
    )
    header("50 rows", "mercer, ms", "scikit-learn, ms", "Ratio", "NLPD", "scikit-learn's NLPD")
    for name, a, b in zip(NAMES, ours, theirs, strict=True):
        row(
            name,
            f"{1e3 * a.seconds:.1f}",
            f"{1e3 * b.seconds:.0f}",
            f"{b.seconds / a.seconds:.1f}",
            f"{a.nlpd:.2f}",
            f"{b.nlpd:.2f}",
        )


def small(folder: Path, seed: int) -> None:
    jobs = [
        (name, rows)
        for rows in SIZES
        for name in NAMES
        if rows < 0.9 * len(tables.read(folder, name)[1])
    ]
    ours, theirs = (
        dict(zip(jobs, isolated(measure.regression, who, jobs, folder, seed), strict=True))
        for who in ("mercer", "gpflash")
    )
    ratio = {job: theirs[job].seconds / ours[job].seconds for job in jobs}
    gap = {job: ours[job].nlpd - theirs[job].nlpd for job in jobs}
    header("Ratio to gpflash (NLPD less its)", *(f"{rows:,} rows" for rows in SIZES))
    for name in NAMES:
        cells = [(name, rows) for rows in SIZES]
        row(name, *(f"{ratio[job]:.1f} ({gap[job]:+.3f})" if job in ratio else "" for job in cells))
    columns = [[job for job in jobs if job[1] == rows] for rows in SIZES]
    row(
        "mean",
        *(
            f"{mean([ratio[job] for job in part]):.1f} ({np.mean([gap[job] for job in part]):+.3f})"
            for part in columns
        ),
    )
    row("mercer, s", *(f"{mean([ours[job].seconds for job in part]):.3f}" for part in columns))
    speed, quality = mean(list(ratio.values())), np.mean(list(gap.values()))
    peaks = " against ".join(f"{each[jobs[-1]].gigabytes:.2f} GB" for each in (ours, theirs))
    print(f"\nOver all: {speed:.1f} times as fast, NLPD {quality:+.3f}, peak memory {peaks}.")


def large(folder: Path, seed: int) -> None:
    header("Table", "Library", "Seconds", "Ratio", "RMSE", "NLPD", "Coverage", "GB")
    ratios: dict[str, list[float]] = {"mercer": [], "gpboost": [], "gpytorch_sgpr": []}
    for name in tables.LARGE:
        for who in ratios:
            (result,) = isolated(measure.regression, who, [(name, None)], folder, seed)
            if who == "mercer":
                ours = result.seconds
            ratios[who].append(result.seconds / ours)
            row(
                name,
                who,
                f"{result.seconds:.1f}",
                f"{ratios[who][-1]:.1f}",
                f"{result.rmse:.4f}",
                f"{result.nlpd:.3f}",
                f"{result.coverage:.3f}",
                f"{result.gigabytes:.2f}",
            )
    print("\nMean ratios:", ", ".join(f"{who} {mean(ratios[who]):.1f}" for who in list(ratios)[1:]))


def scale(folder: Path, seed: int) -> None:
    header("Rows", "Seconds", "RMSE", "Coverage", "GB")
    for rows in (10_000, 50_000, 100_000, 1_000_000):
        (result,) = isolated(measure.regression, "mercer", [("simulated", rows)], folder, seed)
        row(
            f"{rows:,}",
            f"{result.seconds:.1f}",
            f"{result.rmse:.4f}",
            f"{result.coverage:.3f}",
            f"{result.gigabytes:.2f}",
        )


def coverage(folder: Path, seed: int) -> None:
    from mercer import GPRegressor

    header("Coverage", "exact, 4,000 rows", "iterative, 5,000", "local, 5,000")
    for name in NAMES:
        X, y = tables.read(folder, name)
        order, cells = np.random.default_rng(seed).permutation(len(y)), []
        if len(y) < 6000:  # too small to reach either size, so each row is held out once
            plans = [[(np.setdiff1d(order, fold), fold) for fold in np.array_split(order, 10)]] * 3
        else:
            plans = [[(order[:rows], order[5000:15_000])] for rows in (4000, 5000, 5000)]
        for method, folds in zip(("exact", "iterative", "local"), plans, strict=True):
            inside = []
            for train, test in folds:
                chosen = "auto" if len(y) >= 6000 and method != "local" else method
                lower, upper = (
                    GPRegressor(method=chosen).fit(X[train], y[train]).predict_interval(X[test])
                )
                inside.extend((lower <= y[test]) & (y[test] <= upper))
            cells.append(f"{np.mean(inside):.3f}")
        row(name + " (10 folds)" * (len(y) < 6000), *cells)


if __name__ == "__main__":
    main(__doc__, products, tiny, small, large, scale, coverage)
