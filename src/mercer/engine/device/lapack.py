"""PyTorch's counterparts of the LAPACK routines in `linalg/cholesky.py`. They work in place too."""

from typing import Any

import torch

from mercer.engine.device.array import DeviceArray
from mercer.engine.device.handle import Device


def _lower(device: Device, C: Any) -> Any:
    device.require(4 * C.dtype.itemsize * len(C) ** 2, f"dense algebra on {len(C):,} rows")
    return device.put(C).tensor.tril()


def factor(device: Device, C: Any) -> bool:
    """What lies above the diagonal is lost only if it succeeds."""
    L, failed = torch.linalg.cholesky_ex(_lower(device, C))
    if failed or not torch.isfinite(L[-1, -1]):
        return False
    C[:] = DeviceArray(L)
    return True


def multiply(device: Device, W: Any, rows: Any) -> None:
    rows[:] = rows @ DeviceArray(_lower(device, W).T)


def solve(device: Device, L: Any, B: Any) -> Any:
    return DeviceArray(
        torch.cholesky_solve(device.put(B.astype(L.dtype)).tensor, _lower(device, L))
    ).to_host()


def invert_factor(device: Device, L: Any) -> None:
    lower = _lower(device, L)
    eye = torch.eye(len(L), dtype=lower.dtype, device=lower.device)
    L[:] = DeviceArray(torch.linalg.solve_triangular(lower, eye, upper=False))


def invert(device: Device, L: Any) -> None:
    L[:] = DeviceArray(torch.cholesky_inverse(_lower(device, L)).tril())
