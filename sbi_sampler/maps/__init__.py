"""Simulated shear maps and their statistics."""

# Raise it with any change to what this package computes, so that stored simulations are set aside.
MODEL_VERSION = 1
