"""Markets, point-in-time records, file readers and synthetic data."""
