"""Find out what a pipeline simulates, from its first runs."""
