"""The built-in cosmic shear theory chain, free of CosmoSIS."""
