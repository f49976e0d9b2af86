"""Each library's classifier, with all its learning or searching. It answers with probabilities."""

import numpy as np
from fitted import Fitted
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV

from mercer.arrays import dense

SEARCH_ROWS = 10_000  # of a table with over 50,000


def mercer(X: np.ndarray, y: np.ndarray) -> Fitted:
    from mercer import GPClassifier

    model = GPClassifier().fit(X, y)
    return Fitted(model.predict_proba, model)


def scikit_learn(X: np.ndarray, y: np.ndarray) -> Fitted:
    """An RBF kernel and its variance, learned from a start that suits standardised columns."""
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import RBF

    model = GaussianProcessClassifier(10 * RBF(X.shape[1] ** 0.5)).fit(X, y)
    return Fitted(model.predict_proba, model)


def gpytorch(X: np.ndarray, y: np.ndarray) -> Fitted:
    """The Dirichlet classifier in float32, with one kernel for all classes and the same start.

    20 Adam steps predict as well as the 50 of its tutorial.
    """
    import gpytorch
    import torch

    X = torch.tensor(X, dtype=torch.float32)
    likelihood = gpytorch.likelihoods.DirichletClassificationLikelihood(
        torch.tensor(y), learn_additional_noise=True
    )
    targets, shape = likelihood.transformed_targets, torch.Size([likelihood.num_classes])

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, targets, likelihood)
            self.mean = gpytorch.means.ConstantMean(batch_shape=shape)
            self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
            self.kernel.base_kernel.lengthscale, self.kernel.outputscale = X.shape[1] ** 0.5, 10.0

        def forward(self, rows):
            covariance = self.kernel(rows).expand(*shape, -1, -1)
            return gpytorch.distributions.MultivariateNormal(self.mean(rows), covariance)

    model = Model()
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    adam = torch.optim.Adam(model.parameters(), lr=0.1)
    torch.manual_seed(0)
    with gpytorch.settings.max_cholesky_size(2000):  # faster than CG at these sizes
        for _ in range(20):
            adam.zero_grad()
            (-evidence(model(X), targets).sum()).backward()
            adam.step()
    model.eval()

    def answer(rows: np.ndarray) -> np.ndarray:
        with torch.no_grad(), gpytorch.settings.max_cholesky_size(2000):
            latent = model(torch.tensor(rows, dtype=torch.float32))
            draws = latent.mean + latent.stddev * torch.randn(256, *latent.mean.shape)
            return draws.softmax(1).mean(0).T.numpy()

    return Fitted(answer)


def tuned_svc(X: np.ndarray, y: np.ndarray) -> Fitted:
    """A 5 x 5 search on 5 folds. Only its errors count, so its probabilities are 0 or 1."""
    from sklearn.svm import SVC

    gammas = np.array([0.03, 0.1, 0.3, 1, 3]) / X.shape[1]
    search = GridSearchCV(SVC(), {"C": [0.3, 1, 10, 100, 1000], "gamma": gammas}).fit(X, y)
    return Fitted(lambda rows: np.eye(y.max() + 1)[search.predict(rows)])


def intel_svc(X: np.ndarray, y: np.ndarray) -> Fitted:
    """A 3 x 3 search on 3 folds in float32, and one refit with a temperature from 3 folds.

    A temperature gives it a lower log loss than sigmoids do.
    """
    from sklearnex.svm import SVC

    X, spread = X.astype(np.float32), X.shape[1] * dense(X[:5000]).var()
    grid = {"C": [1, 10, 100], "gamma": np.array([1 / 3, 1, 3]) / spread}
    rows = SEARCH_ROWS if len(y) > 5 * SEARCH_ROWS else None
    best = GridSearchCV(SVC(), grid, cv=3, refit=False).fit(X[:rows], y[:rows]).best_params_
    model = CalibratedClassifierCV(SVC(**best), method="temperature", cv=3, ensemble=False)
    model.fit(X, y)
    return Fitted(lambda rows: model.predict_proba(rows.astype(np.float32)), model)


def boosting(X: np.ndarray, y: np.ndarray) -> Fitted:
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(random_state=0).fit(X, y)
    return Fitted(model.predict_proba, model)
