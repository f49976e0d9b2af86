"""The device of the call in progress. PyTorch is imported only when one is asked for."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mercer.engine.device.handle import Device

_current: ContextVar["Device | None"] = ContextVar("device", default=None)


def current() -> "Device | None":
    return _current.get()


def worth(entries: float) -> "Device | None":
    """The device, if there is one and a matrix of so many entries repays the transfers."""
    device = _current.get()
    return device if device and entries >= device.least_entries else None


def on_host(array: Any) -> Any:
    return array.to_host() if hasattr(array, "to_host") else array


def using(name: Any, budget: int) -> AbstractContextManager[None]:
    """None and "cpu" are NumPy and Numba."""
    if name is None or name == "cpu":
        return _set(None) if current() else nullcontext()
    return _opened(name, budget)


@contextmanager
def _opened(name: Any, budget: int) -> Iterator[None]:
    if not isinstance(name, str) or not re.fullmatch(r"cuda(:\d+)?|torch:cpu", name):
        raise ValueError(
            f'device must be "cpu", "cuda", "cuda:1" and so on, or "torch:cpu", not {name!r}'
        )
    try:
        from mercer.engine.device.handle import opened
    except ImportError:
        raise ValueError(f'device="{name}" needs PyTorch: pip install "mercer[gpu]"') from None
    with opened(name, budget) as device, _set(device):
        yield


@contextmanager
def _set(device: "Device | None") -> Iterator[None]:
    token = _current.set(device)
    try:
        yield
    finally:
        _current.reset(token)
