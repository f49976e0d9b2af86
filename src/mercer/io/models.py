"""Model files: a zip of .npy arrays and one JSON header. docs/model-files.md has the format."""

import json
import math
import os
import warnings
import zipfile
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import IO, Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mercer.io.atomic import replacing
from mercer.io.classes import is_listed, listed
from mercer.kernels import Kernel

FORMAT = 1
HEADER, LARGEST_HEADER = "mercer.json", 2 * 10**8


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
                _check_sizes(archive, os.fstat(stream.fileno()).st_size)
                header = json.loads(archive.read(HEADER))
                if header["format"] != FORMAT:
                    raise UnreadableModel(
                        f"{path} has model format {header['format']!r}, and this mercer reads "
                        f"format {FORMAT}: upgrade mercer"
                    )
                model = _decode(header["model"], _Arrays(archive), own)
            _try_out(model)
        except UnreadableModel:
            raise
        except Exception as error:  # damage can surface as nearly any type
            raise ValueError(f"{path} is damaged, or is not a mercer model: {error}") from error
    return model


def _check_sizes(archive: zipfile.ZipFile, size: int) -> None:
    """Nothing may unpack to more than the file's own size."""
    if sum(entry.file_size for entry in archive.infolist()) > size:
        raise ValueError("it unpacks to more than its own size")
    if archive.getinfo(HEADER).file_size > LARGEST_HEADER:
        raise ValueError(f"its header is larger than the limit, {LARGEST_HEADER:,} bytes")


class _Arrays:
    """Each can be taken once, and only if it is as long as it declares."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive, self.entries = archive, {each.filename: each for each in archive.infolist()}

    def take(self, index: int) -> np.ndarray:
        if (entry := self.entries.pop(f"{index}.npy", None)) is None:
            raise ValueError(f"array {index} is missing, or is used twice")
        with self.archive.open(entry) as stream:
            np.lib.format.read_magic(stream)
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            declared = stream.tell() + math.prod(shape) * dtype.itemsize
            if declared != entry.file_size or max(shape, default=0) > 10**8 + entry.file_size:
                raise ValueError(f"array {index} is not as long as it declares")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)  # it checks the checksum


def _try_out(model: Any) -> None:
    """Parts that do not fit together fail here, and not in the midst of the user's work."""
    check_is_fitted(model)
    for step in model if isinstance(model, Pipeline) else [model]:
        if hasattr(step, "columns_"):
            step.get_feature_names_out()
        elif isinstance(step, BaseEstimator) and not isinstance(step, Pipeline):
            row = sparse.csr_array((1, step.n_features_in_))
            if step.n_features_in_ > 10**8:
                raise ValueError("it declares too many columns")
            name = next(
                name for name in ("predict", "transform", "score_samples") if hasattr(step, name)
            )
            if getattr(step, "task_column", None) is None:
                with warnings.catch_warnings(action="ignore"):  # of the missing names
                    getattr(step, name)(row)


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
    if is_listed(type(value)) or isinstance(value, Kernel):
        tag = "class" if is_listed(type(value)) else "kernel"
        if isinstance(value, BaseEstimator):
            state = [item for item in vars(value).items() if _is_state(item[0])]
            arguments = value.get_params(deep=False)
            arguments.pop("device", None)  # the file must open where there is none
            return {
                tag: kind,
                "fields": each(arguments.items()),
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


def _decode(node: Any, arrays: _Arrays, kernels: dict[str, Any]) -> Any:
    def each(items: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, arrays, kernels) for name, item in items.items()}

    match node:
        case {"array": int(index)}:
            return arrays.take(index)
        case {"dict": items}:
            return each(items)
        case {"pairs": items}:
            return dict(_decode(item, arrays, kernels) for item in items)
        case {"list": items}:
            return [_decode(item, arrays, kernels) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, arrays, kernels) for item in items)
        case {"objects": items}:
            return np.array(items, dtype=object)
        case {"csr": parts}:
            *stored, shape = (_decode(part, arrays, kernels) for part in parts)
            matrix = sparse.csr_array(tuple(stored), shape=shape)
            matrix.check_format(full_check=True)
            return matrix
        case {"kernel": name, "fields": items}:
            if name not in kernels:
                raise UnreadableModel(
                    f"the model uses a kernel of your own, {name!r}: pass its class to "
                    "load(path, kernels=[...])"
                )
            return kernels[name](**each(items))
        case {"class": name, "fields": items}:
            if name == "Pipeline":  # its cache would be a folder of pickles
                items = items | {"memory": None}
            built = listed(name)(**each(items))
            for key, value in each(node.get("state", {})).items():
                if _is_state(key):
                    setattr(built, key, value)
            return built
        case dict() | list():
            raise ValueError("its header has an entry of unknown type")
    return node


def _is_state(name: str) -> bool:
    return name == "_sklearn_output_config" or (name.endswith("_") and not name.startswith("_"))
