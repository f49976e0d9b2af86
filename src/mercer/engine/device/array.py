"""A tensor that NumPy's functions act on, so that one formula serves the host and the device."""

from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin


def _contracting(subscripts: str) -> Any:
    return lambda *operands: torch.einsum(subscripts, *operands)


# Other functions have the same name and meaning in PyTorch.
RENAMED = {
    "power": torch.pow,
    "equal": torch.eq,
    "invert": torch.bitwise_not,
    "vecdot": lambda a, b: (a * b).sum(-1),
    "matvec": _contracting("...ij,...j->...i"),
    "vecmat": _contracting("...i,...ij->...j"),
}
UNPROMOTED = ("matmul", "matvec", "vecmat", "einsum", "outer")  # PyTorch wants one type for these
MAKERS = ("empty", "zeros", "ones")


def as_tensor(value: Any, where: torch.device) -> torch.Tensor:
    """A copy, also on the CPU: the caller's array may be read-only, and must not change."""
    if isinstance(value, DeviceArray):
        return value.tensor
    array = np.asarray(value)
    if where.type == "cpu" or not (array.flags.writeable and array.flags.c_contiguous):
        array = np.array(array, order="C")
    return torch.from_numpy(array).to(where)


def _torch_type(dtype: Any) -> torch.dtype:
    return getattr(torch, np.dtype(dtype).name)


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor, self.shape, self.ndim = tensor, tuple(tensor.shape), tensor.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))

    def to_host(self) -> Any:
        return self.tensor.contiguous().cpu().numpy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.to_host(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        result = self._call(name, [as_tensor(each, self.tensor.device) for each in inputs], {})
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name in ("shape", "ndim"):
            return getattr(self, name)
        if name in MAKERS:
            shape, dtype = (*arguments, options.get("dtype", float))[:2]
            return DeviceArray(
                getattr(torch, name)(shape, dtype=_torch_type(dtype), device=self.tensor.device)
            )
        return self._call(name, self._unwrapped(arguments), options)

    def _call(self, name: str, arguments: Any, options: dict[str, Any]) -> "DeviceArray":
        if (function := RENAMED.get(name) or getattr(torch, name, None)) is None:
            raise ValueError(
                f'the kernel calls numpy.{name}, which PyTorch lacks: use device="cpu"'
            )
        if name in UNPROMOTED:
            dtype = reduce(torch.promote_types, [x.dtype for x in arguments if torch.is_tensor(x)])
            arguments = [x.to(dtype) if torch.is_tensor(x) else x for x in arguments]
        return DeviceArray(function(*arguments, **options))

    def _unwrapped(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(self._unwrapped, value))
        is_array = isinstance(value, np.ndarray | DeviceArray)
        return as_tensor(value, self.tensor.device) if is_array else value

    def __getitem__(self, index: Any) -> "DeviceArray":
        return DeviceArray(self.tensor[self._unwrapped(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tensor[self._unwrapped(index)] = as_tensor(value, self.tensor.device).to(
            self.tensor.dtype
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return map(DeviceArray, self.tensor)

    def __float__(self) -> float:
        return float(self.tensor)

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "real", "imag"):
            return DeviceArray(self.tensor.t() if name == "T" else getattr(self.tensor, name))
        if name in ("sum", "mean", "reshape", "diagonal", "trace", "ravel"):
            return lambda *arguments, **options: DeviceArray(
                getattr(self.tensor, name)(*arguments, **options)
            )
        raise AttributeError(name)

    def astype(self, dtype: Any, copy: bool = True) -> "DeviceArray":
        return DeviceArray(self.tensor.to(_torch_type(dtype), copy=copy))

    def copy(self) -> "DeviceArray":
        return DeviceArray(self.tensor.clone(memory_format=torch.contiguous_format))
