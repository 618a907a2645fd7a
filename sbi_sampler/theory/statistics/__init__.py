"""Two-point statistics that are weighted sums of the shear power spectra."""
