"""The residual Sharpe maximiser and its baselines."""

from .baselines import ResidualThreshold
from .strategy import ResidualSharpe

__all__ = ["ResidualSharpe", "ResidualThreshold"]
