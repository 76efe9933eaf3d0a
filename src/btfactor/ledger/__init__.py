"""Portfolio accounting: the numba kernel, costs and limits."""
