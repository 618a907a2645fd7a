"""Survey files in formats other than 2pt FITS."""
