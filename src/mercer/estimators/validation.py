"""Checks on data and arguments. Errors name the row, column or argument at fault."""

import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mercer import kernels
from mercer.arrays import Array, Rows
from mercer.engine.resources import Resources, parse_memory
from mercer.kernels.radial import NARROW

LARGEST = 1e100  # squares of squares must stay finite
CHECKED_ROWS = 2**17


def check_rows(estimator: Any, X: Any, reset: bool, gaps: bool = False) -> Rows:
    """X as finite float64, or with `gaps` NaN too: an array, or CSR if it is sparse and wide."""
    if type(X) is np.ndarray and X.dtype == np.float32:
        X = X.astype(float)
    plain = _is_plain(X, 2)
    if not plain:
        _refuse_text(X)
    options = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}
    if not plain or hasattr(estimator, "feature_names_in_"):
        X = validate_data(estimator, X, reset=reset, skip_check_array=plain, **options)
    elif reset:
        estimator.n_features_in_ = X.shape[1]
    elif X.shape[1] != estimator.n_features_in_:
        validate_data(estimator, X, reset=False, skip_check_array=True)  # for its message
    if sparse.issparse(X) and X.shape[1] <= NARROW:
        X = X.toarray()
    elif sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.sum_duplicates()  # on the copy: SciPy would later do it in place
    _require_finite(X, "X", getattr(estimator, "feature_names_in_", None), gaps)
    return X


def check_dense_rows(estimator: Any, X: Any, reset: bool, gaps: bool = False) -> Array:
    """For models that hold every cell. To learn from, a column needs a value."""
    if not reset:
        check_fitted(estimator)
    X = check_rows(estimator, X, reset, gaps)
    if sparse.issparse(X):
        budget = Resources(parse_memory(estimator.memory))
        budget.require(24 * X.shape[0] * X.shape[1], "X as a dense array", "use KernelPCA first")
        X = X.toarray()
    if reset and len(X) < 2:
        raise ValueError("at least two rows are needed, not n_samples=1")
    if reset and np.isnan(X[0]).any() and (empty := np.isnan(X).all(axis=0)).any():
        column = getattr(estimator, "feature_names_in_", range(len(empty)))[empty.argmax()]
        raise ValueError(f"column {column!r} of X has no value at all")
    return np.ascontiguousarray(X)  # sums round by the layout, and learning magnifies that


def check_projections(estimator: Any, X: Any) -> Array:
    """The argument of `inverse_transform`."""
    check_is_fitted(estimator)
    Y, count = check_array(X, dtype=float, input_name="X"), estimator._n_features_out
    if Y.shape[1] != count:
        raise ValueError(f"X has {Y.shape[1]} columns, and the model {count} components")
    return Y


def may_alias(X: Rows, given: Any) -> bool:
    """Whether checked rows may still be the caller's memory, and are not a conversion of it."""
    if isinstance(given, np.ndarray):
        return np.may_share_memory(X, given)
    return not sparse.issparse(given)


def check_fitted(estimator: Any) -> None:
    """scikit-learn's check takes a fifth of one prediction, so it only words the error."""
    if not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)


def check_queries(estimator: Any, X: Any) -> Rows:
    check_fitted(estimator)
    return check_rows(estimator, X, reset=False)


def target_name(y: Any) -> str | None:
    return y.name if isinstance(getattr(y, "name", None), str) else None


