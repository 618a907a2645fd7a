"""Densities of summaries, given the parameters."""
