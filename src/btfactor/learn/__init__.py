"""One torch training loop, batched ensembles and feature selection."""
