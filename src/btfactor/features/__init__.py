"""Characteristics, denoising and factor residuals."""

from btfactor.features.cross_section import correlation, neutralise, rank, winsorise, zscore
from btfactor.features.denoise import Denoised, denoised, modes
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
    "Denoised",
    "available",
    "characteristics",
    "correlation",
    "denoised",
    "expand",
    "inputs",
    "left_out",
    "modes",
    "monthly_index",
    "neutralise",
    "rank",
    "winsorise",
    "zscore",
]
