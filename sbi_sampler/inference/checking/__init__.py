"""The checks that end a run."""
