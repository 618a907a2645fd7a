"""A likelihood of the whole noisy vector, built from a distribution for each of its points."""
