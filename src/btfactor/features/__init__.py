"""Characteristics, denoising and factor residuals."""

from btfactor.features.cross_section import correlation, neutralise, rank, side_returns, winsorise, zscore
from btfactor.features.denoise.ceemdan import Denoised, denoised, modes
from btfactor.features.library import (
    Characteristics,
    available,
    characteristics,
    expand,
    inputs,
    left_out,
    monthly_index,
)
from btfactor.features.residuals.feature import Residuals, ResidualSettings, hedged
from btfactor.features.residuals.models import stock_weights

__all__ = [
    "Characteristics",
    "Denoised",
    "ResidualSettings",
    "Residuals",
    "available",
    "characteristics",
    "correlation",
    "denoised",
    "expand",
    "hedged",
    "inputs",
    "left_out",
    "modes",
    "monthly_index",
    "neutralise",
    "rank",
    "side_returns",
    "stock_weights",
    "winsorise",
    "zscore",
]
