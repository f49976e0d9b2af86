"""Elementary functions for profiles. They act on arrays, and vectorise in compiled loops."""

from typing import Any


def exp(x: Any) -> Any:
    return x.__array_namespace__().exp(x)


def log1p(x: Any) -> Any:
    return x.__array_namespace__().log1p(x)


def sqrt(x: Any) -> Any:
    return x.__array_namespace__().sqrt(x)
