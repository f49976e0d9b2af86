"""What every kernel offers, and the handling of its parameters."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np
from scipy import sparse

from mercer.arrays import Array, Rows, spans
from mercer.kernels.summary import Summary


class Tile(NamedTuple):
    """K(X, Z) and its adjoints. Their argument G is (n, m), or broadcasts to that.

    `parameters(G)` maps each learned parameter p to the row sums of G * dK/dlog p, as (n,), or
    (n, d) with a value per column. Summed over rows that is a gradient, and with a vector for G
    it is that vector's product with dK/dlog p. `inputs(G)` is d sum(G * K) / dX, (n, d).
    """

    value: Array
    parameters: Callable[[Array], dict[str, Array]]
    inputs: Callable[[Array], Array]


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Kernel:
    """A covariance function. Subclasses declare their arguments as dataclass fields."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False)

    def tile(self, X: Rows, Z: Rows) -> Tile:
        raise NotImplementedError

    def resolve(self, data: Summary | None = None, names: Sequence[str] | None = None) -> Self:
        """A checked copy with every number filled in: from `data`, or else with 1."""
        raise NotImplementedError

    def leaves(self, prefix: str = "") -> dict[str, "Formula"]:
        """The formulas in this kernel, by the prefix of their parameters' names."""
        raise NotImplementedError

    def with_values(self, values: dict[str, Any]) -> Self:
        """A copy with these parameters, named as in `get_params`, replaced."""
        raise NotImplementedError

    def coordinates(self, X: Rows) -> Rows:
        """The rows in a space where Euclidean neighbours are the best correlated."""
        raise NotImplementedError

    def diagonal(self, X: Rows) -> Array:
        parts = [X[rows] for rows in spans(X.shape[0], 64)]
        return np.concatenate([self.tile(part, part).value.diagonal().copy() for part in parts])

    def free(self) -> dict[str, Any]:
        """The parameters that a model may learn."""
        return {
            prefix + name: getattr(leaf, name)
            for prefix, leaf in self.leaves().items()
            for name in leaf.learned
            if name not in leaf.fixed
        }

    def is_complete(self) -> bool:
        """Whether every parameter that could be learned has a value."""
        leaves = self.leaves().values()
        return all(getattr(leaf, name) is not None for leaf in leaves for name in leaf.learned)

    def __call__(self, X: Any, Z: Any = None) -> Array:
        """The matrix K(X, Z), or K(X, X). Outside a model, numbers left out count as 1."""
        kernel = self.resolve(names=list(X.columns) if hasattr(X, "columns") else None)
        X, Z = _as_rows(X), _as_rows(X if Z is None else Z)
        if X.ndim != 2 or X.shape[1:] != Z.shape[1:]:
            raise ValueError(f"X and Z must be 2-D with the same columns, not {X.shape}, {Z.shape}")
        for leaf in kernel.leaves().values():
            leaf.check_width(X.shape[1])
        return kernel.tile(X, Z).value

    def __add__(self, other: "Kernel | float") -> "Kernel":
        from mercer.kernels.composite import Sum

        return Sum(self, _as_kernel(other))

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        from mercer.kernels.composite import Product

        return Product(self, _as_kernel(other))

    def __radd__(self, other: float) -> "Kernel":
        return _as_kernel(other) + self

    def __rmul__(self, other: float) -> "Kernel":
        return _as_kernel(other) * self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {item.name: getattr(self, item.name) for item in fields(self)}
        for name, value in list(params.items()):
            if deep and isinstance(value, Kernel):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        for path, value in sorted(params.items()):
            name, _, rest = path.partition("__")
            if path not in self.get_params():
                raise ValueError(f"{self!r} has no parameter {path!r}: {list(self.get_params())}")
            if rest:
                value = copy.copy(getattr(self, name)).set_params(**{rest: value})
            setattr(self, name, value)
        return self


