"""Gaussian process classification: learning its kernel, and the methods that solve it."""