def check_targets(y: Any, rows: int, gaps: bool = False) -> Array:
    """y as finite float64, (rows,) or (rows, targets). With `gaps`, NaN is allowed."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    try:
        if not _is_plain(y, 1):
            y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
    except ValueError as error:
        raise ValueError(f"y must hold real numbers: {error}") from None
    if len(y) != rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}")
    _require_finite(y, "y", gaps=gaps)
    return y


def logarithms(y: Array, given: Any) -> Array:
    if y.min() <= 0:
        row = int(np.argmax(y.reshape(len(y), -1).min(axis=1) <= 0))
        where = row_name(given.index if hasattr(given, "iloc") else None, row)
        raise ValueError(f"the model is of log(y), and y is not positive in {where}")
    return np.log(y)


def check_choice(value: Any, name: str, choices: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        *most, last = choices
        raise ValueError(f"{name} must be {', '.join(most)} or {last}, not {value!r}")
    return value


def check_count(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")
    return int(value)


def check_weights(values: Any, rows: int) -> Array:
    weight = check_per_row(values, "sample_weight", rows, 1.0)
    if not weight.any():
        raise ValueError("sample_weight is zero in every row")
    return weight


def check_per_row(values: Any, name: str, rows: int, default: float) -> Array:
    """One number, or one for each row; none negative."""
    values = np.asarray(default if values is None else values, dtype=float)
    if values.shape not in ((), (rows,)):
        raise ValueError(f"{name} needs one value or shape ({rows},), not shape {values.shape}")
    values = np.broadcast_to(values, rows)
    _require_finite(values, name)
    if values.min() < 0:
        raise ValueError(f"{name} is negative in row {values.argmin()}")
    return values


def check_per_target(values: Any, name: str, targets: int, least: float) -> list[Any]:
    """None, one number, or one for each target."""
    if values is None:
        return [None] * targets
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.shape not in ((), (targets,)):
        hint = "; a value for each row goes to fit(X, y, noise=...)" if name == "noise" else ""
        raise ValueError(f"{name} must be None, a number, or one number for each target{hint}")
    if not np.all(np.isfinite(array) & (array >= least)):
        raise ValueError(f"{name} must be finite and at least {least}, not {values!r}")
    return np.broadcast_to(array, targets).astype(float).tolist()


def check_fraction(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value!r}")
    return float(value)


def check_positive(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < LARGEST:
        raise ValueError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def check_covariance(given: Any, name: str, size: int) -> Array:
    matrix = check_array(given, dtype=float, copy=True, input_name=name)
    if (
        matrix.shape != (size, size)
        or not np.allclose(matrix, matrix.T)
        or np.linalg.eigvalsh(matrix)[0] < -1e-12 * matrix.trace()
    ):
        raise ValueError(f"{name} must be a {size} x {size} covariance matrix")
    return matrix


def check_inducing(given: Any, width: int) -> Rows:
    Z = check_array(given, accept_sparse="csr", dtype=float, copy=True, input_name="inducing")
    if Z.shape[1] != width:
        raise ValueError(f"inducing has {Z.shape[1]} columns, and X has {width}")
    return sparse.csr_array(Z) if sparse.issparse(Z) else Z


def check_seed(random_state: Any) -> int:
    """None is a fixed seed too: the same data and arguments give the same model."""
    if random_state is None or (isinstance(random_state, Integral) and int(random_state) >= 0):
        return int(random_state or 0)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def check_kernel(kernel: Any, default: kernels.Kernel) -> kernels.Kernel:
    if kernel is None or isinstance(kernel, kernels.Kernel):
        return kernel or default
    if isinstance(kernel, str) and kernel.lower() in kernels.NAMED:
        return kernels.NAMED[kernel.lower()]()
    if type(kernel).__module__.startswith("sklearn.gaussian_process"):
        raise ValueError(
            f"kernel is a scikit-learn kernel; with mercer.kernels write {_equivalent(kernel)}"
        )
    raise ValueError(
        f"kernel must be a mercer kernel or one of {', '.join(kernels.NAMED)}, not {kernel!r}"
    )


def row_name(index: Any, row: int) -> str:
    """A row by its label in a pandas index, if there is one. Files name theirs "line"."""
    if index is None:
        return f"row {row}"
    return f"{'line' if index.name == 'line' else 'row'} {index[row]}"


def warn_of_outliers(y: Array, weight: Array, index: Any) -> None:
    """A few wild targets ruin a Gaussian fit without any other sign."""
    step = -(-len(y) // CHECKED_ROWS)
    for first, target in np.ndindex(step, y.shape[1]):  # interleaved parts, in constant memory
        if len(rows := first + step * np.flatnonzero(weight[first::step])) == 0:
            continue
        column = y[rows, target]
        low, middle, high = np.sort(column)[(np.array([0.05, 0.5, 0.95]) * len(rows)).astype(int)]
        squares = (column - middle) ** 2
        wild = np.flatnonzero(squares > (8 * (high - low)) ** 2)
        if high > low and squares[wild].sum() > squares.sum() / 2:
            worst = wild[np.argsort(-squares[wild])[:5]]
            named = ", ".join(f"{row_name(index, rows[row])} ({column[row]:.6g})" for row in worst)
            warnings.warn(
                f"y is far outside its usual range, {low:.6g} to {high:.6g}, in {named}. "
                "Such values dominate the fit: correct or drop them, model log(y), or take the "
                "student-t likelihood.",
                stacklevel=6,
            )


def _is_plain(values: Any, dimensions: int) -> bool:
    """Whether scikit-learn's conversion, slow beside a small fit, has nothing to do."""
    return (
        type(values) is np.ndarray
        and values.dtype == float
        and values.ndim == dimensions
        and values.size > 0
    )


