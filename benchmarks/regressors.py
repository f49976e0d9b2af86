"""Each library's GP regression. Its answer is the mean and the standard deviation."""

from functools import partial

import numpy as np
from fitted import Fitted

from mercer.arrays import dense

ARD_COLUMNS = 128  # on wider tables a scale for each column takes a peer far longer


def mercer(X: np.ndarray, y: np.ndarray) -> Fitted:
    from mercer import GPRegressor

    model = GPRegressor().fit(X, y)
    return Fitted(partial(model.predict, return_std=True), model)


def gpflash(X: np.ndarray, y: np.ndarray) -> Fitted:
    """Matern 5/2 with a length scale per column, a constant mean and learned noise.

    Its default tolerance takes twice as long for no better predictions.
    """
    import gpflash

    options = gpflash.OptzOptions()
    options.rel_obj_tol, options.hp_sig2_f_val_init = 1e-3, 0.1
    model = gpflash.GaussianProcess(options).fit(dense(X), y, sig2_f_val=-1.0)
    noise = model.hp_val_struct().hp_sig2_f_val

    def answer(rows: np.ndarray) -> tuple:
        found = model.predict(dense(rows))
        return found.mean_post_vec, np.sqrt(found.var_post_vec + noise)

    return Fitted(answer)


def scikit_learn(X: np.ndarray, y: np.ndarray) -> Fitted:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    X, width = dense(X), X.shape[1]
    scale = np.ones(width) if width <= 32 else X.var(axis=0).sum() ** 0.5
    model = GaussianProcessRegressor(ConstantKernel() * Matern(scale, nu=2.5) + WhiteKernel(0.1))
    model.fit(X, y)
    return Fitted(lambda rows: model.predict(dense(rows), return_std=True), model)


def gpboost(X: np.ndarray, y: np.ndarray) -> Fitted:
    """Vecchia's approximation with its default neighbours, and the same kernel.

    Fisher scoring at this tolerance takes half as long as its default, for the same RMSE.
    """
    import gpboost

    model = gpboost.GPModel(
        gp_coords=X, cov_function="matern_ard", cov_fct_shape=2.5, gp_approx="vecchia"
    )
    model.fit(y=y, params={"optimizer_cov": "fisher_scoring", "delta_rel_conv": 1e-3})

    def answer(rows: np.ndarray) -> tuple:
        found = model.predict(gp_coords_pred=rows, predict_var=True)
        return found["mu"], np.sqrt(found["var"])

    return Fitted(answer)


def torch_model(X: np.ndarray, y: np.ndarray, inducing: int | None) -> tuple:
    """GPyTorch's exact GP or its SGPR, with the same kernel in float32: model, evidence, X, y."""
    import gpytorch
    import torch

    scale, width = float(dense(X).var(axis=0).sum() ** 0.5), X.shape[1]
    X, y = (torch.tensor(dense(a), dtype=torch.float32) for a in (X, y))
    likelihood = gpytorch.likelihoods.GaussianLikelihood()

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, y, likelihood)
            scales = width if width <= ARD_COLUMNS else None
            matern = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=scales)
            matern.lengthscale = scale
            self.mean = gpytorch.means.ConstantMean()
            self.kernel = gpytorch.kernels.ScaleKernel(matern)
            if inducing:
                self.kernel = gpytorch.kernels.InducingPointKernel(
                    self.kernel, X[:inducing].clone(), likelihood
                )

        def forward(self, rows):
            return gpytorch.distributions.MultivariateNormal(self.mean(rows), self.kernel(rows))

    model = Model()
    return model, gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model), X, y


def gpytorch(X: np.ndarray, y: np.ndarray, inducing: int | None = None, steps: int = 50) -> Fitted:
    import torch
    from gpytorch import settings

    model, evidence, X, y = torch_model(X, y, inducing)
    adam = torch.optim.Adam(model.parameters(), lr=0.1)
    with settings.cholesky_max_tries(6), settings.max_cholesky_size(2000):
        for _ in range(steps):
            adam.zero_grad()
            (-evidence(model(X), y)).backward()
            adam.step()
    model.eval()

    def answer(rows: np.ndarray) -> tuple:
        with torch.no_grad(), settings.cholesky_max_tries(6), settings.max_cholesky_size(2000):
            found = model.likelihood(model(torch.tensor(dense(rows), dtype=torch.float32)))
            return found.mean.numpy(), found.stddev.numpy()

    return Fitted(answer, own=model)


def gpytorch_sgpr(X: np.ndarray, y: np.ndarray) -> Fitted:
    return gpytorch(X, y, inducing=512, steps=100)
