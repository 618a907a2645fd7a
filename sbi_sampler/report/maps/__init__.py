"""What the report adds for a map-level run."""
