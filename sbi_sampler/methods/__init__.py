"""The learners, one a file: each turns simulations into a likelihood."""
