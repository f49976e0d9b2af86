"""Each library's fit and prediction, as a function of a split that gives (mean, variance)."""

import numpy as np
from tables import Split

Prediction = tuple[np.ndarray, np.ndarray]


def mercer(data: Split) -> Prediction:
    from mercer import GPRegressor

    mean, std = GPRegressor().fit(data.X, data.y).predict(data.X_test, return_std=True)
    return mean, std**2


def gpflash(data: Split) -> Prediction:
    """Matern 5/2 with a length scale per column, a constant mean and learned noise.

    Its default tolerance takes twice as long for no better predictions.
    """
    import gpflash

    options = gpflash.OptzOptions()
    options.rel_obj_tol, options.hp_sig2_f_val_init = 1e-3, 0.1
    model = gpflash.GaussianProcess(options).fit(data.X, data.y, sig2_f_val=-1.0)
    prediction = model.predict(data.X_test)
    return prediction.mean_post_vec, prediction.var_post_vec + model.hp_val_struct().hp_sig2_f_val


def scikit_learn(data: Split) -> Prediction:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    kernel = ConstantKernel() * Matern(np.ones(data.X.shape[1]), nu=2.5) + WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel).fit(data.X, data.y)
    mean, std = model.predict(data.X_test, return_std=True)
    return mean, std**2


def gpboost(data: Split) -> Prediction:
    """Vecchia's approximation with its default neighbours, and the same kernel.

    Fisher scoring at this tolerance takes half as long as its default, for the same RMSE.
    """
    import gpboost

    model = gpboost.GPModel(
        gp_coords=data.X, cov_function="matern_ard", cov_fct_shape=2.5, gp_approx="vecchia"
    )
    model.fit(y=data.y, params={"optimizer_cov": "fisher_scoring", "delta_rel_conv": 1e-3})
    prediction = model.predict(gp_coords_pred=data.X_test, predict_var=True)
    return prediction["mu"], prediction["var"]


def sgpr(data: Split, count: int) -> tuple:
    """GPyTorch's SGPR with the same kernel in float32: the model, its bound, X and y."""
    import gpytorch
    import torch

    X, y = (torch.tensor(a, dtype=torch.float32) for a in (data.X, data.y))
    likelihood = gpytorch.likelihoods.GaussianLikelihood()

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, y, likelihood)
            matern = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1])
            matern.lengthscale = X.shape[1] ** 0.5
            self.mean = gpytorch.means.ConstantMean()
            self.kernel = gpytorch.kernels.InducingPointKernel(
                gpytorch.kernels.ScaleKernel(matern), X[:count].clone(), likelihood
            )

        def forward(self, rows):
            return gpytorch.distributions.MultivariateNormal(self.mean(rows), self.kernel(rows))

    model = Model()
    return model, gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model), X, y


def gpytorch_sgpr(data: Split) -> Prediction:
    """512 learned inducing inputs, and 100 Adam steps."""
    import gpytorch
    import torch

    model, bound, X, y = sgpr(data, 512)
    adam = torch.optim.Adam(model.parameters(), lr=0.1)
    with gpytorch.settings.cholesky_max_tries(6):
        for _ in range(100):
            adam.zero_grad()
            (-bound(model(X), y)).backward()
            adam.step()
        model.eval()
        with torch.no_grad():
            prediction = model.likelihood(model(torch.tensor(data.X_test, dtype=torch.float32)))
            return prediction.mean.numpy(), prediction.variance.numpy()
