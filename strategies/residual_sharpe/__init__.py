"""The residual Sharpe maximiser and its baselines."""

from .strategy import ResidualSharpe, ResidualThreshold

__all__ = ["ResidualSharpe", "ResidualThreshold"]
