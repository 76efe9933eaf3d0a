"""Inference, attribution, the factor study and the audit."""
