"""Noise, compression, designs and the simulation store."""
