"""A sigmoid network that forecasts the direction of each stock from momentum, value and quality."""

from btfactor.strategies.factor_direction.strategy import FactorDirection

__all__ = ["FactorDirection"]
