"""Load a pipeline, describe it, and run it in parallel."""
