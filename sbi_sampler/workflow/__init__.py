"""Settings, rounds and stopping."""
