"""Laplace propagation (Smola, Vishwanathan and Eskin, 2003)."""
