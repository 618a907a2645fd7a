"""Simulation-based inference for CosmoSIS."""

__version__ = "0.1.0"
