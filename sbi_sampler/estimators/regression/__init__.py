"""Models of a mean, or of a chance, as a function of the parameters."""
