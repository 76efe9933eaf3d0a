"""Characteristics, denoising and factor residuals."""
