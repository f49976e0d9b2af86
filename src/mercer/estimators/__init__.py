"""The scikit-learn surface: validate, choose a method, call inference, keep the result."""
