"""Model files: a zip of .npy arrays and one JSON header. docs/model-files.md has the format."""

import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import IO, Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mercer.estimators.classifier import GPClassifier
from mercer.estimators.clustering import SpectralClustering
from mercer.estimators.density import Archipelago, GPDensity
from mercer.estimators.encoder import Column, TableEncoder
from mercer.estimators.gpdm import GPDM
from mercer.estimators.gplvm import GPLVM
from mercer.estimators.kernel_pca import KernelPCA
from mercer.estimators.laplacian import LaplacianSVC
from mercer.estimators.multitask import MultiTaskGPRegressor
from mercer.estimators.ppca import PPCA
from mercer.estimators.regressor import GPRegressor
from mercer.estimators.sequential import SequentialMED
from mercer.estimators.svc import SVC
from mercer.inference.classification.iterative import Expert, IterativeClasses
from mercer.inference.classification.labelled import Labelled
from mercer.inference.classification.propagated import PropagatedClasses
from mercer.inference.classification.sparse import SparseClasses
from mercer.inference.classification.variational import DenseClasses
from mercer.inference.density.base import Mixture
from mercer.inference.density.sampler import Draws
from mercer.inference.inducing.regression import InducingRegression
from mercer.inference.latent.decoder import Anchors, Decoder
from mercer.inference.latent.embedding import Embedding
from mercer.inference.latent.evidence import Process
from mercer.inference.latent.ppca import LinearMap
from mercer.inference.latent.units import Units
from mercer.inference.margin.expansion import Expansion
from mercer.inference.margin.votes import Votes
from mercer.inference.observations import Observations
from mercer.inference.propagation.sites import Site
from mercer.inference.regression.exact import ExactPosterior
from mercer.inference.regression.fitting import Batch, Regression
from mercer.inference.regression.iterative import IterativePosterior, LowRank
from mercer.inference.regression.local import LocalPosterior
from mercer.inference.regression.posterior import Problem
from mercer.inference.spectral.clustering import Clusters
from mercer.inference.spectral.components import Components
from mercer.inference.stream.belief import Belief, Examples
from mercer.inference.stream.calibration import Calibration
from mercer.inference.stream.drift import Drift
from mercer.inference.stream.record import Stream
from mercer.inference.stream.reservoir import Reservoir
from mercer.inference.stream.sketch import Sketch
from mercer.inference.tasks.evidence import TaskModel
from mercer.inference.tasks.fitting import Tasks
from mercer.inference.tasks.posterior import Coupled, KroneckerTasks, RotatedTasks, StackedTasks
from mercer.io.atomic import replacing
from mercer.kernels import NAMED, Kernel, Product, Sum

FORMAT = 1
HEADER = "mercer.json"
# Loading builds only these. Their names and fields are the format.
_KNOWN: list[Any] = [
    *(Pipeline, TableEncoder, Column, GPRegressor),
    *(Regression, Batch, Problem, Observations),
    *(ExactPosterior, IterativePosterior, LocalPosterior, LowRank),
    *(GPClassifier, Labelled, DenseClasses, SparseClasses, IterativeClasses, Expert),
    *(KernelPCA, Components, SpectralClustering, Clusters),
    *(SVC, Votes, LaplacianSVC, Expansion),
    *(SequentialMED, Stream, Belief, Examples, Calibration, Reservoir, Drift, Sketch),
    *(Site, InducingRegression, PropagatedClasses),
    *(MultiTaskGPRegressor, Tasks, TaskModel, Coupled, StackedTasks, KroneckerTasks, RotatedTasks),
    *(PPCA, LinearMap, Units, GPLVM, GPDM, Embedding, Decoder, Anchors, Process),
    *(GPDensity, Archipelago, Draws, Mixture),
    *(Sum, Product, *NAMED.values()),
]
CLASSES = {cls.__name__: cls for cls in _KNOWN}


class UnreadableModel(ValueError):
    """A whole file that this program cannot use."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a pipeline of them. The file holds the training rows."""
    with replacing(path) as stream:
        write(model, stream)


