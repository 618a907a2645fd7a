"""Priors, seeds, errors and the protocols that hold the package together."""
