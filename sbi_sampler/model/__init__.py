"""The trained model that a run saves."""