def write(model: Any, stream: IO[bytes]) -> None:
    check_is_fitted(model)
    arrays: list[np.ndarray] = []
    header = json.dumps({"format": FORMAT, "model": _encode(model, arrays)})
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), header)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def load(path: str | os.PathLike[str], kernels: Iterable[type[Kernel]] = ()) -> Any:
    """Read a model. `kernels` lists the classes of any kernels of your own that it uses."""
    own = {cls.__name__: cls for cls in kernels}
    with open(path, "rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                header = json.loads(archive.read(HEADER))
                if header["format"] != FORMAT:
                    raise UnreadableModel(
                        f"{path} has model format {header['format']!r}, and this mercer reads "
                        f"format {FORMAT}: upgrade mercer"
                    )
                model = _decode(header["model"], archive, own)
            check_is_fitted(model)
        except UnreadableModel:
            raise
        except Exception as error:  # damage can surface as nearly any type
            raise ValueError(f"{path} is damaged, or is not a mercer model: {error}") from error
    return model


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    def each(items: Any) -> dict[str, Any]:
        return {name: _encode(item, arrays) for name, item in items}

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # it has done its work, and any seed serves `partial_fit`
    kind = type(value).__name__
    if CLASSES.get(kind) is type(value) or isinstance(value, Kernel):
        tag = "class" if CLASSES.get(kind) is type(value) else "kernel"
        if isinstance(value, BaseEstimator):
            state = [item for item in vars(value).items() if _is_state(item[0])]
            return {
                tag: kind,
                "fields": each(value.get_params(deep=False).items()),
                "state": each(state),
            }
        names = [item.name for item in fields(value)] if is_dataclass(value) else value._fields
        return {tag: kind, "fields": each((name, getattr(value, name)) for name in names)}
    if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
        return {"pairs": [_encode(pair, arrays) for pair in value.items()]}  # JSON's keys are text
    if isinstance(value, dict):
        return {"dict": each(value.items())}
    if isinstance(value, list | tuple | range | set):
        return {
            "list" if isinstance(value, list) else "tuple": [
                _encode(item, arrays) for item in value
            ]
        }
    if sparse.issparse(value):
        parts = (value.data, value.indices, value.indptr, value.shape)
        return {"csr": [_encode(part, arrays) for part in parts]}
    if not hasattr(value, "__array__"):
        raise ValueError(
            f"a model file cannot hold a {kind}, only mercer's estimators and pipelines of them"
        )
    array = np.asarray(value)
    if array.dtype == object:
        return {"objects": [_encode(item, arrays) for item in array]}
    arrays.append(array)
    return {"array": len(arrays) - 1}


def _decode(node: Any, archive: zipfile.ZipFile, kernels: dict[str, Any]) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, archive, kernels) for name, item in items.items()}

    match node:
        case {"array": int(index)}:
            with archive.open(f"{index}.npy") as entry:
                array = np.lib.format.read_array(entry, allow_pickle=False)
                if entry.read(1):  # reaching the end also verifies the checksum
                    raise ValueError(f"array {index} is longer than it declares")
            return array
        case {"dict": items}:
            return each(items)
        case {"pairs": items}:
            return dict(_decode(item, archive, kernels) for item in items)
        case {"list": items}:
            return [_decode(item, archive, kernels) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, archive, kernels) for item in items)
        case {"objects": items}:
            return np.array(items, dtype=object)
        case {"csr": parts}:
            *arrays, shape = (_decode(part, archive, kernels) for part in parts)
            matrix = sparse.csr_array(tuple(arrays), shape=shape)
            matrix.check_format()
            return matrix
        case {"kernel": name, "fields": items}:
            if name not in kernels:
                raise UnreadableModel(
                    f"the model uses a kernel of your own, {name!r}: pass its class to "
                    "load(path, kernels=[...])"
                )
            return kernels[name](**each(items))
        case {"class": name, "fields": items}:
            built = CLASSES[name](**each(items))
            for key, value in each(node.get("state", {})).items():
                if _is_state(key):
                    setattr(built, key, value)
            return built
        case dict() | list():
            raise ValueError("its header has an entry of unknown type")
    return node


def _is_state(name: str) -> bool:
    return name == "_sklearn_output_config" or (name.endswith("_") and not name.startswith("_"))