def _require_finite(values: Rows, name: str, columns: Any = None, gaps: bool = False) -> None:
    stored = values.data if sparse.issparse(values) else values
    axes = "ij"[: stored.ndim]
    if np.einsum(f"{axes},{axes}->", stored, stored) < LARGEST**2:  # one pass, and no copy
        return
    usable = (np.abs(stored) < LARGEST) | (gaps & np.isnan(stored))
    if usable.all():
        return
    first = int(usable.argmin())
    if sparse.issparse(values):
        place = [np.searchsorted(values.indptr, first, "right") - 1, values.indices[first]]
    else:
        place = list(np.unravel_index(first, values.shape))
    where = f"row {place[0]}"
    if len(place) > 1:
        where += f", column {place[1] if columns is None else repr(columns[place[1]])}"
    value = stored.flat[first]
    if np.isnan(value):
        hint = "; TableEncoder fills gaps" if name == "X" else ""
        raise ValueError(f"{name} contains NaN in {where}{hint}")
    raise ValueError(f"{name} contains {value:g} in {where}; the limit is {LARGEST:g}")


def _refuse_text(X: Any) -> None:
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        kinds = zip(X.columns, X.dtypes, strict=True)
        plain = ("int", "uint", "float", "bool")
        columns = [
            (name, X[name]) for name, kind in kinds if not str(kind).lower().startswith(plain)
        ]
    elif isinstance(X, np.ndarray) and X.ndim == 2:
        columns = list(enumerate(X.T))
    else:
        return
    for name, column in columns:
        values = np.asarray(column)
        try:
            if values.dtype.kind in "OUS":
                values.astype(float)
        except ValueError:
            raise ValueError(
                f"column {name!r} of X holds text; use make_pipeline(TableEncoder(), ...)"
            ) from None
        if values.dtype.kind in "Mm":
            raise ValueError(f"column {name!r} of X holds dates or times; convert it to numbers")


def _equivalent(kernel: Any) -> str:
    name = type(kernel).__name__
    if name in ("Sum", "Product"):
        sides = [_equivalent(kernel.k1), _equivalent(kernel.k2)]
        if name == "Sum":
            joint = ", " if "noise=" in "".join(sides) else " + "
            return joint.join(sorted(sides, key=lambda side: "noise=" in side))
        return " * ".join(f"({side})" if " + " in side else side for side in sides)
    given = {
        key: np.asarray(value).tolist() for key, value in kernel.get_params(deep=False).items()
    }
    forms = {
        "RBF": "RBF(lengthscale={length_scale})",
        "Matern": "Matern(lengthscale={length_scale}, nu={nu})",
        "RationalQuadratic": "RationalQuadratic(lengthscale={length_scale}, alpha={alpha})",
        "ExpSineSquared": "Periodic(lengthscale={length_scale}, period={periodicity})",
        "DotProduct": "Linear() + Constant()",
        "ConstantKernel": "Constant({constant_value})",
        "WhiteKernel": "noise={noise_level}",
    }
    return forms.get(name, "a subclass of Radial or Formula").format(**given)
