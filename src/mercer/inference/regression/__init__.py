"""Gaussian process regression: learning its numbers, and the methods that solve it."""