class Formula(Kernel):
    """A kernel given by one formula on some of the columns.

    `columns` holds positions or names, and `fixed` names the parameters not to learn.
    """

    columns: Sequence[int | str] | None = field(default=None, kw_only=True)
    fixed: Sequence[str] = field(default=(), kw_only=True)
    learned: ClassVar[tuple[str, ...]] = ()  # positive parameters
    derived: ClassVar[tuple[str, ...]] = ()  # others, that `adapt` must take from the data
    per_column: ClassVar[tuple[str, ...]] = ()  # those that may hold a value for each column

    def formula(self, X: Rows, Z: Rows) -> Tile:
        """The tile, from the chosen columns alone."""
        raise NotImplementedError

    def start(self, name: str, data: Summary) -> Any:
        """The starting value of a parameter that was left out."""
        return data.variance if name == "variance" else 1.0

    def select(self, X: Rows) -> Rows:
        return X if self.columns is None else X[:, self.columns]

    def tile(self, X: Rows, Z: Rows) -> Tile:
        tile = self.formula(self.select(X), self.select(Z))
        if self.columns is None:
            return tile

        def inputs(G: Array) -> Array:
            gradient = np.zeros(X.shape)
            gradient[:, np.asarray(self.columns)] = tile.inputs(G)
            return gradient

        return tile._replace(inputs=inputs)

    def coordinates(self, X: Rows) -> Rows:
        return self.select(X)

    def leaves(self, prefix: str = "") -> dict[str, "Formula"]:
        return {prefix: self}

    def with_values(self, values: dict[str, Any]) -> Self:
        kernel = object.__new__(type(self))
        kernel.__dict__ = self.__dict__ | values
        return kernel

    def resolve(self, data: Summary | None = None, names: Sequence[str] | None = None) -> Self:
        fixed = (self.fixed,) if isinstance(self.fixed, str) else tuple(self.fixed)
        if not set(fixed) <= set(self.learned):
            raise ValueError(f"{self!r}: fixed may name only {', '.join(self.learned)}")
        given = {
            name: self._positive(name) for name in self.learned if getattr(self, name) is not None
        }
        kernel = replace(self, fixed=fixed, columns=self._positions(names), **given)
        if data is not None:
            kernel.check_width(len(data.spread))
            if kernel.columns is not None:
                data = data.select([int(column) for column in kernel.columns])
        for name in self.learned:
            if name not in given:
                setattr(kernel, name, 1.0 if data is None else self.start(name, data))
        return kernel if data is None else kernel.adapt(self, data)

    def adapt(self, given: Self, data: Summary) -> Self:
        """Finish a resolved copy of `given` with anything else that depends on the data."""
        return self

    def check_width(self, width: int) -> None:
        if self.columns is not None:
            if not all(-width <= int(column) < width for column in self.columns):
                raise ValueError(f"{self!r}: the data has only {width} columns")
            width = len(self.columns)
        for name in self.per_column:
            if np.shape(getattr(self, name)) not in ((), (width,)):
                raise ValueError(f"{self!r}: {name} needs one value, or {width} for the columns")

    def _positive(self, name: str) -> Array | float:
        value = np.array(getattr(self, name))
        if value.dtype.kind not in "iuf" or not np.all(np.isfinite(value) & (value > 0)):
            raise ValueError(f"{self!r}: {name} must be positive and finite")
        if value.size == 1:
            return float(value.item())
        if name not in self.per_column:
            raise ValueError(f"{self!r}: {name} must be one number")
        return value.astype(float)

    def _positions(self, names: Sequence[str] | None) -> list[int] | None:
        if self.columns is None:
            return None
        known = {} if names is None else {name: place for place, name in enumerate(names)}
        positions = []
        for column in [self.columns] if np.ndim(self.columns) == 0 else self.columns:
            if isinstance(column, Integral) and not isinstance(column, bool):
                positions.append(int(column))
            elif isinstance(column, str) and column in known:
                positions.append(known[column])
            else:
                raise ValueError(f"{self!r}: the data has no column {column!r}")
        if not positions or len(set(positions)) < len(positions):
            raise ValueError(f"{self!r}: columns must name at least one column, and each once")
        return positions

    def __repr__(self) -> str:
        shown = [
            f"{item.name}={_brief(value)}"
            for item in sorted(fields(self), key=lambda item: bool(item.kw_only))
            if (value := getattr(self, item.name)) is not None
            and not (item.name == "fixed" and len(value) == 0)
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class Scaled(Formula):
    """A formula with one scale, or with `ard=True` one per column. By default the data decides."""

    ard: bool | None = field(default=None, kw_only=True)
    per_column: ClassVar[tuple[str, ...]] = ("lengthscale",)

    def start(self, name: str, data: Summary) -> Any:
        if name == self.per_column[0]:
            return data.lengthscale(data.ard if self.ard is None else self.ard)
        return super().start(name, data)

    def adapt(self, given: Self, data: Summary) -> Self:
        name = self.per_column[0]
        scale = getattr(self, name)
        if self.ard is False and np.ndim(scale):
            raise ValueError(f"{given!r}: ard=False needs a single {name}")
        if self.ard and len(data.spread) > 1:
            setattr(self, name, np.full(len(data.spread), scale))
        return self


def _as_rows(X: Any) -> Rows:
    return sparse.csr_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X, dtype=float)


def _as_kernel(other: Any) -> Kernel:
    from mercer.kernels.composite import Constant

    if isinstance(other, Real):
        return Constant(float(other))
    if not isinstance(other, Kernel):
        raise ValueError(f"a kernel combines with a mercer kernel or a number, not {other!r}")
    return other


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        items = [_brief(item) for item in value[:32].tolist()] + ["..."] * (len(value) > 32)
        return f"[{', '.join(items)}]"
    return f"{value:.4g}" if isinstance(value, float) else repr(value)
