"""Kernels: formulas for a value and its adjoints on one tile."""

from mercer.kernels.base import Formula, Kernel, Tile
from mercer.kernels.composite import Constant, Product, Sum
from mercer.kernels.dot_product import Linear, NeuralNetwork, Polynomial
from mercer.kernels.elementary import exp, log1p, sqrt
from mercer.kernels.periodic import Periodic
from mercer.kernels.radial import RBF, Exponential, Matern, Radial, RationalQuadratic
from mercer.kernels.text import TfIdf

NAMED: dict[str, type[Kernel]] = {
    "rbf": RBF,
    "matern": Matern,
    "exponential": Exponential,
    "rational_quadratic": RationalQuadratic,
    "periodic": Periodic,
    "linear": Linear,
    "polynomial": Polynomial,
    "neural_network": NeuralNetwork,
    "constant": Constant,
    "tfidf": TfIdf,
}

__all__ = [
    "RBF",
    "Constant",
    "Exponential",
    "Formula",
    "Kernel",
    "Linear",
    "Matern",
    "NeuralNetwork",
    "Periodic",
    "Polynomial",
    "Product",
    "Radial",
    "RationalQuadratic",
    "Sum",
    "TfIdf",
    "Tile",
    "exp",
    "log1p",
    "sqrt",
]
