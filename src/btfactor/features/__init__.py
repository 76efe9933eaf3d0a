"""Characteristics, denoising and factor residuals."""

from btfactor.features.cross_section import correlation, neutralise, rank, winsorise, zscore
from btfactor.features.library import (
    Characteristics,
    available,
    characteristics,
    expand,
    inputs,
    left_out,
    monthly_index,
)

__all__ = [
    "Characteristics",
    "available",
    "characteristics",
    "correlation",
    "expand",
    "inputs",
    "left_out",
    "monthly_index",
    "neutralise",
    "rank",
    "winsorise",
    "zscore",
]
