"""Kernel machines that need no arguments and have no size wall."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mercer import images, kernels, plot, propagation
    from mercer.estimators.classifier import GPClassifier
    from mercer.estimators.clustering import SpectralClustering
    from mercer.estimators.density import Archipelago, GPDensity
    from mercer.estimators.encoder import TableEncoder
    from mercer.estimators.forecaster import Forecaster
    from mercer.estimators.gpdm import GPDM
    from mercer.estimators.gplvm import GPLVM
    from mercer.estimators.kernel_pca import KernelPCA
    from mercer.estimators.laplacian import LaplacianSVC
    from mercer.estimators.multitask import MultiTaskGPRegressor
    from mercer.estimators.ppca import PPCA
    from mercer.estimators.predictor import relevance
    from mercer.estimators.regressor import GPRegressor
    from mercer.estimators.sequential import SequentialMED
    from mercer.estimators.svc import SVC
    from mercer.io.models import load, save

__all__ = [
    "GPDM",
    "GPLVM",
    "PPCA",
    "SVC",
    "Archipelago",
    "Forecaster",
    "GPClassifier",
    "GPDensity",
    "GPRegressor",
    "KernelPCA",
    "LaplacianSVC",
    "MultiTaskGPRegressor",
    "SequentialMED",
    "SpectralClustering",
    "TableEncoder",
    "images",
    "kernels",
    "load",
    "plot",
    "propagation",
    "relevance",
    "save",
]

# Names load on first use, so that `mercer --help` does not wait for scikit-learn.
_HOMES = {
    "KernelPCA": "mercer.estimators.kernel_pca",
    "SpectralClustering": "mercer.estimators.clustering",
    "GPClassifier": "mercer.estimators.classifier",
    "GPRegressor": "mercer.estimators.regressor",
    "TableEncoder": "mercer.estimators.encoder",
    "SVC": "mercer.estimators.svc",
    "LaplacianSVC": "mercer.estimators.laplacian",
    "SequentialMED": "mercer.estimators.sequential",
    "MultiTaskGPRegressor": "mercer.estimators.multitask",
    "PPCA": "mercer.estimators.ppca",
    "GPLVM": "mercer.estimators.gplvm",
    "GPDM": "mercer.estimators.gpdm",
    "GPDensity": "mercer.estimators.density",
    "Archipelago": "mercer.estimators.density",
    "Forecaster": "mercer.estimators.forecaster",
    "relevance": "mercer.estimators.predictor",
    "load": "mercer.io.models",
    "save": "mercer.io.models",
}


def __getattr__(name: str) -> Any:
    if name in ("images", "kernels", "plot", "propagation"):
        return import_module(f"mercer.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'mercer' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
