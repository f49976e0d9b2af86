"""The survey's other contenders. Both sides get the same kernel wherever both take one."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import regressors
from fitted import Fitted
from sklearn import cluster, decomposition, semi_supervised
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline

import mercer
from mercer.arrays import is_dense
from mercer.kernels import RBF

COMPONENTS, BATCH, LANDMARKS, LABELLED = 5, 100, 2000, 0.1
FIRST = 500  # rows, before a regression takes batches


def gamma(X: Any) -> float:
    """scikit-learn's "scale": columns are standardised, and sparse rows have length 1."""
    return 1 / X.shape[1] if is_dense(X) else 1.0


def rbf(X: Any) -> RBF:
    return RBF((2 * gamma(X)) ** -0.5)


def as_tasks(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The target and the last two columns are the tasks."""
    return X[:, :-2], np.c_[y, X[:, -2:]]


def mercer_tasks(X: np.ndarray, y: np.ndarray) -> Fitted:
    model = mercer.MultiTaskGPRegressor().fit(*as_tasks(X, y))
    return Fitted(lambda rows: model.predict(rows[:, :-2]), model)


def mercer_growing(X: np.ndarray, y: np.ndarray) -> Fitted:
    model = mercer.GPRegressor().fit(X[:FIRST], y[:FIRST])
    for start in range(FIRST, len(y), BATCH):
        model.partial_fit(X[start : start + BATCH], y[start : start + BATCH])
    return Fitted(partial(model.predict, return_std=True))


def gpytorch_growing(X: np.ndarray, y: np.ndarray) -> Fitted:
    """It keeps the kernel of the first rows. A prediction makes it solve after each batch."""
    import torch

    fitted = regressors.gpytorch(X[:FIRST], y[:FIRST])
    rows, targets = (torch.tensor(each, dtype=torch.float32) for each in (X, y))
    for stop in range(FIRST + BATCH, len(y) + BATCH, BATCH):
        fitted.own.set_train_data(rows[:stop], targets[:stop], strict=False)
        fitted.answer(X[:1])
    return fitted


def gpytorch_tasks(X: np.ndarray, y: np.ndarray) -> Fitted:
    """Its Kronecker model, by 50 Adam steps in float32."""
    import gpytorch
    import torch

    torch.manual_seed(0)
    X, Y = (torch.tensor(each, dtype=torch.float32) for each in as_tasks(X, y))
    likelihood = gpytorch.likelihoods.MultitaskGaussianLikelihood(3)

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, Y, likelihood)
            base = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1])
            base.lengthscale = X.shape[1] ** 0.5
            self.kernel = gpytorch.kernels.MultitaskKernel(base, 3, rank=2)

        def forward(self, rows):
            normal = gpytorch.distributions.MultitaskMultivariateNormal
            return normal(torch.zeros(len(rows), 3), self.kernel(rows))

    model = Model()
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    adam = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(50):
        adam.zero_grad()
        (-evidence(model(X), Y)).backward()
        adam.step()
    model.eval()

    def answer(rows: np.ndarray) -> np.ndarray:
        with torch.no_grad(), gpytorch.settings.skip_posterior_variances():
            return model(torch.tensor(rows[:, :-2], dtype=torch.float32)).mean.numpy()

    return Fitted(answer)


def svc(module: str, X: Any, y: np.ndarray) -> Fitted:
    if module == "mercer":
        model = mercer.SVC(rbf(X), C=1.0)
    else:
        model = import_module(module).SVC(gamma=gamma(X), cache_size=8000)
    if module == "sklearnex.svm":
        model.fit(X.astype(np.float32), y)
        return Fitted(lambda rows: model.predict(rows.astype(np.float32)), model)
    return Fitted(model.fit(X, y).predict, model)


def mercer_stream(X: Any, y: np.ndarray) -> Fitted:
    model = mercer.SequentialMED(rbf(X), n_landmarks=LANDMARKS)
    for start in range(0, len(y), BATCH):
        model.partial_fit(X[start : start + BATCH], y[start : start + BATCH])
    return Fitted(model.predict, model)


def sgd_stream(X: Any, y: np.ndarray) -> Fitted:
    X, classes = X.astype(np.float32), np.unique(y)
    features = Nystroem(gamma=gamma(X), n_components=min(len(y), LANDMARKS)).fit(X[:LANDMARKS])
    last = SGDClassifier(alpha=1 / len(y), average=True, random_state=0)
    for part in (slice(start, start + BATCH) for start in range(0, len(y), BATCH)):
        last.partial_fit(features.transform(X[part]), y[part], classes=classes)
    model = make_pipeline(features, last)
    return Fitted(lambda rows: model.predict(rows.astype(np.float32)), model)


def few_labels(y: np.ndarray) -> np.ndarray:
    return np.where(np.arange(len(y)) < max(LABELLED * len(y), 20), y, -1)


def mercer_laplacian(X: Any, y: np.ndarray) -> Fitted:
    model = mercer.LaplacianSVC(unlabeled=-1).fit(X, few_labels(y))
    return Fitted(model.predict, model)


def mercer_islands(X: np.ndarray, y: np.ndarray) -> Fitted:
    model = mercer.Archipelago(unlabeled=-1).fit(X, few_labels(y))
    return Fitted(model.predict, model)


def spreading(kernel: str, X: Any, y: np.ndarray) -> Fitted:
    """With one usual setting, and no search."""
    model = semi_supervised.LabelSpreading(kernel, gamma=10 * gamma(X), alpha=0.9, max_iter=100)
    return Fitted(model.fit(X, few_labels(y)).predict, model)


def _transformed(model: Any, X: Any, unit: float = 1.0) -> Fitted:
    return Fitted(model.transform, model, model.fit_transform(X) / unit)


def mercer_kernel_pca(X: Any, y: np.ndarray) -> Fitted:
    return _transformed(mercer.KernelPCA(COMPONENTS, kernel=rbf(X)), X)


def kernel_pca(solver: str, X: Any, y: np.ndarray) -> Fitted:
    settings = {"eigen_solver": solver, "tol": 1e-2, "copy_X": False, "random_state": 0}
    model = decomposition.KernelPCA(COMPONENTS, kernel="rbf", gamma=gamma(X), **settings)
    own = model.fit_transform(X.astype(np.float32))
    return Fitted(lambda rows: model.transform(rows.astype(np.float32)), model, own)


def nystroem_pca(X: Any, y: np.ndarray) -> Fitted:
    features = Nystroem(gamma=gamma(X), n_components=400, random_state=0)
    model = make_pipeline(features, decomposition.PCA(COMPONENTS, svd_solver="covariance_eigh"))
    own = model.fit_transform(X.astype(np.float32))
    return Fitted(lambda rows: model.transform(rows.astype(np.float32)), model, own)


def mercer_clusters(X: Any, y: np.ndarray) -> Fitted:
    model = mercer.SpectralClustering(int(y.max()) + 1, kernel=rbf(X)).fit(X)
    return Fitted(None, model, model.labels_)


def clusters(solver: str, labels: str, X: Any, y: np.ndarray) -> Fitted:
    settings = {
        "eigen_solver": solver,
        "eigen_tol": 1e-3,
        "assign_labels": labels,
        "random_state": 0,
    }
    model = cluster.SpectralClustering(int(y.max()) + 1, gamma=gamma(X), **settings)
    return Fitted(None, model, model.fit_predict(X.astype(np.float32)))


def mercer_ppca(X: np.ndarray, y: np.ndarray) -> Fitted:
    model = mercer.PPCA(2, standardize=False)
    own = model.fit_transform(X)
    sizes = np.sqrt(np.vecdot(model.components_, model.components_) + model.noise_.max())
    return Fitted(model.transform, model, own * (sizes / own[:2000].std(axis=0) / len(X.T) ** 0.5))


def pca(X: np.ndarray, y: np.ndarray) -> Fitted:
    return _transformed(decomposition.PCA(2, random_state=0), X, X.shape[1] ** 0.5)


def mercer_gplvm(X: np.ndarray, y: np.ndarray) -> Fitted:
    model = mercer.GPLVM().fit(X)
    return Fitted(None, model, model.embedding_)


def gpy_gplvm(X: np.ndarray, y: np.ndarray) -> Fitted:
    """100 steps, a tenth of its default."""
    import GPy

    model = GPy.models.GPLVM(X, 2, kernel=GPy.kern.RBF(2))
    model.optimize(max_iters=100)
    return Fitted(None, None, np.array(model.X))


def mercer_density(X: np.ndarray, y: np.ndarray) -> Fitted:
    model = mercer.GPDensity().fit(X)
    return Fitted(model.score_samples, model)


def kde(X: np.ndarray, y: np.ndarray) -> Fitted:
    search = GridSearchCV(KernelDensity(), {"bandwidth": np.geomspace(0.03, 1.5, 20)}).fit(X)
    return Fitted(search.best_estimator_.score_samples, search.best_estimator_)


def mercer_forecast(X: Any, y: np.ndarray) -> Fitted:
    model = mercer.Forecaster().fit(X[["time"]], y)
    return Fitted(lambda rows: [model.predict(rows[["time"]])], model)


def holt_winters(X: Any, y: np.ndarray) -> Fitted:
    """It is told the season."""
    from statsmodels.tsa.holtwinters import ExponentialSmoothing

    season = min(round(1 / X["time"].iloc[1]), len(y) // 2)
    model = ExponentialSmoothing(y, "add", seasonal="add", seasonal_periods=season).fit()
    return Fitted(lambda rows: [model.forecast(len(rows))], model)


def mercer_dynamics(X: Any, y: np.ndarray) -> Fitted:
    model = mercer.GPDM(2).fit(X.to_numpy()[:, 1:])
    return Fitted(lambda rows: model.generate(len(rows)).T, model)


def mercer_encoder(X: Any, y: np.ndarray) -> Fitted:
    model = mercer.TableEncoder()
    model.fit_transform(X)
    return Fitted(model.transform, model)


def column_transformer(X: Any, y: np.ndarray) -> Fitted:
    """It goes by the columns' types, and looks for no dates, units or identifiers."""
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    model = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    model.fit_transform(X)
    return Fitted(model.transform, model)
