"""Samplers for a learned likelihood."""
