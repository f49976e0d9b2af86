"""Operations that read the same on dense arrays and CSR matrices."""

from typing import Any

import numpy as np
from scipy import sparse

Array = np.ndarray[Any, np.dtype[Any]]
Rows = Any  # (n, d), a dense array or a CSR array


def is_dense(X: Rows) -> bool:
    return not hasattr(X, "nnz")


def dense(X: Rows) -> Array:
    return X if is_dense(X) else X.toarray()


def dense_like(X: Rows, other: Rows) -> Rows:
    """As an array if `other` is one: the compiled tiles need both sides dense."""
    return dense(X) if is_dense(other) else X


def densified(X: Rows, memory: int) -> Rows:
    """As an array, if X is so full that dense products are faster, and the memory allows."""
    entries = X.shape[0] * X.shape[1]
    return X if is_dense(X) or 32 * X.nnz < entries or 32 * entries > memory else X.toarray()


def scale_columns(X: Rows, factor: Any, dtype: Any = float) -> Rows:
    """X * factor, with one factor or one per column."""
    if is_dense(X):
        return (X * factor).astype(dtype, copy=False)
    data = np.empty(X.data.shape, dtype)
    np.multiply(X.data, factor[X.indices] if np.ndim(factor) else factor, out=data)
    return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)


def column_range(X: Rows) -> tuple[Array, Array]:
    if is_dense(X):
        return X.min(axis=0), X.max(axis=0)
    low = np.where(np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0], 0, np.inf)
    high = 0 - low
    np.minimum.at(low, X.indices, X.data)  # SciPy's would transpose the matrix
    np.maximum.at(high, X.indices, X.data)
    return low, high


def squared_norms(X: Rows) -> Array:
    if is_dense(X):
        return np.einsum("ij,ij->i", X, X)
    squares = sparse.csr_array((X.data**2, X.indices, X.indptr), shape=X.shape)
    return squares @ np.ones(X.shape[1], X.dtype)


def stack_rows(parts: list[Rows]) -> Rows:
    if is_dense(parts[0]):
        return np.concatenate([dense(part) for part in parts])
    return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")


def stack_columns(parts: list[Rows]) -> Rows:
    if all(map(is_dense, parts)):
        return np.hstack(parts)
    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")


def require_fit(shape: Any, expected: Any) -> None:
    """Compiled code checks no bounds, and a damaged model file can hold arrays of any shape."""
    if shape != expected:
        raise ValueError(f"the model's arrays do not fit together: {shape} against {expected}")


def spans(stop: int, size: int) -> list[slice]:
    """Slices of nearly equal length, at most `size`, that cover range(stop)."""
    count = -(-stop // max(size, 1))
    return [slice(stop * index // count, stop * (index + 1) // count) for index in range(count)]


def take_rows(X: Rows, index: Array) -> Rows:
    """X[index], several times as fast on short rows."""
    return X.take(index, axis=0) if is_dense(X) and X.flags.c_contiguous else X[index]
