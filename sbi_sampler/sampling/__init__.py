"""Draws and evidences from a learned likelihood."""
