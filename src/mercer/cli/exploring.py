"""`mercer embed` and `mercer cluster`: commands with no target."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mercer.arrays import Array
from mercer.cli import note
from mercer.cli.files import refuse_overwrite
from mercer.cli.notes import describe, showing_progress
from mercer.cli.results import as_text, write_csv
from mercer.estimators.cells import find_column, name_key
from mercer.estimators.clustering import SpectralClustering
from mercer.estimators.encoder import TableEncoder
from mercer.estimators.kernel_pca import KernelPCA
from mercer.io.atomic import replacing
from mercer.io.tables import read_table


def embed(
    components: int, kernel: str | None, memory: str | None, n_jobs: int | None, **options: Any
) -> None:
    def work(X: Array) -> tuple[pd.DataFrame, str]:
        if components > len(X):
            raise ValueError(
                f"{components} components need at least as many rows, and there are {len(X)}"
            )
        with showing_progress(
            KernelPCA(components, kernel=kernel, memory=memory, n_jobs=n_jobs)
        ) as model:
            Z = model.fit_transform(X)
        if (rank := np.count_nonzero(model.eigenvalues_)) < components:
            raise ValueError(f"these rows have only {rank} components, not {components}")
        share = model.explained_variance_ratio_.sum()
        summary = (
            f"{components} components of {len(X):,} rows hold {share:.0%} of the kernel's variance."
        )
        return pd.DataFrame(
            Z, columns=[f"component_{index + 1}" for index in range(components)]
        ), summary

    _run(work, **options)


def cluster(
    clusters: int | None, kernel: str | None, memory: str | None, n_jobs: int | None, **options: Any
) -> None:
    def work(X: Array) -> tuple[pd.DataFrame, str]:
        with showing_progress(
            SpectralClustering(clusters, kernel=kernel, memory=memory, n_jobs=n_jobs)
        ) as model:
            labels = model.fit_predict(X)
        sizes = ", ".join(f"{size:,}" for size in np.bincount(labels)[:30])
        chosen = "" if clusters else "; --clusters sets their number"
        return pd.DataFrame(
            {"cluster": labels}
        ), f"{model.n_clusters_} clusters, of {sizes} rows{chosen}."

    _run(work, **options)


def _run(
    work: Callable[[Array], tuple[pd.DataFrame, str]],
    table: Path,
    output: Path | None,
    keep: tuple[str, ...],
    drop: tuple[str, ...],
    categorical: tuple[str, ...],
    **reading: Any,
) -> None:
    if output:
        refuse_overwrite(output, table)
    with replacing(output) if output else nullcontext(sys.stdout) as stream:
        X = read_table(table, [*keep, *drop, *categorical], verbatim=keep, **reading)
        kept = X[list(dict.fromkeys(find_column(name, X.columns) for name in keep))]
        encoder = TableEncoder(categorical)
        encoded = encoder.fit_transform(
            X.drop(columns=[find_column(name, X.columns) for name in keep + drop])
        )
        result, summary = work(encoded)
        for name in kept.columns:
            if name_key(name) in map(name_key, result.columns):
                raise ValueError(
                    f"the result has a column {name!r} of its own; rename that of the table"
                )
        kept = kept.map(as_text, na_action="ignore").rename(columns=as_text).reset_index(drop=True)
        write_csv(pd.concat([kept, result], axis=1), stream)
    describe(encoder)
    note(summary)
