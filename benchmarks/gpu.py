"""Print the GPU's table; see docs/gpu.md. The data is simulated, so it needs no files."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import tables
import torch
from report import header, row

from mercer import GPRegressor, KernelPCA
from mercer.engine.matrix import KernelMatrix
from mercer.engine.resources import reserve
from mercer.kernels import RBF

CHUNK_ENTRIES = 2**28


def timed(work: Callable, device: str) -> tuple[float, str, object]:
    """Seconds, the device's peak memory, and the result, which every work brings to the host."""
    if gpu := device.startswith("cuda"):
        torch.cuda.reset_peak_memory_stats(device)
    began, result = time.perf_counter(), work()
    peak = f"{torch.cuda.max_memory_allocated(device) / 1e9:.1f}" if gpu else ""
    return time.perf_counter() - began, peak, result


def product(device: str, rows: int) -> None:
    rng = np.random.default_rng(0)
    X, v = rng.normal(size=(rows, 8)), rng.normal(size=(rows, 1))

    def ours() -> np.ndarray:
        with reserve(device=device):
            return KernelMatrix(RBF(3.0, 1.0), X, error=1e-4) @ v

    def theirs() -> np.ndarray:
        A, V = (torch.tensor(each, device=plain(device)).float() for each in (X / 3, v))
        half = A.square().sum(1) / 2
        chunks = zip(*(each.split(CHUNK_ENTRIES // rows + 1) for each in (A, half)), strict=True)
        parts = [torch.addmm(-half, a, A.T).sub_(own[:, None]).exp_() @ V for a, own in chunks]
        return torch.cat(parts).cpu().numpy()

    (seconds, peak, found), (slower, _, expected) = (
        min((timed(work, device) for _ in range(2)), key=lambda run: run[0])
        for work in (ours, theirs)
    )
    apart = np.abs(found - expected).max() / np.abs(expected).max()
    result = f"{rows**2 / seconds:.2g} entries a second; they differ by {apart:.0e}"
    row(f"K @ V, {rows:,} rows", f"{seconds:.2f}", peak, f"{slower / seconds:.1f}", result)


def exact_gpytorch(data: tables.Split, device: str) -> np.ndarray:
    """Wang and others' recipe (2019): learn on 10,000 rows, take three steps on more, and solve."""
    import gpytorch

    mean, unit = data.y.mean(), data.y.std()
    X, y, new = (
        torch.tensor(each, device=plain(device)).float()
        for each in (data.X, (data.y - mean) / unit, data.X_test)
    )

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
            matern = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=X.shape[1])
            self.kernel = gpytorch.kernels.ScaleKernel(matern)

        def forward(self, rows):
            return gpytorch.distributions.MultivariateNormal(0 * rows[:, 0], self.kernel(rows))

    model = Model().to(plain(device))
    loss = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    # Its kernel matrix and the gradient's copies must fit, so the last steps take what does.
    for count, steps in ((len(y) // 10, 50), (len(y) // 3, 3)):
        model.set_train_data(X[:count], y[:count], strict=False)
        for _ in range(steps):
            optimiser.zero_grad()
            (-loss(model(X[:count]), y[:count])).backward()
            optimiser.step()
    with (
        torch.no_grad(),
        gpytorch.settings.cg_tolerance(0.01),
        gpytorch.settings.max_preconditioner_size(100),
    ):
        K = torch.empty((len(y), len(y)), device=X.device)
        for part, rows in zip(K.split(2000), X.split(2000), strict=True):
            part[:] = model.kernel(rows, X).to_dense()
        C = gpytorch.linear_operator.to_linear_operator(K).add_diagonal(model.likelihood.noise)
        return mean + unit * (model.kernel(new, X) @ C.solve(y)).cpu().numpy()


def regression(device: str, rows: int, peer: bool) -> None:
    data = tables.split(*tables.simulated(rows + 2000, 0), rows, 0)
    model = GPRegressor(method="auto" if peer else "iterative", device=device)
    seconds, peak, found = timed(lambda: model.fit(data.X, data.y).predict(data.X_test), device)
    result, ratio = f"RMSE {np.sqrt(np.mean((found - data.y_test) ** 2)):.4f}", ""
    if peer:
        slower, _, found = timed(lambda: exact_gpytorch(data, device), device)
        result += f"; GPyTorch's {np.sqrt(np.mean((found - data.y_test) ** 2)):.4f}"
        ratio = f"{slower / seconds:.1f}"
    row(f"Fit and predict ({model.method_}), {rows:,} rows", f"{seconds:.1f}", peak, ratio, result)


def components(device: str, rows: int) -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 784), np.float32)
    X /= np.arange(1, 785, dtype=np.float32) ** 0.5  # variances fall as those of images do
    model = KernelPCA(50, kernel=RBF(4.0), device=device)
    seconds, peak, _ = timed(lambda: model.fit(X), device)
    row(f"50 components, {rows:,} rows", f"{seconds:.1f}", peak, "", f"{model.n_iter_} passes")


def plain(device: str) -> str:
    return device.removeprefix("torch:")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=10**6, help="of the largest works")
    device, rows = vars(parser.parse_args()).values()
    with reserve(device=device):
        header("work", "seconds", "device GB", "faster than the peer by", "result")
    product(device, rows)
    regression(device, rows // 10, peer=True)
    regression(device, rows, peer=False)
    components(device, rows)
