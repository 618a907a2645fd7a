"""Stacks of networks, and the loop that trains them."""
