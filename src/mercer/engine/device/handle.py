"""A PyTorch device for the length of a call: its memory, and transfers to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from mercer.arrays import dense
from mercer.engine.device.array import DeviceArray, as_tensor
from mercer.engine.resources import describe

LEAST_MEMORY = 256 * 10**6
GPU_ENTRIES = 512**2  # the host is done with less before a transfer ends
GPU_REACH = 10
GPU_TILE, CPU_TILE = 2**28, 2**19  # entries
TILE_COPIES = 24  # room for a formula's temporaries


@dataclass(frozen=True)
class Device:
    where: torch.device
    memory: int
    least_entries: int
    reach: int  # how many times the host's rows a quadratic method can take

    def put(self, array: Any) -> DeviceArray:
        if isinstance(array, DeviceArray):
            return array
        return DeviceArray(as_tensor(dense(array), self.where))

    def tile_side(self, width: int, itemsize: int) -> int:
        """Of a square tile that fits beside its rows of this width."""
        entries = min(
            GPU_TILE if self.where.type == "cuda" else CPU_TILE,
            self.memory // (2 * TILE_COPIES * itemsize),
        )
        return max(1, min(int(entries**0.5), 4 * entries // max(width, 1)))

    def require(self, size: float, work: str) -> None:
        if size > self.memory:
            raise ValueError(
                f"{work} needs {describe(size)} of the device's memory, and "
                f'{describe(self.memory)} is free: take a method that needs less, or device="cpu"'
            )


@contextmanager
def opened(name: str, budget: int) -> Iterator[Device]:
    """On "torch:cpu" the budget stands for the device's memory, and no work is too small."""
    device = _gpu(name) if name.startswith("cuda") else Device(torch.device("cpu"), budget, 1, 1)
    products = torch.backends.cuda.matmul
    # TF32 keeps three digits, and squared distances from inner products cancel more than that.
    before, products.fp32_precision = products.fp32_precision, "ieee"
    try:
        yield device
    except torch.OutOfMemoryError as error:
        raise ValueError(
            f"{name} ran out of memory, of which {describe(device.memory)} was free at the start: "
            'free some, lower `memory` or `n_jobs`, or use device="cpu"'
        ) from error
    finally:
        products.fp32_precision = before


def _gpu(name: str) -> Device:
    where, count = torch.device(name), torch.cuda.device_count() * torch.cuda.is_available()
    if (where.index or 0) >= count:
        built = "" if torch.backends.cuda.is_built() else ", and is built for the CPU alone"
        raise ValueError(f'device="{name}" is not there: PyTorch sees {count} GPUs{built}')
    # Threads do not inherit the current device, so it is named in full.
    where = torch.device(
        "cuda", torch.cuda.current_device() if where.index is None else where.index
    )
    cached = torch.cuda.memory_reserved(where) - torch.cuda.memory_allocated(where)
    device = Device(where, torch.cuda.mem_get_info(where)[0] + cached, GPU_ENTRIES, GPU_REACH)
    device.require(LEAST_MEMORY, "any model")
    return device
