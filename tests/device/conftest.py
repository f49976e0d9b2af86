"""These run on PyTorch's CPU back end, and again on a GPU if there is one."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from mercer.engine.device import handle


@pytest.fixture(params=["torch:cpu", *["cuda"] * torch.cuda.is_available()])
def device(request, monkeypatch):
    monkeypatch.setattr(handle, "GPU_ENTRIES", 1)
    return request.param


@pytest.fixture
def calls():
    """The PyTorch functions that this thread calls, with the most entries that each returned."""

    class Recorder(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            size = result.numel() if torch.is_tensor(result) else 0
            seen[function.__name__] = max(seen.get(function.__name__, 0), size)
            return result

    seen = {}
    with Recorder():
        yield seen
