"""Functions as sums of kernel values, one for each class against the rest."""

from dataclasses import dataclass

from mercer.arrays import Array, Rows
from mercer.engine.matrix import kernel_sums
from mercer.engine.resources import Resources
from mercer.kernels import Kernel


@dataclass(frozen=True)
class Expansion:
    kernel: Kernel
    X: Rows
    coefficients: Array  # (rows of X, classes), or (rows of X,) for the second of two
    intercepts: Array

    def scores(self, X: Rows, resources: Resources) -> Array:
        return kernel_sums(self.kernel, X, self.X, self.coefficients, resources) + self.intercepts
