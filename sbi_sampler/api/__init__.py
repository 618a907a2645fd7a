"""The way in from Python: `infer`, with a function in place of a pipeline."""
