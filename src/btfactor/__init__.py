"""A point-in-time, event-driven backtester."""
