"""The statistics that test a posterior, on plain arrays."""
