"""The event loop: views, strategies, walk-forward fits, the cache and results."""
