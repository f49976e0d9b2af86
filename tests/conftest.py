from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def waves():
    """Makes rows of a smooth function of two columns, with a test set."""

    def make(rows=150, noise=0.1, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-2, 2, (rows + 1000, 2))
        f = np.sin(2 * X[:, 0]) + np.cos(1.5 * X[:, 1])
        y = f + noise * rng.standard_normal(len(f))
        return SimpleNamespace(X=X[:rows], y=y[:rows], f=f[:rows], X_test=X[rows:], y_test=y[rows:])

    return make


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback."""
    from dask.distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running
