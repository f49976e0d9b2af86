"""Each family's jobs, contenders and loss. A job is a table and how many of its rows to fit."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import classifiers
import numpy as np
import regressors
import survey_models as models
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score, log_loss
from tables import Split


class Contender(NamedTuple):
    fit: Callable[..., Any]
    least_rows: int = 0  # outside this range another peer is faster
    most_rows: float = np.inf


class Family(NamedTuple):
    jobs: list[tuple[str, int]]
    contenders: dict[str, Contender]  # mercer is the first
    measure: str
    loss: Callable[[Split, Any, Any], float]  # of the answers for the test and the training rows


def rmse(data: Split, answer: Any, own: Any) -> float:
    return float(np.sqrt(np.mean((answer[0] - data.y_test) ** 2)))


def tasks_rmse(data: Split, answer: Any, own: Any) -> float:
    return float(np.sqrt(np.mean((answer - models.as_tasks(data.X_test, data.y_test)[1]) ** 2)))


def class_loss(data: Split, answer: Any, own: Any) -> float:
    p = np.maximum(answer, 1e-9, dtype=float)
    return log_loss(data.y_test, p / p.sum(axis=1)[:, None], labels=np.unique(data.y))


def error(data: Split, answer: Any, own: Any) -> float:
    return float(np.mean(answer != data.y_test))


def missed_variance(data: Split, answer: Any, own: Any) -> float:
    """Relative to an RBF kernel's 1, or to the columns' for a linear model."""
    return float(1 - own.var(axis=0).sum())


def neighbour_error(data: Split, answer: Any, own: Any) -> float:
    return float(np.mean(data.y[KDTree(own).query(own, 2)[1][:, 1]] != data.y))


def disagreement(data: Split, answer: Any, own: Any) -> float:
    return 1 - adjusted_rand_score(data.y, own)


def surprise(data: Split, answer: Any, own: Any) -> float:
    return float(-np.mean(answer))


SMALL_CLASSES = [("crabs", 30), ("olives", 400), ("voices", 200), ("wide 2", 300)]
MIDDLE_CLASSES = [("leaves", 1500), ("churn", 4000), ("sources", 8000), ("storms", 15_000)]
CLASSES = SMALL_CLASSES + MIDDLE_CLASSES

FAMILIES = {
    "GPRegressor": Family(
        [
            ("quakes", 30),
            ("demand", 300),
            ("meats", 170),
            ("molecules", 130),
            ("wide", 300),
            ("houses", 750),
            ("retweets", 2000),
            ("deliveries", 8000),
            ("diamonds", 50_000),
            ("earnings", 59_000),
            ("delays", 300_000),
            ("simulated", 10**6),
        ],
        {
            "mercer": Contender(regressors.mercer),
            "scikit-learn": Contender(regressors.scikit_learn, 0, 500),
            "gpflash": Contender(regressors.gpflash, 0, 1000),
            "GPyTorch": Contender(regressors.gpytorch, 100, 2000),
            "GPBoost": Contender(regressors.gpboost, 4000),
        },
        "RMSE",
        rmse,
    ),
    "GPRegressor.partial_fit": Family(
        [("houses", 800), ("diamonds", 2000)],
        {
            "mercer": Contender(models.mercer_growing),
            "GPyTorch": Contender(models.gpytorch_growing),
        },
        "RMSE",
        rmse,
    ),
    "Forecaster": Family(
        [("passengers", 120), ("temperatures", 216), ("load", 5000)],
        {
            "mercer": Contender(models.mercer_forecast),
            "Holt-Winters": Contender(models.holt_winters),
        },
        "RMSE",
        rmse,
    ),
    "MultiTaskGPRegressor": Family(
        [("quakes", 30), ("meats", 170), ("houses", 750), ("diamonds", 5000)],
        {
            "mercer": Contender(models.mercer_tasks),
            "GPyTorch": Contender(models.gpytorch_tasks),
        },
        "RMSE",
        tasks_rmse,
    ),
    "GPClassifier": Family(
        [*CLASSES, ("cells", 1000), ("children", 250_000), ("airports", 100_000)],
        {
            "mercer": Contender(classifiers.mercer),
            "scikit-learn": Contender(classifiers.scikit_learn, 0, 300),
            "GPyTorch": Contender(classifiers.gpytorch, 0, 1000),
            "Intel's SVC": Contender(classifiers.intel_svc),
        },
        "log loss",
        class_loss,
    ),
    "SVC": Family(
        [*CLASSES, ("children", 50_000), ("airports", 50_000)],
        {
            "mercer": Contender(partial(models.svc, "mercer")),
            "LIBSVM": Contender(partial(models.svc, "sklearn.svm"), 0, 15_000),
            "Intel's SVC": Contender(partial(models.svc, "sklearnex.svm")),
        },
        "error",
        error,
    ),
    "SequentialMED": Family(
        [("olives", 400), ("wide 2", 300), *MIDDLE_CLASSES, ("airports", 100_000)],
        {"mercer": Contender(models.mercer_stream), "Nystroem, SGD": Contender(models.sgd_stream)},
        "error",
        error,
    ),
    "LaplacianSVC": Family(
        [("crabs", 100), ("olives", 400), ("voices", 200), *MIDDLE_CLASSES, ("airports", 100_000)],
        {
            "mercer": Contender(models.mercer_laplacian),
            "LabelSpreading": Contender(partial(models.spreading, "knn")),
            "LabelSpreading, RBF": Contender(partial(models.spreading, "rbf"), 0, 4000),
        },
        "error",
        error,
    ),
    "KernelPCA": Family(
        [*CLASSES, ("airports", 300_000), ("simulated 2", 10**6)],
        {
            "mercer": Contender(models.mercer_kernel_pca),
            "scikit-learn": Contender(partial(models.kernel_pca, "arpack"), 0, 20_000),
            "scikit-learn, dense": Contender(partial(models.kernel_pca, "dense"), 0, 400),
            "Nystroem, PCA": Contender(models.nystroem_pca, 20_000),
        },
        "missed variance",
        missed_variance,
    ),
    "SpectralClustering": Family(
        CLASSES,
        {
            "mercer": Contender(models.mercer_clusters),
            "scikit-learn": Contender(partial(models.clusters, "lobpcg", "cluster_qr")),
            "scikit-learn, ARPACK": Contender(
                partial(models.clusters, "arpack", "cluster_qr"), 0, 4000
            ),
            "scikit-learn, k-means": Contender(
                partial(models.clusters, "arpack", "kmeans"), 0, 1500
            ),
        },
        "1 - ARI",
        disagreement,
    ),
    "PPCA": Family(
        [*SMALL_CLASSES, ("leaves", 1500), ("storms", 15_000), ("simulated 2", 10**6)],
        {"mercer": Contender(models.mercer_ppca), "scikit-learn": Contender(models.pca)},
        "missed variance",
        missed_variance,
    ),
    "GPLVM": Family(
        [("crabs", 100), ("olives", 400), ("voices", 200), ("leaves", 1500)],
        {"mercer": Contender(models.mercer_gplvm), "GPy": Contender(models.gpy_gplvm)},
        "neighbour error",
        neighbour_error,
    ),
    "GPDensity": Family(
        [("demand", 300), ("quakes", 500)],
        {"mercer": Contender(models.mercer_density), "KernelDensity": Contender(models.kde)},
        "-log density",
        surprise,
    ),
    "Archipelago": Family(
        [("crabs", 100), ("olives", 400)],
        {
            "mercer": Contender(models.mercer_islands),
            "LabelSpreading": Contender(partial(models.spreading, "rbf")),
        },
        "error",
        error,
    ),
    "GPDM": Family([("load", 480)], {"mercer": Contender(models.mercer_dynamics)}, "RMSE", rmse),
    "TableEncoder": Family(
        [
            ("raw houses", 750),
            ("raw molecules", 130),
            ("raw diamonds", 50_000),
            ("raw delays", 300_000),
        ],
        {
            "mercer": Contender(models.mercer_encoder),
            "ColumnTransformer": Contender(models.column_transformer),
        },
        "",
        lambda data, answer, own: 0.0,
    ),
}
