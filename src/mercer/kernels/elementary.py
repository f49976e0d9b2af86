"""Elementary functions for profiles. They act on arrays and tensors, and vectorise in loops."""

from typing import Any

import numpy as np


def exp(x: Any) -> Any:
    return x.exp() if hasattr(x, "exp") else np.exp(x)


def log1p(x: Any) -> Any:
    return x.log1p() if hasattr(x, "log1p") else np.log1p(x)


def sqrt(x: Any) -> Any:
    return x.sqrt() if hasattr(x, "sqrt") else np.sqrt(x)
