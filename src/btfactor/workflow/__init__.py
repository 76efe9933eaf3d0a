"""YAML configurations, run folders, sweeps and orders."""
