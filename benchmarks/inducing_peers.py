"""The peers of the sparse and multi-task regressors."""

import time
from collections.abc import Iterator

import numpy as np
from tables import Split


def gpytorch_bounds(data: Split, count: int) -> Iterator[float]:
    """The bound for each row after each Adam step, in float32."""
    import gpytorch
    import torch
    from regressors import torch_model

    model, bound, X, y = torch_model(data.X, data.y, count)
    adam = torch.optim.Adam(model.parameters(), lr=0.1)
    with gpytorch.settings.cholesky_max_tries(6):
        while True:
            adam.zero_grad()
            (-(value := bound(model(X), y))).backward()
            adam.step()
            yield value.item()


def race_gpytorch(data: Split, count: int, goal: float, seconds: float) -> tuple[float, float]:
    """The time until the bound reaches `goal`, or the time allowed; and the best bound."""
    import gpytorch  # noqa: F401  (before the clock starts)

    began, best = time.perf_counter(), -np.inf
    for value in gpytorch_bounds(data, count):
        if (best := max(best, value)) >= goal or time.perf_counter() - began > seconds:
            break
    return time.perf_counter() - began, best


def race_gpy(data: Split, count: int, goal: float, seconds: float) -> tuple[float, float]:
    """The same by GPy's L-BFGS."""
    import GPy
    from scipy.optimize import minimize

    began, width = time.perf_counter(), data.X.shape[1]
    kernel = GPy.kern.Matern52(width, lengthscale=np.full(width, width**0.5), ARD=True)
    model = GPy.models.SparseGPRegression(data.X, data.y[:, None], kernel, data.X[:count].copy())
    model.likelihood.variance = 0.1

    def check(intermediate_result: object) -> None:
        if -intermediate_result.fun >= goal * len(data.y) or time.perf_counter() - began > seconds:
            raise StopIteration

    found = minimize(
        model._objective_grads, model.optimizer_array, jac=True, method="L-BFGS-B", callback=check
    )
    return time.perf_counter() - began, -found.fun / len(data.y)


def gpy_tasks(
    X: np.ndarray,
    task: np.ndarray,
    y: np.ndarray,
    queries: np.ndarray,
    asked: np.ndarray,
    rank: int,
    steps: int,
) -> np.ndarray:
    """The intrinsic coregionalisation model with noise for each task, by L-BFGS."""
    import GPy

    np.random.seed(0)
    tasks, width = range(task.max() + 1), X.shape[1]
    base = GPy.kern.Matern52(width, lengthscale=np.full(width, width**0.5 / 2), ARD=True)
    kernel = GPy.util.multioutput.ICM(width, len(tasks), base, W_rank=rank)
    parts = [X[task == t] for t in tasks], [y[task == t, None] for t in tasks]
    model = GPy.models.GPCoregionalizedRegression(*parts, kernel=kernel)
    model.optimize(max_iters=steps)
    return model.predict(np.c_[queries, asked], Y_metadata={"output_index": asked[:, None]})[0][
        :, 0
    ]


def gpytorch_tasks(
    X: np.ndarray,
    task: np.ndarray,
    y: np.ndarray,
    queries: np.ndarray,
    asked: np.ndarray,
    rank: int,
    steps: int,
) -> np.ndarray:
    """The same with one noise, by Adam in float32. It starts from tasks that are alike."""
    import gpytorch
    import torch

    torch.manual_seed(0)
    inputs = torch.tensor(X, dtype=torch.float32), torch.tensor(task)[:, None]
    y, likelihood = torch.tensor(y, dtype=torch.float32), gpytorch.likelihoods.GaussianLikelihood()

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(inputs, y, likelihood)
            self.base = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1])
            self.base.lengthscale = X.shape[1] ** 0.5 / 2
            self.tasks = gpytorch.kernels.IndexKernel(int(task.max()) + 1, rank)
            self.tasks.covar_factor.data.mul_(0.1)[:, 0] = 0.7
            self.tasks.var = torch.full((int(task.max()) + 1,), 0.1)

        def forward(self, rows, index):
            covariance = self.base(rows).mul(self.tasks(index))
            return gpytorch.distributions.MultivariateNormal(torch.zeros(len(rows)), covariance)

    model = Model()
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    adam = torch.optim.Adam(model.parameters(), lr=0.1)
    with gpytorch.settings.max_cholesky_size(2000):
        for _ in range(steps):
            adam.zero_grad()
            (-evidence(model(*inputs), y)).backward()
            adam.step()
        model.eval()
        with torch.no_grad(), gpytorch.settings.skip_posterior_variances():
            return model(
                torch.tensor(queries, dtype=torch.float32), torch.tensor(asked)[:, None]
            ).mean.numpy()
