"""Functions as sums of kernel values, one for each class against the rest."""

from dataclasses import dataclass
from functools import cached_property

from mercer.arrays import Array, Rows
from mercer.engine.queries import FittedRows
from mercer.engine.resources import Resources
from mercer.kernels import Kernel


@dataclass(frozen=True)
class Expansion:
    kernel: Kernel
    X: Rows
    coefficients: Array  # (rows of X, classes), or (rows of X,) for the second of two
    intercepts: Array

    @cached_property
    def fitted(self) -> FittedRows:
        return FittedRows(self.kernel, self.X)

    def scores(self, X: Rows, resources: Resources) -> Array:
        return self.fitted.sums(X, self.coefficients, resources) + self.intercepts
