"""The rounds of a run, and their conclusion."""
