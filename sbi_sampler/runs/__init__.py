"""A run's folder: open it, resume it, and drive its rounds."""
