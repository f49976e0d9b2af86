"""A radial profile on tensors. Compiled, distances, profile and product are one loop."""

import threading
from functools import cache
from types import FunctionType
from typing import Any

import torch

from mercer.kernels.radial import FAR, NARROW

_lock = threading.Lock()


def values(profile: Any, A: Any, B: Any, shape: tuple[Any, ...]) -> Any:
    """Rows come in length scales. As on the host, few columns are taken by their differences."""
    if A.shape[1] <= NARROW:
        r2 = sum((A[:, None, k] - B[None, :, k]) ** 2 for k in range(A.shape[1]))
    else:
        norms = (A * A).sum(1)[:, None] + (B * B).sum(1)
        r2 = norms - 2 * (A @ B.T)
        r2 = r2 * (r2 >= 8 * torch.finfo(A.dtype).eps * norms)
    return profile(torch.clamp(r2, max=FAR), *shape)[0]


def product(profile: Any, A: Any, B: Any, shape: tuple[Any, ...], V: Any) -> Any:
    """K V, as sums that the compiler fuses with K's entries: it cannot fuse a matrix product."""
    K = values(profile, A, B, shape)
    return torch.stack([(K * V[:, k]).sum(1) for k in range(V.shape[1])], 1)


def run_compiled(function: Any, profile: Any, A: Any, B: Any, shape: Any, *vectors: Any) -> Any:
    """Rows may vary in number. Fresh copies spare the compiler a variant for each kind of view."""
    A, B, *copies = (each.clone(memory_format=torch.contiguous_format) for each in (A, B, *vectors))
    counts = [each.shape[1] for each in (A, *copies)]
    with _lock:  # the compiler must not run in one thread while it traces in another
        for each in (A, B, *copies):
            torch._dynamo.mark_static(each, 1)
        try:
            return compiled(function, profile, A.dtype, A.device, *counts)(
                profile, A, B, shape, *copies
            )
        except torch._dynamo.exc.TorchDynamoException as error:
            raise ValueError(f"PyTorch could not compile the kernel: {error}") from error


@cache
def compiled(function: Any, *variant: Any) -> Any:
    """Each variant has code of its own, since PyTorch compiles one only a few times."""
    own = FunctionType(function.__code__.replace(), function.__globals__)
    return torch.compile(own, dynamic=True, fullgraph=True)
