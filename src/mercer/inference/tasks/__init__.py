"""Multi-task regression: one kernel on the inputs, times a covariance between the tasks."""
