"""The GP density sampler, and Archipelago, which is that with a function for each class."""
