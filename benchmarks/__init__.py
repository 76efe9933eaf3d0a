"""Side-by-side speed ratios. Run one with `python -m benchmarks.<name>` on an idle machine."""
