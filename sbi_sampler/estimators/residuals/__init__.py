"""Estimate and test the scatter about a mean."""
