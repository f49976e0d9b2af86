"""The classes that a model file may name. Their names and their fields are the format."""

from importlib import import_module
from typing import Any

from mercer.kernels import NAMED, Product, Sum

# Each loads when it is first needed, so that a command does not wait for every family.
_MODULES = {
    "estimators.classifier": "GPClassifier",
    "estimators.clustering": "SpectralClustering",
    "estimators.columns": "Column",
    "estimators.density": "Archipelago GPDensity",
    "estimators.encoder": "TableEncoder",
    "estimators.forecaster": "Forecaster",
    "estimators.gpdm": "GPDM",
    "estimators.gplvm": "GPLVM",
    "estimators.kernel_pca": "KernelPCA",
    "estimators.laplacian": "LaplacianSVC",
    "estimators.multitask": "MultiTaskGPRegressor",
    "estimators.ppca": "PPCA",
    "estimators.regressor": "GPRegressor",
    "estimators.sequential": "SequentialMED",
    "estimators.svc": "SVC",
    "estimators.terms": "Terms",
    "inference.classification.iterative": "Expert IterativeClasses",
    "inference.classification.labelled": "Labelled",
    "inference.classification.propagated": "PropagatedClasses",
    "inference.classification.sparse": "SparseClasses",
    "inference.classification.variational": "DenseClasses",
    "inference.density.base": "Mixture",
    "inference.density.sampler": "Draws",
    "inference.inducing.regression": "InducingRegression",
    "inference.latent.decoder": "Anchors Decoder",
    "inference.latent.embedding": "Embedding",
    "inference.latent.evidence": "Process",
    "inference.latent.ppca": "LinearMap",
    "inference.latent.units": "Units",
    "inference.margin.expansion": "Expansion",
    "inference.margin.votes": "Votes",
    "inference.observations": "Observations",
    "inference.propagation.sites": "Site",
    "inference.regression.corrected": "CorrectedPosterior",
    "inference.regression.exact": "ExactPosterior",
    "inference.regression.fitting": "Batch Regression",
    "inference.regression.iterative": "IterativePosterior LowRank",
    "inference.regression.local": "LocalPosterior",
    "inference.regression.posterior": "Problem",
    "inference.series.features": "Design",
    "inference.series.posterior": "Series Timeline",
    "inference.spectral.clustering": "Clusters",
    "inference.spectral.components": "Components",
    "inference.stream.belief": "Belief Examples",
    "inference.stream.calibration": "Calibration",
    "inference.stream.drift": "Drift",
    "inference.stream.record": "Stream",
    "inference.stream.reservoir": "Reservoir",
    "inference.stream.sketch": "Sketch",
    "inference.tasks.evidence": "TaskModel",
    "inference.tasks.fitting": "Tasks",
    "inference.tasks.posterior": "Coupled KroneckerTasks RotatedTasks StackedTasks",
}
HOMES = {name: f"mercer.{module}" for module, names in _MODULES.items() for name in names.split()}
_KERNELS: list[Any] = [Sum, Product, *NAMED.values()]
HOMES |= {kind.__name__: kind.__module__ for kind in _KERNELS}
HOMES["Pipeline"] = "sklearn.pipeline"


def is_listed(kind: type) -> bool:
    return HOMES.get(kind.__name__) == kind.__module__ and listed(kind.__name__) is kind


def listed(name: str) -> Any:
    return getattr(import_module(HOMES[name]), name)
