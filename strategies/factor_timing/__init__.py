"""Neural factor timing from the lead-lag correlations between factors, with its baselines."""

from btfactor.strategies.factor_timing.strategy import FactorTiming

__all__ = ["FactorTiming"]
