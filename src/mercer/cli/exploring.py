"""`mercer embed` and `mercer cluster`: commands with no target."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mercer
from mercer.arrays import Array
from mercer.cli import note, workers
from mercer.cli.files import writing
from mercer.cli.notes import describe, showing_progress
from mercer.cli.results import beside, write_csv, write_parts
from mercer.engine.resources import SERIAL
from mercer.estimators.cells import find_column
from mercer.estimators.clustering import SpectralClustering
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.kernel_pca import KernelPCA
from mercer.io.folders import read_tables


def embed(
    components: int,
    model: str,
    kernel: str | None,
    memory: str | None,
    n_jobs: int | None,
    device: str | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    if scheduler and model != "kpca":
        raise ValueError("--scheduler works with --model kpca alone")
    if (kernel or device) and model == "ppca":
        raise ValueError("--model ppca takes no --kernel or --device")
    names = [f"component_{index + 1}" for index in range(components)]

    def principal(X: Array) -> tuple[Any, str]:
        if components > len(X):
            raise ValueError(
                f"{components} components need at least as many rows, and there are {len(X)}"
            )
        with showing_progress(
            KernelPCA(components, kernel=kernel, memory=memory, n_jobs=n_jobs, device=device)
        ) as fitted:
            Z = fitted.fit_transform(X)
        if (rank := np.count_nonzero(fitted.eigenvalues_)) < components:
            raise ValueError(f"these rows have only {rank} components, not {components}")
        share = fitted.explained_variance_ratio_.sum()
        summary = (
            f"{components} components of {len(X):,} rows hold {share:.0%} of the kernel's variance."
        )
        if not scheduler:
            return pd.DataFrame(Z, columns=names), summary
        found = fitted.components_
        return lambda rows: pd.DataFrame(found.project(rows, SERIAL), columns=names), summary

    def latent(X: Array) -> tuple[pd.DataFrame, str]:
        if components > X.shape[1]:
            raise ValueError(f"{components} components need as many columns, not {X.shape[1]}")
        if model == "ppca":
            fitted: Any = mercer.PPCA(components, memory=memory).fit(X)
        else:
            with showing_progress(
                mercer.GPLVM(components, kernel=kernel, memory=memory, n_jobs=n_jobs, device=device)
            ) as fitted:
                fitted.fit(X)
        return (
            pd.DataFrame(fitted.embedding_, columns=names),
            f"{components} components of {len(X):,} rows, by {model}.",
        )

    _run(
        principal if model == "kpca" else latent,
        scheduler=scheduler,
        keep_gaps=model != "kpca",
        **options,
    )


def cluster(
    clusters: int | None,
    kernel: str | None,
    memory: str | None,
    n_jobs: int | None,
    device: str | None,
    **options: Any,
) -> None:
    def work(X: Array) -> tuple[pd.DataFrame, str]:
        with showing_progress(
            SpectralClustering(clusters, kernel=kernel, memory=memory, n_jobs=n_jobs, device=device)
        ) as model:
            labels = model.fit_predict(X)
        sizes = ", ".join(f"{size:,}" for size in np.bincount(labels)[:30])
        chosen = "" if clusters else "; --clusters sets their number"
        return pd.DataFrame(
            {"cluster": labels}
        ), f"{model.n_clusters_} clusters, of {sizes} rows{chosen}."

    _run(work, **options)


def _run(
    work: Callable[[Array], tuple[Any, str]],
    table: Path,
    output: Path | None,
    keep: tuple[str, ...],
    drop: tuple[str, ...],
    categorical: tuple[str, ...],
    day_first: bool | None,
    scheduler: str | None = None,
    keep_gaps: bool = False,
    **reading: Any,
) -> None:
    """`work` gives the result and a summary. On a cluster the result is a function of some rows."""
    wanted, reading["verbatim"] = [*keep, *drop, *categorical], keep

    def study(X: pd.DataFrame) -> TableEncoder:
        return TableEncoder(categorical, keep_gaps, day_first, calendar=False).fit(
            X.drop(columns=[find_column(name, X.columns) for name in keep + drop])
        )

    with writing(output, table) as stream:
        if scheduler:
            with workers.connected(scheduler, table, wanted, **reading) as files:
                encoder = files.on_sample(study)
                result, summary = work(files.arrays(lambda X: (encoder.transform(X),))[0][0])
                write_parts(
                    files.results(lambda X: beside(X, keep, result(encoder.transform(X)))), stream
                )
        else:
            encoder = study(X := read_tables(table, wanted, **reading))
            result, summary = work(encoder.transform(X))
            write_csv(beside(X, keep, result), stream)
    describe(encoder)
    note(summary)
