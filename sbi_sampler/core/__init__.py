"""Priors, settings, seeds and errors, which every other package uses."""
