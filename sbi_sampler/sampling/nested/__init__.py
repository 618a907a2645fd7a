"""Vectorised nested sampling."""
