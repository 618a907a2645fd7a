"""The CosmoSIS modules of the map-level simulator."""
