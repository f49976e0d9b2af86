"""Dense and iterative algebra, and the optimiser."""
