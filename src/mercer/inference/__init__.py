"""One module per algorithm, as functions of arrays and a kernel."""
